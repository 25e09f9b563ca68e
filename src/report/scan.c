/* The one pass over the recording: threads share out each chunk's sources, and measure them. */
#include <math.h>
#include <string.h>

#include "base/data.h"
#include "base/linalg.h"
#include "prepare/highpass.h"
#include "report/chunk.h"

/* Sources that are gathered from a chunk together, because they share its cache lines. */
enum { LARGEST_GROUP = 8 };

/* A thread's memory for one group of sources. */
typedef struct {
    double *rows;    /* group x room */
    uint8_t *labels; /* group x room */
    int16_t *states; /* room x group, if the group finds them */
    double *spare;   /* room */
    ub_welch_scratch frames;
    unbraid_error error; /* its failure, if any */
} workbench;

typedef struct {
    ub_job *job;
    ub_study *study;
    ub_chunk chunk;
    size_t room; /* between rows */
    size_t group;
    bool by_group;          /* each group finds its own states */
    double *reference_rows; /* room x references */
    double *references;     /* references x room */
    uint8_t *reference_marks;
    workbench *benches;
} scanning;

static double shown_mean(const double *values, const uint8_t *marks, size_t count) {
    double sum = 0;
    double shown = 0;
    for (size_t t = 0; t < count; t++) {
        sum += marks[t] & UB_HIDDEN ? 0 : values[t];
        shown += !(marks[t] & UB_HIDDEN);
    }
    return shown > 0 ? sum / shown : NAN;
}

/* Filters a row as the fit did, or else centres it; and clears what is hidden. */
static void condition(const scanning *work, double cutoff, const uint8_t *marks, double *values,
                      double *scratch, ub_channel_study *channel) {
    if (isnan(channel->level)) {
        channel->level = cutoff > 0 ? 0 : shown_mean(values, marks, work->chunk.span);
    }
    const double level = channel->level;
    for (size_t t = 0, end = 0; t < work->chunk.span; t = end) {
        end = ub_marked_run_end(marks, t, work->chunk.span);
        if (marks[t] & UB_HIDDEN) {
            memset(values + t, 0, (end - t) * sizeof *values);
        } else if (cutoff > 0) {
            ub_highpass(cutoff, values + t, end - t, scratch);
        } else {
            for (size_t i = t; i < end; i++) {
                values[i] -= level;
            }
        }
    }
}

static ub_stretch stretch_of(const scanning *work, const double *values, const uint8_t *labels,
                             const uint8_t *marks) {
    const size_t lead = work->chunk.first - work->chunk.start;
    return (ub_stretch){work->chunk.first, work->chunk.count, values + lead,
                        labels != NULL ? labels + lead : NULL, marks + lead};
}

static ub_stretch reference_stretch(const scanning *work, size_t index) {
    return stretch_of(work, work->references + index * work->room, NULL,
                      work->reference_marks + index * work->room);
}

static void measure_reference(void *context, size_t index, size_t worker) {
    const scanning *work = context;
    const ub_study *study = work->study;
    double *values = work->references + index * work->room;
    uint8_t *marks = work->reference_marks + index * work->room;
    for (size_t t = 0; t < work->chunk.span; t++) {
        values[t] = work->reference_rows[t * study->reference_count + index];
        marks[t] = study->marks[work->chunk.start + t] | (isfinite(values[t]) ? 0U : UB_HIDDEN);
    }
    condition(work, study->cutoff, marks, values, work->benches[worker].spare,
              &study->references[index]);
    const ub_stretch stretch = reference_stretch(work, index);
    ub_power_sums_add(&study->references[index].sums, &stretch);
}

/* `states` points at the chain of source `first`, and has `stride` chains to a sample. */
static void gather_labels(const scanning *work, size_t first, size_t count, const int16_t *states,
                          size_t stride, uint8_t *labels) {
    enum { TILE = 32 };
    const ub_study *study = work->study;
    const uint8_t *marks = study->marks + work->chunk.start;
    for (size_t tile = 0; tile < work->chunk.span; tile += TILE) {
        const size_t end = ub_min(tile + TILE, work->chunk.span);
        for (size_t i = 0; i < count; i++) {
            const int16_t *events = study->sources[first + i].events;
            const size_t step = events != NULL ? study->event_count : stride;
            const int16_t *own = events != NULL ? events + work->chunk.start * step
                                                : states + ub_chain_of_source(study->model, i);
            const size_t unknown = study->sources[first + i].traces.labels - UB_EXTRA_LABELS;
            uint8_t *row = labels + i * work->room;
            for (size_t t = tile; t < end; t++) {
                const size_t state = ub_min((uint16_t)own[t * step], unknown);
                row[t] = (uint8_t)(marks[t] & UB_HIDDEN ? unknown + 1 : state);
            }
        }
    }
}

/* Independent sources can be decoded from the rows themselves, as the channels of a model that
 * mixes nothing. That saves unmixing and filtering them a second time. */
static unbraid_status decode_group(const scanning *work, size_t first, size_t count,
                                   workbench *bench) {
    double identity[LARGEST_GROUP * LARGEST_GROUP];
    double means[LARGEST_GROUP];
    ub_identity(count, identity);
    for (size_t i = 0; i < count; i++) {
        const double level = work->study->sources[first + i].signal.level;
        means[i] = isnan(level) ? 0 : -level;
    }
    const unbraid_model unmixed = {UNBRAID_MODEL_INDEPENDENT,
                                   count,
                                   count,
                                   .mean = means,
                                   .mixing = identity,
                                   .unmixing = identity,
                                   .source = work->study->model->source + first};
    const unbraid_data rows = {bench->rows,
                               UNBRAID_FLOAT64,
                               work->chunk.span,
                               count,
                               sizeof(double),
                               (ptrdiff_t)(work->room * sizeof(double)),
                               work->chunk.segment_lengths,
                               .segments = work->chunk.runs};
    unbraid_settings settings = unbraid_default_settings();
    settings.threads = 1;
    return unbraid_apply(&unmixed, &rows, &settings, &(unbraid_outputs){.states = bench->states},
                         &bench->error);
}

static void measure_group(void *context, size_t index, size_t worker) {
    const scanning *work = context;
    const ub_study *study = work->study;
    const size_t first = index * work->group;
    const size_t count = ub_min(work->group, study->model->sources - first);
    const uint8_t *marks = study->marks + work->chunk.start;
    workbench *bench = &work->benches[worker];
    /* Posterior means come from filtered channels already. */
    const double cutoff = study->model->kind == UNBRAID_MODEL_FACTORIAL ? 0 : study->cutoff;
    ub_chunk_gather(&work->chunk, first, count, bench->rows, work->room);
    for (size_t i = 0; i < count; i++) {
        ub_stack_add(&study->stack, first + i, work->chunk.first, work->chunk.count,
                     bench->rows + i * work->room + (work->chunk.first - work->chunk.start));
        condition(work, cutoff, marks, bench->rows + i * work->room, bench->spare,
                  &study->sources[first + i].signal);
    }
    if (!work->by_group) {
        gather_labels(work, first, count,
                      work->chunk.states + ub_chain_of_source(study->model, first),
                      unbraid_model_chains(study->model), bench->labels);
    } else if (decode_group(work, first, count, bench) == UNBRAID_OK) {
        gather_labels(work, first, count, bench->states, count, bench->labels);
    } else {
        return;
    }
    for (size_t i = 0; i < count; i++) {
        ub_source_study *source = &study->sources[first + i];
        const ub_stretch stretch =
            stretch_of(work, bench->rows + i * work->room, bench->labels + i * work->room, marks);
        ub_power_sums_add(&source->signal.sums, &stretch);
        ub_visits_add(&source->visits, &stretch);
        ub_welch_add(&study->welch, &stretch, bench->frames, source->density);
        ub_beat_add(&study->beats, &stretch, &source->beat);
        ub_traces_add(&study->sizes, &stretch, &source->traces);
        for (size_t r = 0; r < study->reference_count; r++) {
            const ub_stretch reference = reference_stretch(work, r);
            ub_cross_sums_add(&source->crossed[r], &stretch, &reference);
        }
    }
}

static void allocate_rows(scanning *work, ub_arena *arena) {
    const ub_study *study = work->study;
    const size_t sources = study->model->sources;
    const size_t workers = ub_pool_size(work->job->pool);
    /* An odd number of cache lines keeps the rows in different cache sets. */
    const size_t room = work->room = (ub_divide_up(work->chunk.room, 8) | 1U) * 8;
    work->group = ub_divide_up(sources, workers * ub_divide_up(sources, workers * LARGEST_GROUP));
    work->reference_rows = UB_NEW(arena, room * study->reference_count, double);
    work->references = UB_NEW(arena, room * study->reference_count, double);
    work->reference_marks = UB_NEW(arena, room * study->reference_count, uint8_t);
    work->benches = UB_NEW(arena, workers, workbench);
    for (size_t i = 0; !arena->failed && i < workers; i++) {
        work->benches[i] = (workbench){
            .rows = UB_NEW(arena, work->group * room, double),
            .labels = UB_NEW(arena, work->group * room, uint8_t),
            .states = UB_NEW(arena, work->by_group ? work->group * room : 0, int16_t),
            .spare = UB_NEW(arena, room, double),
            .frames = ub_welch_scratch_create(arena, &study->welch),
        };
    }
}

static unbraid_status scan_chunks(scanning *work) {
    const ub_study *study = work->study;
    while (work->chunk.first + work->chunk.count < study->data->samples) {
        UB_TRY(ub_chunk_advance(&work->chunk));
        if (study->reference_count > 0) {
            ub_data_read(study->options->references, work->chunk.start, work->chunk.span,
                         work->reference_rows);
            ub_parallel(work->job->pool, study->reference_count, measure_reference, work);
        }
        ub_parallel(work->job->pool, ub_divide_up(study->model->sources, work->group),
                    measure_group, work);
        for (size_t i = 0; i < ub_pool_size(work->job->pool); i++) {
            const unbraid_error *failure = &work->benches[i].error;
            if (failure->status != UNBRAID_OK) {
                return UB_FAIL(work->job->error, failure->status, "%s", failure->message);
            }
        }
    }
    return UNBRAID_OK;
}

unbraid_status ub_study_scan(ub_job *job, ub_study *study) {
    ub_arena arena = {0};
    scanning work = {.job = job, .study = study};
    work.by_group =
        study->options->states == NULL && study->model->kind == UNBRAID_MODEL_INDEPENDENT;
    work.chunk = ub_chunk_create(&arena, job, study, !work.by_group);
    allocate_rows(&work, &arena);
    const unbraid_status status = arena.failed ? UB_NO_MEMORY(job->error) : scan_chunks(&work);
    ub_release(&arena);
    return status;
}
