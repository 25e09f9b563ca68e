#include "solve/sweep.h"

#include <string.h>

#include "base/linalg.h"
#include "chain/rows.h"

enum { SCORE_SOURCE, SCORE_SCORE, SLOPE_POWER, SLOPE_SLOPE, PRODUCTS };

typedef struct {
    const ub_sweep *sweep;
    unsigned wanted;
    ub_scorer scorer;
    void *context;
    const ub_row_kernels *kernels;
} pass;

ub_sweep ub_sweep_create(ub_arena *arena, ub_pool *pool, const ub_signal *signal, size_t warmup,
                         size_t sum_count, bool unmixes) {
    const size_t n = signal->rows;
    const size_t workers = ub_pool_size(pool);
    const size_t longest = ub_divide_up(signal->timeline.steps, signal->timeline.blocks);
    ub_sweep sweep = {.pool = pool, .signal = signal, .warmup = warmup, .sum_count = sum_count};
    sweep.sums = UB_NEW(arena, sum_count, double);
    /* Rounded to cache lines, so that no two workers write to one. */
    sweep.worker_sum_count = ub_divide_up(n + sum_count, 8) * 8;
    sweep.worker_sums = UB_NEW(arena, workers * sweep.worker_sum_count, double);
    if (unmixes) {
        sweep.stride = ((warmup + longest) | 1U) * UB_LANES;
        sweep.score_source = UB_NEW(arena, n * n, double);
        sweep.slope_power = UB_NEW(arena, n * n, double);
        sweep.power = UB_NEW(arena, n, double);
        sweep.score_score = UB_NEW(arena, n * n, double);
        sweep.slope_slope = UB_NEW(arena, n * n, double);
        sweep.unmixing = UB_NEW(arena, n * n, float);
        sweep.rows = UB_NEW(arena, workers * 3 * n * sweep.stride, float);
        sweep.products = UB_NEW(arena, workers * PRODUCTS * n * n, float);
    }
    return sweep;
}

/* A score also depends on the next `warmup` innovations, so a block's last scores lack the part
 * that the next block holds as its history. */
static size_t complete_steps(ub_block block) {
    return block.steps > block.warmup ? block.steps - block.warmup : block.steps;
}

static void multiply_rows(const pass *work, const ub_swept_block *rows, float *sources) {
    const ub_sweep *sweep = work->sweep;
    const size_t n = sweep->signal->rows;
    const size_t history = sweep->warmup * UB_LANES;
    const size_t width = rows->block.steps * UB_LANES;
    float *products = sweep->products + rows->worker * PRODUCTS * n * n;
    if (work->wanted & UB_SWEEP_GRADIENT) {
        ub_sgemm(UB_NT, n, n, history + width, 1, rows->scores - history, sweep->stride,
                 sources - history, sweep->stride, 0, products + SCORE_SOURCE * n * n, n);
    }
    if (work->wanted & UB_SWEEP_NOISE) {
        const size_t steps = complete_steps(rows->block);
        ub_sgemm(UB_NT, n, n, steps * UB_LANES, (float)rows->block.steps / (float)steps,
                 rows->scores, sweep->stride, rows->scores, sweep->stride, 0,
                 products + SCORE_SCORE * n * n, n);
        ub_sgemm(UB_NT, n, n, width, 1, rows->slopes, sweep->stride, rows->slopes, sweep->stride, 0,
                 products + SLOPE_SLOPE * n * n, n);
    }
    if (work->wanted & UB_SWEEP_CURVATURE) {
        double *power = rows->sums - n;
        for (size_t i = 0; i < n; i++) {
            float *row = sources + i * sweep->stride;
            work->kernels->product(row, row, width, row);
            power[i] = work->kernels->sum(row, width);
        }
        ub_sgemm(UB_NT, n, n, width, 1, rows->slopes, sweep->stride, sources, sweep->stride, 0,
                 products + SLOPE_POWER * n * n, n);
    }
}

static void sweep_block(void *context, size_t index, size_t worker) {
    const pass *work = context;
    const ub_sweep *sweep = work->sweep;
    const size_t n = sweep->signal->rows;
    ub_swept_block rows = {.index = index, .worker = worker, .stride = sweep->stride};
    rows.block = ub_timeline_block(&sweep->signal->timeline, index, sweep->warmup);
    rows.sums = sweep->worker_sums + worker * sweep->worker_sum_count + n;
    memset(rows.sums, 0, sweep->sum_count * sizeof *rows.sums);
    if (sweep->rows == NULL) {
        rows.sources = sweep->signal->values + rows.block.first * UB_LANES;
        rows.source_stride = sweep->signal->stride;
        work->scorer(work->context, &rows);
        return;
    }
    float *sources = sweep->rows + worker * 3 * n * sweep->stride + sweep->warmup * UB_LANES;
    ub_signal_project(sweep->signal, rows.block, sweep->unmixing, n, sources, sweep->stride);
    rows.sources = sources;
    rows.source_stride = sweep->stride;
    rows.scores = work->wanted & UB_SWEEP_GRADIENT ? sources + n * sweep->stride : NULL;
    rows.slopes = work->wanted & UB_SWEEP_CURVATURE ? sources + 2 * n * sweep->stride : NULL;
    work->scorer(work->context, &rows);
    multiply_rows(work, &rows, sources);
}

static void add_floats(size_t count, const float *terms, bool first, double *sums) {
    for (size_t i = 0; i < count; i++) {
        sums[i] = (first ? 0 : sums[i]) + terms[i];
    }
}

static void add_doubles(size_t count, const double *terms, bool first, double *sums) {
    for (size_t i = 0; i < count; i++) {
        sums[i] = (first ? 0 : sums[i]) + terms[i];
    }
}

static void commit_block(void *context, size_t index, size_t worker) {
    const pass *work = context;
    const ub_sweep *sweep = work->sweep;
    const size_t n = sweep->signal->rows;
    const double *sums = sweep->worker_sums + worker * sweep->worker_sum_count;
    add_doubles(sweep->sum_count, sums + n, index == 0, sweep->sums);
    if (work->wanted == 0) {
        return;
    }
    const float *products = sweep->products + worker * PRODUCTS * n * n;
    if (work->wanted & UB_SWEEP_GRADIENT) {
        add_floats(n * n, products + SCORE_SOURCE * n * n, index == 0, sweep->score_source);
    }
    if (work->wanted & UB_SWEEP_NOISE) {
        add_floats(n * n, products + SCORE_SCORE * n * n, index == 0, sweep->score_score);
        add_floats(n * n, products + SLOPE_SLOPE * n * n, index == 0, sweep->slope_slope);
    }
    if (work->wanted & UB_SWEEP_CURVATURE) {
        add_floats(n * n, products + SLOPE_POWER * n * n, index == 0, sweep->slope_power);
        add_doubles(n, sums, index == 0, sweep->power);
    }
}

void ub_sweep_run(const ub_sweep *sweep, const double *unmixing, unsigned wanted, ub_scorer scorer,
                  void *context) {
    const size_t n = sweep->signal->rows;
    pass work = {sweep, unmixing != NULL ? wanted : 0, scorer, context,
                 ub_row_kernels_for(ub_best_isa())};
    if (unmixing != NULL) {
        ub_to_float(n * n, unmixing, sweep->unmixing);
    }
    ub_parallel_ordered(sweep->pool, sweep->signal->timeline.blocks, sweep_block, commit_block,
                        &work);
}
