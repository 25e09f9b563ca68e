#include "solve/tiles.h"

#include <math.h>
#include <string.h>

#include "solve/contrasts.h"

typedef struct {
    const ub_signal *signal;
    const ub_signal *coefficients;
    ub_tiling tiling;
    float *taper;   /* window */
    float *turns;   /* window / 2 complex roots of unity */
    float *scratch; /* per worker: window x 2 x UB_LANES */
} transforming;

/* Frames at a lane's end run on into the next lane, as time does. */
static void transform_frame(void *context, size_t index, size_t worker) {
    const transforming *work = context;
    const size_t window = work->tiling.window;
    const size_t steps = work->signal->timeline.steps;
    const size_t frame = index % work->tiling.frames;
    const size_t first = frame * steps / work->tiling.frames;
    const float *row = ub_signal_row(work->signal, index / work->tiling.frames);
    float *values = work->scratch + worker * 2 * window * UB_LANES;
    for (size_t t = 0; t < window; t++) {
        const size_t shift = first + t >= steps;
        const float *from = row + (first + t - shift * steps) * UB_LANES + shift;
        float *to = values + t * UB_LANES;
        for (size_t lane = 0; lane < UB_LANES - 1; lane++) {
            to[lane] = work->taper[t] * from[lane];
        }
        to[UB_LANES - 1] = work->taper[t] * from[shift ? -1 : UB_LANES - 1];
    }
    ub_contrast_kernels_for(ub_best_isa())
        ->spectrum(window, work->turns, values,
                   ub_signal_row(work->coefficients, index / work->tiling.frames) +
                       frame * window * UB_LANES);
}

unbraid_status ub_tiles_begin(ub_job *job, ub_arena *arena, const ub_signal *signal,
                              ub_tiling tiling, const double *unmixing, ub_tiles *tiles) {
    const size_t n = signal->rows;
    const size_t window = tiling.window;

    const size_t block = ub_min(window, UB_BLOCK_STEPS / 2);
    const size_t steps = tiling.frames * window;
    *tiles = (ub_tiles){.coefficients = {.rows = n, .stride = (steps | 1U) * UB_LANES}};
    tiles->least = UB_NEW(arena, n, float);
    tiles->coefficients.values = UB_NEW(arena, n * tiles->coefficients.stride, float);
    tiles->coefficients.timeline = (ub_timeline){.samples = steps * UB_LANES,
                                                 .steps = steps,
                                                 .blocks = steps / block,
                                                 .age = UB_NEW(arena, steps * UB_LANES, float)};
    tiles->sweep = ub_sweep_create(arena, job->pool, &tiles->coefficients, 0, 1 + n, true);
    tiles->unmixing = ub_unmixing_create(arena, n, (double)(steps * UB_LANES), unmixing);
    tiles->pairs = ub_pairs_create(arena, n, 0);
    tiles->pairs.least_overlap = 0;
    transforming work = {signal,
                         &tiles->coefficients,
                         tiling,
                         UB_NEW(arena, window, float),
                         UB_NEW(arena, window, float),
                         UB_NEW(arena, ub_pool_size(job->pool) * 2 * window * UB_LANES, float)};
    if (arena->failed) {
        return UB_NO_MEMORY(job->error);
    }
    for (size_t i = 0; i < n; i++) {
        tiles->least[i] = tiling.least;
    }
    /* A sine window, scaled so that white noise keeps its variance. */
    for (size_t t = 0; t < window; t++) {
        const double angle = M_PI / (double)window;
        work.taper[t] = (float)(2 * sin(angle * ((double)t + 0.5)) / sqrt((double)window));
        work.turns[t] =
            (float)(t % 2 == 0 ? cos(angle * (double)t) : -sin(angle * (double)(t - 1)));
    }
    ub_parallel(job->pool, n * tiling.frames, transform_frame, &work);
    return UNBRAID_OK;
}

static void score_block(void *context, const ub_swept_block *rows) {
    const ub_tiles *tiles = context;
    const ub_contrast_kernels *kernels = ub_contrast_kernels_for(ub_best_isa());
    for (size_t i = 0; i < tiles->coefficients.rows; i++) {
        const size_t first = i * rows->stride;
        rows->sums[0] +=
            kernels->tiles(rows->sources + first, rows->block.steps, tiles->least[i],
                           rows->scores + first, rows->slopes + first, rows->sums + 1 + i);
    }
}

double ub_tiles_try(ub_tiles *tiles, const double *step, unsigned wanted) {
    const double volume = ub_unmixing_try(&tiles->unmixing, step);
    ub_sweep_run(&tiles->sweep, tiles->unmixing.trial,
                 UB_SWEEP_GRADIENT | UB_SWEEP_CURVATURE | wanted, score_block, tiles);
    return volume + tiles->sweep.sums[0];
}

void ub_tiles_accept(const ub_tiles *tiles) {
    ub_unmixing_accept(&tiles->unmixing);
    for (size_t i = 0; i < tiles->unmixing.n; i++) {
        tiles->pairs.score_lags[i] = tiles->pairs.mean_slope[i] =
            tiles->sweep.sums[1 + i] / tiles->unmixing.samples;
    }
    ub_pairs_measure(&tiles->pairs, &tiles->sweep, &tiles->unmixing);
    /* The window makes neighbouring frequencies share this much, which is part of the frames'
     * overlap. */
    const double shared = 1.5;
    for (size_t i = 0; i < tiles->unmixing.n; i++) {
        tiles->pairs.excess[i] = fmax((1 + tiles->pairs.excess[i]) / shared - 1, 0);
    }
}

double ub_tiles_diversity(const ub_tiles *tiles, size_t i, size_t j) {
    const size_t n = tiles->unmixing.n;
    return sqrt(tiles->unmixing.curvature[i * n + j] * tiles->unmixing.curvature[j * n + i]);
}
