#include "prepare/signal.h"

#include <string.h>

#include "base/data.h"
#include "base/linalg.h"
#include "base/sum.h"

enum { HISTORY = UNBRAID_MAX_ORDER * UB_LANES };

/* A tile of 64 channels in double is 256 KB. */
enum { TILE_STEPS = 32, TILE = TILE_STEPS * UB_LANES };

static size_t count_tiles(const ub_signal *signal) {
    return ub_divide_up(signal->timeline.steps, TILE_STEPS);
}

static size_t tile_steps(const ub_signal *signal, size_t index) {
    return ub_min(TILE_STEPS, signal->timeline.steps - index * TILE_STEPS);
}

void ub_signal_allocate(ub_signal *signal, size_t rows) {
    signal->rows = rows;
    /* An odd number of cache lines keeps the rows in different cache sets. */
    signal->stride = ((UNBRAID_MAX_ORDER + signal->timeline.steps) | 1U) * UB_LANES;
    float *memory = UB_NEW(&signal->arena, rows * signal->stride, float);
    signal->values = memory != NULL ? memory + HISTORY : NULL;
}

ub_signal ub_signal_view(const ub_signal *signal, size_t first_row, size_t rows) {
    return (ub_signal){.timeline = signal->timeline,
                       .rows = rows,
                       .stride = signal->stride,
                       .values = ub_signal_row(signal, first_row)};
}

void ub_signal_free(ub_signal *signal) {
    ub_release(&signal->arena);
}

void ub_signal_fill_history(const ub_signal *signal, size_t row) {
    float *values = ub_signal_row(signal, row);
    const size_t width = ub_timeline_width(&signal->timeline);
    /* Going backwards lets lanes shorter than the history draw on history already filled. */
    for (ptrdiff_t t = -UB_LANES; t >= -HISTORY; t -= UB_LANES) {
        values[t] = 0;
        memcpy(values + t + 1, values + t + width, (UB_LANES - 1) * sizeof *values);
    }
}

static void fill_histories(const ub_signal *signal) {
    for (size_t row = 0; row < signal->rows; row++) {
        ub_signal_fill_history(signal, row);
    }
}

typedef struct {
    const unbraid_data *data;
    const double *mean, *matrix;
    bool *unused; /* channels */
    ub_signal *signal;
    double *scratch;
    size_t scratch_size;
} packing;

/* Reads `count` packed samples, with the mean in place of gaps and padding. */
static void read_packed(const packing *work, size_t packed, size_t count, double *rows) {
    const ub_timeline *timeline = &work->signal->timeline;
    const size_t channels = work->data->channels;
    const ub_segment *segment = ub_timeline_segment(timeline, packed);
    for (size_t done = 0; done < count;) {
        segment = ub_segment_from(timeline, segment, packed + done);
        const size_t offset = packed + done - segment->packed;
        if (offset < segment->length) {
            const size_t run = ub_min(count - done, segment->length - offset);
            ub_data_read(work->data, segment->first + offset, run, rows + done * channels);
            done += run;
        } else {
            memcpy(rows + done++ * channels, work->mean, channels * sizeof *rows);
        }
    }
}

static void pack_tile(void *context, size_t index, size_t worker) {
    const packing *work = context;
    const ub_signal *signal = work->signal;
    const size_t channels = work->data->channels;
    const size_t steps = tile_steps(signal, index);
    const size_t width = steps * UB_LANES;
    double *lane_rows = work->scratch + worker * work->scratch_size;
    double *centred = lane_rows + TILE_STEPS * channels;
    double *projected = centred + TILE * channels;
    for (size_t lane = 0; lane < UB_LANES; lane++) {
        read_packed(work, lane * signal->timeline.steps + index * TILE_STEPS, steps, lane_rows);
        for (size_t step = 0; step < steps; step++) {
            double *sample = centred + (step * UB_LANES + lane) * channels;
            for (size_t c = 0; c < channels; c++) {
                sample[c] = lane_rows[step * channels + c] - work->mean[c];
            }
        }
    }
    for (size_t c = 0; c < channels; c++) {
        for (size_t t = 0; work->unused[c] && t < width; t++) {
            centred[t * channels + c] = 0;
        }
    }
    ub_multiply(UB_NT, signal->rows, width, channels, work->matrix, centred, projected);
    for (size_t row = 0; row < signal->rows; row++) {
        ub_to_float(width, projected + row * width, ub_signal_row(signal, row) + index * TILE);
    }
}

unbraid_status ub_signal_pack(ub_job *job, const unbraid_data *data, const uint8_t *starts,
                              const uint8_t *skipped, const double *mean, const double *matrix,
                              size_t rows, ub_signal *signal) {
    *signal = (ub_signal){0};
    signal->timeline = ub_timeline_create(&signal->arena, data->samples, starts, skipped);
    ub_signal_allocate(signal, rows);
    ub_arena scratch = {0};
    packing work = {.data = data, .mean = mean, .matrix = matrix, .signal = signal};
    work.scratch_size = (TILE_STEPS + TILE) * data->channels + TILE * rows;
    work.scratch = UB_NEW(&scratch, ub_pool_size(job->pool) * work.scratch_size, double);
    work.unused = UB_NEW(&scratch, data->channels, bool);
    const bool failed = scratch.failed || signal->arena.failed;
    if (!failed && signal->timeline.samples > 0) {
        for (size_t c = 0; c < data->channels; c++) {
            work.unused[c] = ub_column_is_zero(rows, data->channels, matrix, c);
        }
        ub_parallel(job->pool, count_tiles(signal), pack_tile, &work);
        fill_histories(signal);
    }
    ub_release(&scratch);
    return failed ? UB_NO_MEMORY(job->error) : UNBRAID_OK;
}

ub_signal ub_signal_start(const ub_signal *signal, size_t samples) {
    ub_signal view = ub_signal_view(signal, 0, signal->rows);
    size_t origins[UB_LANES];
    for (size_t lane = 0; lane < UB_LANES; lane++) {
        origins[lane] = lane;
    }
    if (samples + samples / 4 < signal->timeline.samples) {
        view.timeline = ub_timeline_of_stretches(&view.arena, &signal->timeline, origins, 1,
                                                 ub_divide_up(samples, UB_LANES));
    }
    return view;
}

typedef struct {
    const ub_signal *from, *to;
    float *matrix;
    float *scratch;
} mixing;

static void mix_tile(void *context, size_t index, size_t worker) {
    const mixing *work = context;
    const size_t width = tile_steps(work->from, index) * UB_LANES;
    float *tile = work->scratch + worker * work->to->rows * TILE;
    ub_project_block(ub_rows_from(ub_signal_rows(work->from), index * TILE),
                     (ub_block){.steps = width / UB_LANES}, work->matrix, work->to->rows, tile,
                     TILE);
    for (size_t row = 0; row < work->to->rows; row++) {
        memcpy(ub_signal_row(work->to, row) + index * TILE, tile + row * TILE,
               width * sizeof *tile);
    }
}

static unbraid_status mix_into(ub_job *job, const ub_signal *from, const double *matrix,
                               const ub_signal *to) {
    ub_arena scratch = {0};
    const mixing work = {from, to, UB_NEW(&scratch, to->rows * from->rows, float),
                         UB_NEW(&scratch, ub_pool_size(job->pool) * to->rows * TILE, float)};
    const bool failed = scratch.failed || to->arena.failed;
    if (!failed) {
        ub_to_float(to->rows * from->rows, matrix, work.matrix);
        ub_parallel(job->pool, count_tiles(from), mix_tile, (void *)&work);
        fill_histories(to);
    }
    ub_release(&scratch);
    return failed ? UB_NO_MEMORY(job->error) : UNBRAID_OK;
}

unbraid_status ub_signal_mix(ub_job *job, const ub_signal *signal, const double *matrix,
                             size_t rows, ub_signal *mixed) {
    const size_t least = 16384; /* what a source's model needs, however many there are */
    *mixed = ub_signal_start(signal, ub_max(UB_SPARE_VALUES / rows, least));
    const ub_signal start = ub_signal_view(mixed, 0, signal->rows);
    ub_signal_allocate(mixed, rows);
    return mix_into(job, &start, matrix, mixed);
}

unbraid_status ub_signal_transform(ub_job *job, ub_signal *signal, const double *matrix,
                                   size_t rows) {
    const ub_signal before = ub_signal_view(signal, 0, signal->rows);
    signal->rows = rows;
    return mix_into(job, &before, matrix, signal);
}

typedef struct {
    const ub_signal *signal;
    double *tiles; /* per worker */
} squaring;

static void square_tile(void *context, size_t index, size_t worker, double *sums) {
    const squaring *work = context;
    const size_t rows = work->signal->rows;
    const size_t width = tile_steps(work->signal, index) * UB_LANES;
    double *tile = work->tiles + worker * rows * TILE;
    for (size_t row = 0; row < rows; row++) {
        const float *values = ub_signal_row(work->signal, row) + index * TILE;
        for (size_t t = 0; t < width; t++) {
            tile[row * width + t] = values[t];
        }
    }
    ub_multiply(UB_NT, rows, rows, width, tile, tile, sums);
}

unbraid_status ub_signal_covariance(ub_job *job, const ub_signal *signal, double *covariance) {
    const size_t rows = signal->rows;
    ub_arena scratch = {0};
    squaring work = {signal, UB_NEW(&scratch, ub_pool_size(job->pool) * rows * TILE, double)};
    ub_sum_tree *tree = ub_sum_tree_create(&scratch, job->pool, count_tiles(signal), rows * rows);
    const bool failed = scratch.failed;
    if (!failed) {
        ub_parallel_sum(tree, count_tiles(signal), rows * rows, square_tile, &work, covariance);
        ub_scale(rows * rows, 1 / (double)signal->timeline.samples, covariance);
    }
    ub_release(&scratch);
    return failed ? UB_NO_MEMORY(job->error) : UNBRAID_OK;
}

void ub_project_block(ub_rows rows, ub_block block, const float *matrix, size_t count,
                      float *result, size_t stride) {
    const size_t history = block.warmup * UB_LANES;
    const size_t width = history + block.steps * UB_LANES;
    rows.first -= history;
    if (rows.count <= UB_FEW_ROWS) {
        ub_row_kernels_for(ub_best_isa())
            ->project(rows, matrix, count, width, result - history, stride);
    } else {
        ub_sgemm(UB_NN, count, width, rows.count, 1, matrix, rows.count, rows.first,
                 (size_t)rows.stride, 0, result - history, stride);
    }
}
