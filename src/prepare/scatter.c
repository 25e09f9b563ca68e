#include "prepare/scatter.h"

#include <math.h>

#include "base/data.h"
#include "base/linalg.h"
#include "base/marks.h"
#include "prepare/samples.h"

enum { CHUNK_VALUES = 1 << 15, TILE_STEPS = 64 };

typedef struct {
    const unbraid_data *data;
    size_t chunk;
    double *rows; /* per worker */
    bool *used;
    uint8_t *missing;
} checking;

static void check_chunk(void *context, size_t index, size_t worker) {
    const checking *work = context;
    const size_t channels = work->data->channels;
    const size_t count = ub_min(work->chunk, work->data->samples - index * work->chunk);
    const double *rows = ub_data_view(work->data, index * work->chunk, count,
                                      work->rows + worker * work->chunk * channels);
    if (ub_sample_kernels_for(ub_best_isa())->are_finite(rows, count * channels)) {
        return;
    }
    for (size_t t = 0; t < count; t++) {
        bool missing = false;
        for (size_t c = 0; c < channels; c++) {
            missing |= work->used[c] & !isfinite(rows[t * channels + c]);
        }
        work->missing[index * work->chunk + t] = missing;
    }
}

unbraid_status ub_find_missing(ub_job *job, const unbraid_data *data, const double *matrix,
                               size_t rows, uint8_t *missing) {
    ub_arena arena = {0};
    checking work = {.data = data, .chunk = ub_min(CHUNK_VALUES / data->channels, data->samples)};
    work.rows = UB_NEW(&arena, ub_pool_size(job->pool) * work.chunk * data->channels, double);
    work.used = UB_NEW(&arena, data->channels, bool);
    work.missing = missing;
    const bool failed = arena.failed;
    if (!failed) {
        for (size_t c = 0; c < data->channels; c++) {
            work.used[c] = !ub_column_is_zero(rows, data->channels, matrix, c);
        }
        ub_parallel(job->pool, ub_divide_up(data->samples, work.chunk), check_chunk, &work);
    }
    ub_release(&arena);
    return failed ? UB_NO_MEMORY(job->error) : UNBRAID_OK;
}

void ub_blank_outputs(const unbraid_model *model, const uint8_t *missing, size_t samples,
                      const unbraid_outputs *outputs) {
    const size_t chains = outputs->states != NULL ? unbraid_model_chains(model) : 0;
    const size_t columns = outputs->posteriors.values != NULL ? unbraid_model_states(model) : 0;
    const double unknown = NAN;
    for (size_t t = 0; (t = ub_next_mark(missing, UB_ANY_MARK, t, samples)) < samples; t++) {
        for (size_t i = 0; i < chains; i++) {
            outputs->states[t * chains + i] = -1;
        }
        for (size_t i = 0; i < columns; i++) {
            ub_buffer_write(outputs->posteriors, t * columns + i, 1, &unknown);
        }
    }
    if (outputs->log_likelihood != NULL) {
        *outputs->log_likelihood = unknown;
    }
}

typedef struct scattering {
    const ub_timeline *timeline;
    /* Writes what lies at `place` in the rows to row t of the destination. */
    void (*write)(const struct scattering *work, size_t place, size_t t);
    const void *rows;
    size_t count, column, columns;
    ub_destination to;
} scattering;

static void scatter_tile(void *context, size_t index, size_t worker) {
    (void)worker;
    const scattering *work = context;
    const ub_timeline *timeline = work->timeline;
    const size_t end = ub_min((index + 1) * TILE_STEPS, timeline->steps);
    for (size_t lane = 0; lane < UB_LANES; lane++) {
        size_t packed = ub_timeline_packed(timeline, lane, index * TILE_STEPS);
        const ub_segment *segment = ub_timeline_segment(timeline, packed);
        for (size_t step = index * TILE_STEPS; step < end && packed < timeline->length;
             step++, packed++) {
            segment = ub_segment_from(timeline, segment, packed);
            work->write(work, step * UB_LANES + lane,
                        work->to.packed ? packed - timeline->origin
                                        : segment->first + packed - segment->packed);
        }
    }
}

static void write_states(const scattering *work, size_t place, size_t t) {
    const uint8_t *paths = (const uint8_t *)work->rows + place;
    int16_t *states = work->to.states + t * work->count;
    const size_t width = ub_timeline_width(work->timeline);
    for (size_t i = 0; i < work->count; i++) {
        states[i] = paths[i * width];
    }
}

static void write_posteriors(const scattering *work, size_t place, size_t t) {
    double values[UNBRAID_MAX_STATES];
    double total = 0;
    for (size_t k = 0; k < work->count; k++) {
        values[k] = ((const float *)work->rows)[k * ub_timeline_width(work->timeline) + place];
        total += values[k];
    }
    const double scale = total > 0 ? 1 / total : NAN;
    const unbraid_buffer buffer = work->to.posteriors;
    for (size_t k = 0, i = t * work->columns + work->column; k < work->count; k++, i++) {
        if (buffer.type == UNBRAID_FLOAT64) {
            ((double *)buffer.values)[i] = values[k] * scale;
        } else {
            ((float *)buffer.values)[i] = (float)(values[k] * scale);
        }
    }
}

void ub_scatter_states(ub_pool *pool, const ub_timeline *timeline, const uint8_t *paths,
                       size_t chains, ub_destination to) {
    scattering work = {
        .timeline = timeline, .write = write_states, .rows = paths, .count = chains, .to = to};
    ub_parallel(pool, ub_divide_up(timeline->steps, TILE_STEPS), scatter_tile, &work);
}

void ub_scatter_posteriors(ub_pool *pool, const ub_timeline *timeline, const float *posteriors,
                           size_t states, size_t column, size_t columns, ub_destination to) {
    scattering work = {timeline, write_posteriors, posteriors, states, column, columns, to};
    ub_parallel(pool, ub_divide_up(timeline->steps, TILE_STEPS), scatter_tile, &work);
}
