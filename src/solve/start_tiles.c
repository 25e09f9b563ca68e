/* Maximum likelihood for sources that are Gaussian with a free variance in each time-frequency
 * tile: Pham's joint diagonalisation, run on the coefficients instead of tile covariances, so that
 * tiles can stay small however many sources there are. */
#include <math.h>
#include <string.h>

#include "base/linalg.h"
#include "solve/contrasts.h"
#include "solve/lbfgs.h"
#include "solve/start.h"
#include "solve/sweep.h"
#include "solve/unmixing.h"

/* Frames overlap by half, so the first one reads this much of a row's history. */
enum { MOST_FREQUENCIES = UNBRAID_MAX_ORDER };

/* Over unit variance: how far down a tile's power still counts. */
static const float LEAST_POWER = 1e-5F;

typedef struct {
    const ub_signal *signal;
    size_t frequencies;
    float *basis;           /* frequencies x 2 frequencies */
    ub_signal coefficients; /* a block is two frames */
    const ub_contrast_kernels *kernels;
    ub_sweep sweep;
    ub_unmixing unmixing;
} tiling;

/* The modified discrete cosine transform with a sine window: orthogonal, with little leakage. */
static void fill_basis(const tiling *work) {
    const size_t count = work->frequencies;
    const double angle = M_PI / (double)(4 * count);
    double cosines[8 * MOST_FREQUENCIES];
    for (size_t i = 0; i < 8 * count; i++) {
        cosines[i] = cos(angle * (double)i);
    }
    for (size_t t = 0; t < 2 * count; t++) {
        const double window = sqrt(2 / (double)count) * sin(angle * (double)(2 * t + 1));
        for (size_t f = 0; f < count; f++) {
            work->basis[f * 2 * count + t] =
                (float)(window * cosines[(2 * t + 1 + count) * (2 * f + 1) % (8 * count)]);
        }
    }
}

static void transform_row(void *context, size_t row, size_t worker) {
    (void)worker;
    const tiling *work = context;
    const size_t count = work->frequencies;
    const size_t blocks = work->coefficients.timeline.blocks;
    const size_t last = work->signal->timeline.steps - 2 * count;
    for (size_t frame = 0; frame < 2 * blocks; frame++) {
        const size_t middle = frame / 2 * last / ub_max(blocks - 1, 1) + frame % 2 * count;
        ub_sgemm(UB_NN, count, UB_LANES, 2 * count, 1, work->basis, 2 * count,
                 ub_signal_row(work->signal, row) + middle * UB_LANES - count * UB_LANES, UB_LANES,
                 0, ub_signal_row(&work->coefficients, row) + frame * count * UB_LANES, UB_LANES);
    }
}

static void score_block(void *context, const ub_swept_block *rows) {
    const tiling *work = context;
    for (size_t i = 0; i < work->signal->rows; i++) {
        const size_t first = i * rows->stride;
        rows->sums[0] += work->kernels->tiles(rows->sources + first, work->frequencies, LEAST_POWER,
                                              rows->scores + first, rows->slopes + first);
    }
}

static double try_step(void *context, const double *step, double *gradient) {
    tiling *work = context;
    const double volume = ub_unmixing_try(&work->unmixing, step);
    ub_sweep_run(&work->sweep, work->unmixing.trial, UB_SWEEP_GRADIENT | UB_SWEEP_CURVATURE,
                 score_block, work);
    ub_unmixing_gradient(&work->unmixing, work->sweep.score_source, gradient);
    return volume + work->sweep.sums[0];
}

static void accept(void *context) {
    const tiling *work = context;
    ub_unmixing_accept(&work->unmixing);
    /* A tile's own variance follows the step, which takes back one coefficient's worth. */
    const double kept = 1 - 1.0 / UB_TILE_BAND;
    for (size_t i = 0; i < work->signal->rows * work->signal->rows; i++) {
        work->unmixing.curvature[i] = kept * work->sweep.slope_power[i] / work->unmixing.samples;
    }
}

static void precondition(void *context, double *vector) {
    ub_unmixing_precondition(&((const tiling *)context)->unmixing, vector);
}

static double restrain(void *context, double *step) {
    const ub_unmixing *unmixing = &((const tiling *)context)->unmixing;
    const double movement = ub_unmixing_movement(unmixing, step);
    ub_scale(unmixing->n * unmixing->n, ub_unmixing_reach(unmixing, step), step);
    return movement;
}

static unbraid_status diagonalise(ub_job *job, tiling *work, ub_arena *arena, double *unmixing,
                                  double *diversity) {
    static const ub_ascent ascent = {try_step, accept, precondition, restrain};
    const size_t n = work->signal->rows;
    const size_t blocks = ub_divide_up(work->signal->timeline.steps, 2 * work->frequencies);
    const size_t steps = blocks * 2 * work->frequencies;
    work->basis = UB_NEW(arena, 2 * work->frequencies * work->frequencies, float);
    work->coefficients = (ub_signal){.rows = n, .stride = (steps | 1U) * UB_LANES};
    work->coefficients.values = UB_NEW(arena, n * work->coefficients.stride, float);
    work->coefficients.timeline = (ub_timeline){.samples = steps * UB_LANES,
                                                .steps = steps,
                                                .blocks = blocks,
                                                .age = UB_NEW(arena, steps * UB_LANES, float)};
    work->sweep = ub_sweep_create(arena, job->pool, &work->coefficients, 0, 1, true);
    work->unmixing = ub_unmixing_create(arena, n, (double)(steps * UB_LANES), unmixing);
    ub_lbfgs lbfgs = ub_lbfgs_create(arena, &ascent, work, n * n, 7);
    if (arena->failed) {
        return UB_NO_MEMORY(job->error);
    }
    fill_basis(work);
    ub_parallel(job->pool, n, transform_row, work);
    ub_lbfgs_evaluate(&lbfgs);
    UB_TRY(
        ub_iterate(job, (ub_loop){"starting", 60, 0.5, 1, 0.2, 0.3}, ub_lbfgs_step, &lbfgs, NULL));
    for (size_t i = 0; i < n; i++) {
        const double variance = work->sweep.power[i] / work->unmixing.samples + LEAST_POWER;
        for (size_t j = 0; j < n; j++) {
            unmixing[i * n + j] = work->unmixing.matrix[i * n + j] / sqrt(variance);
            diversity[i * n + j] =
                sqrt(work->unmixing.curvature[i * n + j] * work->unmixing.curvature[j * n + i]);
        }
    }
    return UNBRAID_OK;
}

unbraid_status ub_start_by_tiles(ub_job *job, const ub_signal *signal, double *unmixing,
                                 double *diversity) {
    tiling work = {.signal = signal,
                   .frequencies = MOST_FREQUENCIES,
                   .kernels = ub_contrast_kernels_for(ub_best_isa())};
    while (2 * work.frequencies > signal->timeline.steps) {
        work.frequencies /= 2;
    }
    if (work.frequencies < UB_TILE_BAND) {
        memset(diversity, 0, signal->rows * signal->rows * sizeof *diversity);
        return UNBRAID_OK;
    }
    ub_arena arena = {0};
    const unbraid_status status = diagonalise(job, &work, &arena, unmixing, diversity);
    ub_release(&arena);
    return status;
}
