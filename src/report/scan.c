/* The one pass over the recording. Chunks are decoded with a margin on each side, so memory does
 * not grow with the recording's length, and threads share out each chunk's sources. */
#include <math.h>
#include <string.h>

#include "base/linalg.h"
#include "prepare/data.h"
#include "prepare/highpass.h"
#include "report/study.h"

enum { CHUNK_VALUES = 1 << 22, LONGEST_CHUNK = 1 << 18 };

/* The samples over which a decoded chain forgets that its chunk ends. */
enum { CHAIN_MARGIN = 512 };

/* Sources that are gathered from a chunk together, because they share its cache lines. */
enum { LARGEST_GROUP = 8 };

/* A thread's memory for one group of sources. */
typedef struct {
    double *rows;    /* group x room */
    uint8_t *labels; /* group x room */
    int16_t *states; /* room x group, if the group finds them */
    double *spare;   /* room */
    float *frames;
    unbraid_error error; /* its failure, if any */
} workbench;

typedef struct {
    ub_job *job;
    ub_study *study;
    size_t chunk, before, after; /* samples: of a chunk, and of its margins */
    size_t room;                 /* the most of all three together */
    size_t group;
    bool by_group; /* each group finds its own states */

    size_t start, span;  /* the samples in hand, margins included */
    size_t first, count; /* those that are measured */
    unbraid_data sources;
    const int16_t *states;

    float *decoded_sources;
    int16_t *decoded_states;
    size_t *segment_lengths; /* of the samples in hand: as the data has them, and then by marks */
    size_t runs;
    double *reference_rows; /* room x references */
    double *references;     /* references x room */
    uint8_t *reference_marks;
    workbench *benches;
} scanning;

/* The samples in hand of a recording, or of an output that is laid out as one. */
static unbraid_data slice(const scanning *work, unbraid_data data) {
    const size_t bytes = data.type == UNBRAID_FLOAT64 ? 8 : data.type == UNBRAID_INT16 ? 2 : 4;
    const bool packed = data.sample_stride == 0 && data.channel_stride == 0;
    const ptrdiff_t stride = packed ? (ptrdiff_t)(bytes * data.channels) : data.sample_stride;
    data.values = (const char *)data.values + (ptrdiff_t)work->start * stride;
    data.unusable = data.unusable != NULL ? data.unusable + work->start : NULL;
    data.samples = work->span;
    if (data.segment_lengths != NULL) {
        size_t kept = 0;
        for (size_t i = 0, first = 0; i < data.segments; first += data.segment_lengths[i++]) {
            const size_t from = ub_max(first, work->start);
            const size_t to = ub_min(first + data.segment_lengths[i], work->start + work->span);
            if (from < to) {
                work->segment_lengths[kept++] = to - from;
            }
        }
        data.segment_lengths = work->segment_lengths;
        data.segments = kept;
    }
    return data;
}

static double fraction_done(const scanning *work, double of_chunk) {
    return 0.95 * ((double)work->first + of_chunk * (double)work->count) /
           (double)work->study->data->samples;
}

static const char STAGE[] = "making the report";

static bool relay_progress(const unbraid_progress *progress, void *context) {
    const scanning *work = context;
    return ub_job_continues(work->job, STAGE, 0, fraction_done(work, progress->fraction / 2), NAN);
}

static unbraid_status decode_chunk(scanning *work) {
    const unbraid_model *model = work->study->model;
    const unbraid_report_options *given = work->study->options;
    work->sources = (unbraid_data){.values = work->decoded_sources,
                                   .type = UNBRAID_FLOAT32,
                                   .samples = work->span,
                                   .channels = model->sources};
    work->states = work->decoded_states;
    if (given->sources.values != NULL) {
        work->sources.values = given->sources.values;
        work->sources.type = given->sources.type;
        work->sources = slice(work, work->sources);
    }
    if (given->states != NULL) {
        work->states = given->states + work->start * unbraid_model_chains(model);
    }
    if (work->decoded_sources == NULL && work->decoded_states == NULL) {
        return UNBRAID_OK;
    }
    unbraid_settings settings = work->job->settings;
    settings.progress = relay_progress;
    settings.progress_context = work;
    const unbraid_data data = slice(work, *work->study->data);
    const unbraid_outputs outputs = {.sources = {work->decoded_sources, UNBRAID_FLOAT32},
                                     .states = work->decoded_states};
    return unbraid_apply(model, &data, &settings, &outputs, work->job->error);
}

static inline double source_value(const unbraid_data *sources, size_t index) {
    return sources->type == UNBRAID_FLOAT32 ? ((const float *)sources->values)[index]
                                            : ((const double *)sources->values)[index];
}

/* A sample that has no sources has none of them, so the first one tells. */
static void hide_unknown(const scanning *work) {
    for (size_t t = 0; t < work->span; t++) {
        if (!isfinite(source_value(&work->sources, t * work->sources.channels))) {
            work->study->marks[work->start + t] |= UB_HIDDEN;
        }
    }
}

static void list_runs(scanning *work) {
    work->runs = 0;
    for (size_t t = 0, end = 0; t < work->span; t = end) {
        end = ub_marked_run_end(work->study->marks + work->start, t, work->span);
        work->segment_lengths[work->runs++] = end - t;
    }
}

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
static void condition(const scanning *work, const uint8_t *marks, double *values, double *scratch,
                      ub_channel_study *channel) {
    const double cutoff = work->study->cutoff;
    if (isnan(channel->level)) {
        channel->level = cutoff > 0 ? 0 : shown_mean(values, marks, work->span);
    }
    const double level = channel->level;
    for (size_t t = 0, end = 0; t < work->span; t = end) {
        end = ub_marked_run_end(marks, t, work->span);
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
    const size_t lead = work->first - work->start;
    return (ub_stretch){work->first, work->count, values + lead,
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
    for (size_t t = 0; t < work->span; t++) {
        values[t] = work->reference_rows[t * study->reference_count + index];
        marks[t] = study->marks[work->start + t] | (isfinite(values[t]) ? 0U : UB_HIDDEN);
    }
    condition(work, marks, values, work->benches[worker].spare, &study->references[index]);
    const ub_stretch stretch = reference_stretch(work, index);
    ub_power_sums_add(&study->references[index].sums, &stretch);
}

/* Turns some sources' columns into rows. */
static void gather_values(const scanning *work, size_t first, size_t count, double *rows) {
    enum { AHEAD = 16 };
    const unbraid_data sources = work->sources;
    const size_t bytes = sources.type == UNBRAID_FLOAT32 ? sizeof(float) : sizeof(double);
    const size_t room = work->room;
    for (size_t t = 0; t < work->span; t++) {
        const size_t soon = ub_min(t + AHEAD, work->span - 1) * sources.channels + first;
        __builtin_prefetch((const char *)sources.values + soon * bytes);
        for (size_t i = 0; i < count; i++) {
            rows[i * room + t] = source_value(&sources, t * sources.channels + first + i);
        }
    }
}

/* `states` points at the chain of source `first`, and has `stride` chains to a sample. */
static void gather_labels(const scanning *work, size_t first, size_t count, const int16_t *states,
                          size_t stride, uint8_t *labels) {
    enum { TILE = 32 };
    const ub_study *study = work->study;
    const uint8_t *marks = study->marks + work->start;
    for (size_t tile = 0; tile < work->span; tile += TILE) {
        const size_t end = ub_min(tile + TILE, work->span);
        for (size_t i = 0; i < count; i++) {
            const int16_t *own = states + ub_chain_of_source(study->model, i);
            const size_t unknown = study->sources[first + i].traces.labels - UB_EXTRA_LABELS;
            uint8_t *row = labels + i * work->room;
            for (size_t t = tile; t < end; t++) {
                const size_t state = ub_min((uint16_t)own[t * stride], unknown);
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
                               work->span,
                               count,
                               sizeof(double),
                               (ptrdiff_t)(work->room * sizeof(double)),
                               work->segment_lengths,
                               .segments = work->runs};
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
    const uint8_t *marks = study->marks + work->start;
    workbench *bench = &work->benches[worker];
    gather_values(work, first, count, bench->rows);
    for (size_t i = 0; i < count; i++) {
        condition(work, marks, bench->rows + i * work->room, bench->spare,
                  &study->sources[first + i].signal);
    }
    if (!work->by_group) {
        gather_labels(work, first, count, work->states + ub_chain_of_source(study->model, first),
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

static void size_chunks(scanning *work) {
    const ub_study *study = work->study;
    const size_t samples = study->data->samples;
    const size_t sources = study->model->sources;
    const size_t workers = ub_pool_size(work->job->pool);
    /* The high-pass settles in three periods of its cutoff. */
    const double settling = study->cutoff > 0 ? fmin(3 / study->cutoff, (double)samples) : 0;
    work->after = ub_max(CHAIN_MARGIN, (size_t)settling);
    work->before = work->after + ub_max(study->welch.length, study->sizes.window);
    work->chunk = ub_min(CHUNK_VALUES / (sources + 4 * study->reference_count), LONGEST_CHUNK);
    work->chunk = ub_max(work->chunk, 4 * (work->before + work->after));
    work->chunk = ub_divide_up(samples, ub_divide_up(samples, work->chunk));
    work->room = ub_min(work->before + work->chunk + work->after, samples);
    work->room =
        (work->room / 8 | 1U) * 8 + 16; /* an odd number of cache lines, for the rows' sets */
    work->group = ub_divide_up(sources, workers * ub_divide_up(sources, workers * LARGEST_GROUP));
}

static void allocate_chunks(scanning *work, ub_arena *arena) {
    const ub_study *study = work->study;
    const size_t room = work->room;
    const size_t workers = ub_pool_size(work->job->pool);
    if (study->options->sources.values == NULL) {
        work->decoded_sources = UB_NEW(arena, room * study->model->sources, float);
    }
    if (study->options->states == NULL && !work->by_group) {
        work->decoded_states = UB_NEW(arena, room * unbraid_model_chains(study->model), int16_t);
    }
    work->segment_lengths = UB_NEW(arena, room, size_t);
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
            .frames = UB_NEW(arena, ub_welch_scratch(&study->welch), float),
        };
    }
}

static unbraid_status scan_chunks(scanning *work) {
    const ub_study *study = work->study;
    const size_t samples = study->data->samples;
    for (; work->first < samples; work->first += work->chunk) {
        work->count = ub_min(work->chunk, samples - work->first);
        work->start = work->first - ub_min(work->first, work->before);
        work->span = ub_min(work->first + work->count + work->after, samples) - work->start;
        UB_TRY(decode_chunk(work));
        UB_TRY(ub_job_checkpoint(work->job, STAGE, fraction_done(work, 0.5)));
        hide_unknown(work);
        list_runs(work);
        if (study->reference_count > 0) {
            ub_data_read(study->options->references, work->start, work->span, work->reference_rows);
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
    size_chunks(&work);
    allocate_chunks(&work, &arena);
    const unbraid_status status = arena.failed ? UB_NO_MEMORY(job->error) : scan_chunks(&work);
    ub_release(&arena);
    return status;
}
