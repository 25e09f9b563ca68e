#include "report/chunk.h"

#include <math.h>

#include "base/data.h"

enum { CHUNK_VALUES = 1 << 22, LONGEST_CHUNK = 1 << 18 };

/* The samples over which a decoded chain forgets that its chunk ends. */
enum { CHAIN_MARGIN = 512 };

static const char STAGE[] = "making the report";

ub_chunk ub_chunk_create(ub_arena *arena, ub_job *job, const ub_study *study, bool with_states) {
    const size_t samples = study->data->samples;
    const size_t sources = study->model->sources;
    /* The high-pass settles in three periods of its cutoff. */
    const double settling = study->cutoff > 0 ? fmin(3 / study->cutoff, (double)samples) : 0;
    const size_t margin = ub_max(CHAIN_MARGIN, unbraid_model_margin(study->model));
    ub_chunk chunk = {job, study, .after = ub_max(margin, (size_t)settling)};
    chunk.before = chunk.after + ub_max(study->welch.length, study->sizes.window);
    const size_t usual =
        ub_min(CHUNK_VALUES / (sources + 4 * study->reference_count), LONGEST_CHUNK);
    const size_t longest = ub_max(usual, 4 * (chunk.before + chunk.after));
    chunk.length = ub_divide_up(samples, ub_divide_up(samples, longest));
    chunk.room = ub_min(chunk.before + chunk.length + chunk.after, samples);
    if (study->options->sources.values == NULL) {
        chunk.decoded.sources =
            (unbraid_buffer){UB_NEW(arena, chunk.room * sources, float), UNBRAID_FLOAT32};
    }
    if (study->options->states == NULL && with_states) {
        chunk.decoded.states =
            UB_NEW(arena, chunk.room * unbraid_model_chains(study->model), int16_t);
    }
    chunk.segment_lengths = UB_NEW(arena, chunk.room, size_t);
    return chunk;
}

static bool read_span(const void *context, size_t first, size_t count, double *rows) {
    const ub_chunk *chunk = context;
    ub_data_read(chunk->study->data, chunk->start + first, count, rows);
    return true;
}

/* The samples in hand as a recording, which borrows the chunk's list of segments. */
static unbraid_data span_of_data(const ub_chunk *chunk) {
    const unbraid_data *whole = chunk->study->data;
    unbraid_data part = {.type = whole->type,
                         .samples = chunk->span,
                         .channels = whole->channels,
                         .rate = whole->rate,
                         .read = read_span,
                         .read_context = chunk};
    for (size_t i = 0, first = 0; whole->segment_lengths != NULL && i < whole->segments; i++) {
        const size_t from = ub_max(first, chunk->start);
        first += whole->segment_lengths[i];
        const size_t to = ub_min(first, chunk->start + chunk->span);
        if (from < to) {
            chunk->segment_lengths[part.segments++] = to - from;
            part.segment_lengths = chunk->segment_lengths;
        }
    }
    return part;
}

/* Decoding counts as half of a chunk's work. */
static double fraction_done(const ub_chunk *chunk, double decoded) {
    return ((double)chunk->first + decoded / 2 * (double)chunk->count) /
           (double)chunk->study->data->samples;
}

static bool relay_progress(const unbraid_progress *progress, void *context) {
    const ub_chunk *chunk = context;
    return ub_job_continues(chunk->job, STAGE, 0, fraction_done(chunk, progress->fraction), NAN);
}

static unbraid_status decode(ub_chunk *chunk) {
    const unbraid_model *model = chunk->study->model;
    const unbraid_report_options *given = chunk->study->options;
    chunk->sources = chunk->decoded.sources.values;
    chunk->value_bytes = sizeof(float);
    if (given->sources.values != NULL) {
        chunk->value_bytes =
            given->sources.type == UNBRAID_FLOAT32 ? sizeof(float) : sizeof(double);
        chunk->sources = (const char *)given->sources.values +
                         chunk->start * model->sources * chunk->value_bytes;
    }
    chunk->states = given->states != NULL
                        ? given->states + chunk->start * unbraid_model_chains(model)
                        : chunk->decoded.states;
    if (chunk->decoded.sources.values == NULL && chunk->decoded.states == NULL) {
        return UNBRAID_OK;
    }
    unbraid_settings settings = chunk->job->settings;
    settings.progress = relay_progress;
    settings.progress_context = chunk;
    const unbraid_data part = span_of_data(chunk);
    return unbraid_apply(model, &part, &settings, &chunk->decoded, chunk->job->error);
}

static inline double value_at(const ub_chunk *chunk, size_t index) {
    return chunk->value_bytes == sizeof(float) ? ((const float *)chunk->sources)[index]
                                               : ((const double *)chunk->sources)[index];
}

unbraid_status ub_chunk_advance(ub_chunk *chunk) {
    const size_t samples = chunk->study->data->samples;
    chunk->first += chunk->count;
    chunk->count = ub_min(chunk->length, samples - chunk->first);
    chunk->start = chunk->first - ub_min(chunk->first, chunk->before);
    chunk->span = ub_min(chunk->first + chunk->count + chunk->after, samples) - chunk->start;
    UB_TRY(decode(chunk));
    uint8_t *marks = chunk->study->marks + chunk->start;
    /* A sample lacks all of its sources or none, so the first one tells. */
    for (size_t t = 0; t < chunk->span; t++) {
        marks[t] |= isfinite(value_at(chunk, t * chunk->study->model->sources)) ? 0U : UB_HIDDEN;
    }
    chunk->runs = 0;
    for (size_t t = 0, end = 0; t < chunk->span; t = end) {
        end = ub_marked_run_end(marks, t, chunk->span);
        chunk->segment_lengths[chunk->runs++] = end - t;
    }
    return ub_job_checkpoint(chunk->job, STAGE, fraction_done(chunk, 1));
}

void ub_chunk_gather(const ub_chunk *chunk, size_t first, size_t count, double *rows,
                     size_t stride) {
    enum { AHEAD = 16 }; /* samples: the processor does not foresee strides this long */
    const size_t sources = chunk->study->model->sources;
    for (size_t t = 0; t < chunk->span; t++) {
        const size_t soon = ub_min(t + AHEAD, chunk->span - 1) * sources + first;
        __builtin_prefetch(chunk->sources + soon * chunk->value_bytes);
        for (size_t i = 0; i < count; i++) {
            rows[i * stride + t] = value_at(chunk, t * sources + first + i);
        }
    }
}
