#include "prepare/signal.h"

#include <math.h>
#include <string.h>

#include "base/data.h"
#include "base/linalg.h"
#include "base/sum.h"

enum { HISTORY = UNBRAID_MAX_ORDER * UB_LANES };

/* Steps that are held whatever the allowance: the 16,384 samples of the smallest subset. */
enum { LEAST_HELD = 1024 };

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
    signal->stride = ((UNBRAID_MAX_ORDER + ub_signal_held(signal)) | 1U) * UB_LANES;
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

ub_rows ub_signal_read(const ub_signal *signal, size_t worker, ptrdiff_t first, size_t steps,
                       float *room, size_t stride) {
    if (first + (ptrdiff_t)steps <= (ptrdiff_t)ub_signal_held(signal)) {
        return (ub_rows){signal->values + first * UB_LANES, (ptrdiff_t)signal->stride,
                         signal->rows};
    }
    const ub_lane_steps lanes = ub_lane_steps_of(&signal->timeline, first, steps);
    ub_pack_lanes(signal->packer, worker, &lanes, room, stride);
    return (ub_rows){room, (ptrdiff_t)stride, signal->rows};
}

typedef struct {
    const ub_packer *packer;
    const ub_signal *signal;
    size_t task_steps;
} filling;

static void fill_steps(void *context, size_t index, size_t worker) {
    const filling *work = context;
    const ub_signal *signal = work->signal;
    const size_t first = index * work->task_steps;
    const size_t end = ub_min(first + work->task_steps, signal->timeline.steps);
    ub_timeline_fill_ages(&signal->timeline, first, end);
    if (first < ub_signal_held(signal)) {
        const size_t steps = ub_min(end, ub_signal_held(signal)) - first;
        const ub_lane_steps lanes = ub_lane_steps_of(&signal->timeline, (ptrdiff_t)first, steps);
        ub_pack_lanes(work->packer, worker, &lanes, signal->values + first * UB_LANES,
                      signal->stride);
    }
}

/* Each task writes to every row, so threads would otherwise wait for the same huge pages. */
static void touch_row(void *context, size_t row, size_t worker) {
    (void)worker;
    enum { PAGE = 4096 / sizeof(float) };
    const ub_signal *signal = context;
    for (size_t t = 0; t < ub_signal_held(signal) * UB_LANES; t += PAGE) {
        ub_signal_row(signal, row)[t] = 0;
    }
}

void ub_signal_fill(ub_pool *pool, const ub_packer *packer, const ub_signal *signal) {
    enum { LEAST_TASKS = 16, MOST_TILES = 8 };
    const size_t steps = signal->timeline.steps;
    const size_t tiles = ub_min(steps / packer->tile_steps / LEAST_TASKS + 1, MOST_TILES);
    filling work = {packer, signal, tiles * packer->tile_steps};
    ub_parallel(pool, signal->rows, touch_row, (void *)signal);
    ub_parallel(pool, ub_divide_up(steps, work.task_steps), fill_steps, &work);
    if (signal->unheld == 0 && signal->timeline.origin == 0) {
        fill_histories(signal);
    } else {
        const ub_lane_steps before =
            ub_lane_steps_of(&signal->timeline, -UNBRAID_MAX_ORDER, UNBRAID_MAX_ORDER);
        ub_pack_lanes(packer, 0, &before, signal->values - HISTORY, signal->stride);
    }
}

unbraid_status ub_signal_pack(ub_job *job, const unbraid_data *data, const ub_packing *packing,
                              ub_signal *signal) {
    const size_t rows = packing->rows;
    *signal = (ub_signal){0};
    ub_timeline *timeline = &signal->timeline;
    *timeline =
        ub_timeline_outline(&signal->arena, data->samples, packing->starts, packing->skipped);
    const size_t allowed = ub_max(job->allowance / (rows * UB_LANES * sizeof(float)), LEAST_HELD);
    signal->unheld = packing->whole ? 0 : timeline->steps - ub_min(allowed, timeline->steps);
    timeline->age = UB_NEW(&signal->arena, ub_timeline_width(timeline) + UB_LANES, float);
    ub_signal_allocate(signal, rows);
    ub_arena scratch = {0};
    ub_packer *packer = ub_packer_create(signal->unheld > 0 ? &signal->arena : &scratch, job->pool,
                                         data, timeline, packing->mean, packing->matrix, rows);
    signal->packer = signal->unheld > 0 ? packer : NULL;
    const bool failed = scratch.failed || signal->arena.failed;
    if (!failed && timeline->samples > 0) {
        ub_signal_fill(job->pool, packer, signal);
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
    if (samples + samples / 4 < signal->timeline.samples || signal->unheld > 0) {
        const size_t steps = ub_min(ub_divide_up(samples, UB_LANES), ub_signal_held(signal));
        view.timeline = ub_timeline_of_stretches(&view.arena, &signal->timeline, origins, 1, steps);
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
                         UB_UNSET(&scratch, ub_pool_size(job->pool) * to->rows * TILE, float)};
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
    if (signal->unheld > 0) {
        UB_TRY(ub_packer_mix(signal->packer, matrix, rows, job->error));
        signal->rows = rows;
        ub_signal_fill(job->pool, signal->packer, signal);
        return UNBRAID_OK;
    }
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
    ub_row_kernels_for(ub_best_isa())
        ->project(rows, matrix, count, width, result - history, stride);
}

unbraid_status ub_signal_whiten(ub_job *job, ub_signal *signal, double *sphere) {
    /* Single precision leaves about 1e-14 in any direction, so under this no three digits are left.
     */
    const double lost_power = 1e-9;
    const size_t n = signal->rows;
    ub_identity(n, sphere);
    if (signal->timeline.samples == 0) {
        return UNBRAID_OK;
    }
    double *axes = UB_NEW(&signal->arena, n * n, double);
    double *scaled = UB_NEW(&signal->arena, n * n, double);
    double *powers = UB_NEW(&signal->arena, n, double);
    UB_TRY(signal->arena.failed ? UB_NO_MEMORY(job->error)
                                : ub_signal_covariance(job, signal, axes));
    UB_TRY(ub_eigen_symmetric(n, axes, powers, job->error));
    if (powers[n - 1] < lost_power) {
        signal->timeline.samples = 0;
        return UNBRAID_OK;
    }
    for (size_t i = 0; i < n * n; i++) {
        scaled[i] = axes[i] / sqrt(powers[i / n]);
    }
    ub_multiply(UB_TN, n, n, n, axes, scaled, sphere);
    return ub_signal_transform(job, signal, sphere, n);
}
