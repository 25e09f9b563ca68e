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
        sweep.scatter = UB_NEW(arena, n * n, double);
        sweep.slope_power = UB_NEW(arena, n * n, double);
        sweep.power = UB_NEW(arena, n, double);
        sweep.score_score = UB_NEW(arena, n * n, double);
        sweep.slope_slope = UB_NEW(arena, n * n, double);
        sweep.unmixing = UB_NEW(arena, n * n, float);
        sweep.rows = UB_NEW(arena, workers * 3 * n * sweep.stride, float);
        sweep.products = UB_NEW(arena, workers * PRODUCTS * n * n, double);
        sweep.single = UB_NEW(arena, workers * n * n, float);
    }
    return sweep;
}

/* A score also depends on the next `warmup` innovations, so a block's last scores lack the part
 * that the next block holds as its history. */
static size_t complete_steps(ub_block block) {
    return block.steps > block.warmup ? block.steps - block.warmup : block.steps;
}

/* Sets one of a worker's products to that of two sets of n rows. */
static void multiply(const pass *work, size_t worker, size_t which, const float *a, const float *b,
                     size_t width) {
    const ub_sweep *sweep = work->sweep;
    const size_t n = sweep->signal->rows;
    double *product = sweep->products + (worker * PRODUCTS + which) * n * n;
    if (n <= UB_FEW_ROWS) {
        enum { IN_L2 = 1024 };
        memset(product, 0, n * n * sizeof *product);
        for (size_t t = 0; t < width; t += IN_L2) {
            work->kernels->cross((ub_rows){a + t, (ptrdiff_t)sweep->stride, n},
                                 (ub_rows){b + t, (ptrdiff_t)sweep->stride, n},
                                 ub_min(IN_L2, width - t), product, n);
        }
        return;
    }
    float *single = sweep->single + worker * n * n;
    ub_sgemm(UB_NT, n, n, width, 1, a, sweep->stride, b, sweep->stride, 0, single, n);
    for (size_t i = 0; i < n * n; i++) {
        product[i] = single[i];
    }
}

static void multiply_rows(const pass *work, const ub_swept_block *rows, float *sources) {
    const ub_sweep *sweep = work->sweep;
    const size_t n = sweep->signal->rows;
    const size_t history = sweep->warmup * UB_LANES;
    const size_t width = rows->block.steps * UB_LANES;
    if (work->wanted & UB_SWEEP_GRADIENT) {
        multiply(work, rows->worker, SCORE_SOURCE, rows->scores - history, sources - history,
                 history + width);
    }
    if (work->wanted & UB_SWEEP_NOISE) {
        multiply(work, rows->worker, SCORE_SCORE, rows->scores, rows->scores,
                 complete_steps(rows->block) * UB_LANES);
        multiply(work, rows->worker, SLOPE_SLOPE, rows->slopes, rows->slopes, width);
    }
    if (work->wanted & UB_SWEEP_CURVATURE) {
        double *power = rows->sums - n;
        for (size_t i = 0; i < n; i++) {
            float *row = sources + i * sweep->stride;
            work->kernels->product(row, row, width, row);
            power[i] = work->kernels->sum(row, width);
        }
        multiply(work, rows->worker, SLOPE_POWER, rows->slopes, sources, width);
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

static void add(size_t count, double scale, const double *terms, bool first, double *sums) {
    if (first) {
        memset(sums, 0, count * sizeof *sums);
    }
    ub_add_scaled(count, scale, terms, sums);
}

static void commit_block(void *context, size_t index, size_t worker) {
    const pass *work = context;
    const ub_sweep *sweep = work->sweep;
    const size_t n = sweep->signal->rows;
    const double *sums = sweep->worker_sums + worker * sweep->worker_sum_count;
    add(sweep->sum_count, 1, sums + n, index == 0, sweep->sums);
    if (work->wanted == 0) {
        return;
    }
    const double *products = sweep->products + worker * PRODUCTS * n * n;
    if (work->wanted & UB_SWEEP_GRADIENT) {
        add(n * n, 1, products + SCORE_SOURCE * n * n, index == 0, sweep->score_source);
    }
    if (work->wanted & UB_SWEEP_NOISE) {
        const ub_block block = ub_timeline_block(&sweep->signal->timeline, index, sweep->warmup);
        add(n * n, (double)block.steps / (double)complete_steps(block),
            products + SCORE_SCORE * n * n, index == 0, sweep->score_score);
        add(n * n, 1, products + SLOPE_SLOPE * n * n, index == 0, sweep->slope_slope);
    }
    if (work->wanted & UB_SWEEP_CURVATURE) {
        add(n * n, 1, products + SLOPE_POWER * n * n, index == 0, sweep->slope_power);
        add(n, 1, sums, index == 0, sweep->power);
        for (size_t i = 0; i < n * n; i++) {
            const double own = products[SCORE_SOURCE * n * n + i];
            sweep->scatter[i] = (index > 0 ? sweep->scatter[i] : 0) + own * own;
        }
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
