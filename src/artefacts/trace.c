#include "artefacts/trace.h"

#include <math.h>
#include <string.h>

#include "base/linalg.h"
#include "model/check.h"
#include "model/type.h"
#include "prepare/highpass.h"

/* The sources in hand take 256 MB at most; more of them cost another pass over the recording. */
enum { GROUP_VALUES = 1 << 25 };

bool ub_next_run(const ub_trace *trace, ub_run *run) {
    size_t t = run->first + run->length;
    while (t < trace->samples && (trace->marks[t] & UB_HIDDEN)) {
        t++;
    }
    if (t == trace->samples) {
        return false;
    }
    *run = (ub_run){t, ub_marked_run_end(trace->marks, t, trace->samples) - t};
    return true;
}

static ub_trace new_trace(ub_arena *arena, size_t samples, double rate) {
    return (ub_trace){samples, rate, UB_NEW(arena, samples, double),
                      UB_NEW(arena, samples, uint8_t)};
}

ub_trace ub_trace_of_column(ub_arena *arena, const double *column, size_t stride, size_t samples,
                            double rate, const uint8_t *marks) {
    const ub_trace trace = new_trace(arena, samples, rate);
    for (size_t t = 0; !arena->failed && t < samples; t++) {
        trace.values[t] = column[t * stride];
        trace.marks[t] = marks[t] | (isfinite(trace.values[t]) ? 0U : UB_HIDDEN);
    }
    return trace;
}

ub_trace ub_trace_thinned(ub_arena *arena, const ub_trace *trace, double rate) {
    const size_t step = (size_t)fmin(fmax(trace->rate / rate, 1), (double)trace->samples);
    const ub_trace thin = new_trace(arena, trace->samples / step, trace->rate / (double)step);
    for (size_t t = 0; !arena->failed && t < thin.samples; t++) {
        for (size_t i = 0; i < step; i++) {
            const uint8_t mark = trace->marks[t * step + i];
            thin.values[t] += trace->values[t * step + i] / (double)step;
            thin.marks[t] |= i > 0 && mark != 0 ? UB_HIDDEN : mark;
        }
    }
    return thin;
}

ub_trace ub_trace_band(ub_arena *arena, const ub_trace *trace, double low, double high) {
    ub_trace band = *trace;
    band.values = UB_NEW(arena, trace->samples, double);
    double *above = UB_NEW(arena, 2 * trace->samples, double);
    for (ub_run run = {0}; !arena->failed && 2 * low < trace->rate && ub_next_run(trace, &run);) {
        double *values = band.values + run.first;
        memcpy(values, trace->values + run.first, run.length * sizeof *values);
        ub_highpass(low / trace->rate, values, run.length, above);
        if (2 * high < trace->rate) {
            memcpy(above, values, run.length * sizeof *values);
            ub_highpass(high / trace->rate, above, run.length, above + run.length);
            ub_add_scaled(run.length, -1, above, values);
        }
    }
    return band;
}

typedef struct {
    ub_job *job;
    const ub_source_walk *walk;
    ub_source_task task;
    void *context;
    size_t *numbers;  /* of the chosen sources */
    size_t count;     /* of those */
    size_t first;     /* the rank of the first in hand */
    size_t next;      /* and of the first of this round */
    bool whole;       /* `values` holds all of the model's sources, chosen or not */
    size_t columns;   /* of `values` */
    double *values;   /* samples x columns */
    double *matrices; /* the mixing and unmixing of the sources in hand */
    unbraid_source *sources;
    unbraid_error *errors; /* count */
} walker;

/* Where each source is a row of the unmixing, some of them are a model of their own. */
static unbraid_status compute_sources(walker *work) {
    const unbraid_model *model = work->walk->model;
    const size_t channels = model->channels;
    double one = 1;
    double zero = 0;
    const unbraid_model part = {.kind = UNBRAID_MODEL_INDEPENDENT,
                                .channels = channels,
                                .sources = work->columns,
                                .mean = model->mean,
                                .mixing = work->matrices,
                                .unmixing = work->matrices + work->columns * channels,
                                .source = work->sources};
    for (size_t i = 0; !work->whole && i < work->columns; i++) {
        const size_t source = work->numbers[work->first + i];
        part.source[i] = (unbraid_source){{1, &one, &one}, .means = &zero, .variances = &one};
        for (size_t c = 0; c < channels; c++) {
            part.mixing[c * work->columns + i] = model->mixing[c * model->sources + source];
            part.unmixing[i * channels + c] = model->unmixing[source * channels + c];
        }
    }
    unbraid_settings settings = work->job->settings;
    settings.progress = NULL;
    const unbraid_outputs outputs = {.sources = {work->values, UNBRAID_FLOAT64}};
    return unbraid_apply(work->whole ? model : &part, work->walk->data, &settings, &outputs,
                         work->job->error);
}

static void visit_source(void *context, size_t index, size_t worker) {
    (void)worker;
    const walker *work = context;
    const ub_source_walk *walk = work->walk;
    const size_t rank = work->next + index;
    const size_t column = work->whole ? work->numbers[rank] : rank - work->first;
    unbraid_error *error = &work->errors[rank];
    ub_arena scratch = {0};
    ub_trace trace =
        ub_trace_of_column(&scratch, work->values + column, work->columns, walk->data->samples,
                           ub_rate_of(walk->model, walk->data), walk->marks);
    error->status = scratch.failed ? UB_NO_MEMORY(error)
                                   : work->task(work->context, work->numbers[rank], rank, &trace,
                                                &scratch, error);
    ub_release(&scratch);
}

/* A round gives each worker a source, between two looks at the progress callback. */
static unbraid_status visit_group(walker *work, size_t end) {
    ub_job *job = work->job;
    const size_t round = ub_pool_size(job->pool);
    for (work->next = work->first; work->next < end; work->next += round) {
        UB_TRY(ub_job_checkpoint(job, work->walk->stage, (double)work->next / (double)work->count));
        ub_parallel(job->pool, ub_min(round, end - work->next), visit_source, work);
    }
    for (const unbraid_error *error = work->errors + work->first; error < work->errors + end;
         error++) {
        if (error->status != UNBRAID_OK) {
            return UB_FAIL(job->error, error->status, "%s", error->message);
        }
    }
    return UNBRAID_OK;
}

static unbraid_status walk_sources(walker *work, ub_arena *arena) {
    const unbraid_model *model = work->walk->model;
    const size_t samples = work->walk->data->samples;
    work->numbers = UB_NEW(arena, model->sources, size_t);
    for (size_t i = 0; !arena->failed && i < model->sources; i++) {
        if (work->walk->chosen == NULL || work->walk->chosen[i]) {
            work->numbers[work->count++] = i;
        }
    }
    work->whole = model->kind != UNBRAID_MODEL_INDEPENDENT && model->kind != UNBRAID_MODEL_COUPLED;
    const size_t group =
        work->whole ? model->sources : ub_min(work->count, ub_max(GROUP_VALUES / samples, 1));
    work->values = UB_NEW(arena, work->count > 0 ? samples * group : 0, double);
    work->matrices = UB_NEW(arena, 2 * group * model->channels, double);
    work->sources = UB_NEW(arena, group, unbraid_source);
    work->errors = UB_NEW(arena, work->count, unbraid_error);
    if (arena->failed) {
        return UB_NO_MEMORY(work->job->error);
    }
    for (; work->first < work->count; work->first += group) {
        const size_t end = ub_min(work->first + group, work->count);
        work->columns = work->whole ? group : end - work->first;
        UB_TRY(compute_sources(work));
        UB_TRY(visit_group(work, end));
    }
    return UNBRAID_OK;
}

unbraid_status ub_each_source(ub_job *job, const ub_source_walk *walk, ub_source_task task,
                              void *context) {
    ub_arena arena = {0};
    walker work = {.job = job, .walk = walk, .task = task, .context = context};
    const unbraid_status status = walk_sources(&work, &arena);
    ub_release(&arena);
    return status;
}

unbraid_status ub_check_patterns(const unbraid_model *model, const unbraid_data *data,
                                 unbraid_error *error) {
    UB_TRY(ub_model_check_use(model, data, error));
    if (ub_model_type_of(model->kind)->own_fields != NULL) {
        return UB_FAIL(error, UNBRAID_BAD_SETTING,
                       "finding artefacts needs a mixing matrix, and a %s model has none",
                       unbraid_kind_name(model->kind));
    }
    return UNBRAID_OK;
}
