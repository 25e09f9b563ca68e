#include "scores/tiles.h"

#include <math.h>

#include "base/lane_fourier.h"
#include "scores/contrasts.h"

typedef struct {
    const ub_signal *signal, *coefficients;
    ub_tiling tiling;
    const ub_lane_fourier_kernels *fourier;
    float *taper, *roots; /* window */
    float *frames;        /* per worker: window x UB_LANES */
} transform;

/* Frames at a lane's end run on into the next lane, as time does. The highest frequency is dropped,
 * which leaves as many coefficients as samples. */
static void transform_frame(void *context, size_t index, size_t worker) {
    const transform *work = context;
    const size_t window = work->tiling.window;
    const size_t steps = ub_signal_held(work->signal);
    const size_t frame = index % work->tiling.frames;
    const size_t first = frame * steps / work->tiling.frames;
    const float *row = ub_signal_row(work->signal, index / work->tiling.frames);
    float *restrict frames = work->frames + worker * window * UB_LANES;
    const size_t within = ub_min(window, steps - first);
    for (size_t t = 0; t < within; t++) {
        for (size_t lane = 0; lane < UB_LANES; lane++) {
            frames[t * UB_LANES + lane] = work->taper[t] * row[(first + t) * UB_LANES + lane];
        }
    }
    for (size_t t = within; t < window; t++) {
        const float *from = row + (t - within) * UB_LANES;
        for (size_t lane = 0; lane < UB_LANES; lane++) {
            frames[t * UB_LANES + lane] = work->taper[t] * from[(lane + 1) % UB_LANES];
        }
    }
    float *to = ub_signal_row(work->coefficients, index / work->tiling.frames);
    work->fourier->transform(window, work->roots, frames, to + frame * window * UB_LANES);
}

static size_t move(ub_score *score, ub_direction step, const double *unmixing, bool renews) {
    (void)step;
    (void)unmixing;
    (void)renews;
    return score->statistics;
}

/* The statistics are the log-likelihood, then each source's sum of slopes. */
static void score_block(void *score, const ub_pass_block *rows) {
    const ub_tiles *tiles = score;
    ub_square_sources(rows);
    for (size_t i = 0; i < tiles->coefficients.rows; i++) {
        rows->statistics[0] +=
            ub_contrast_kernels_for(ub_best_isa())
                ->tiles(ub_row(rows->sources, i), rows->block.steps, tiles->least[i],
                        rows->scores + i * rows->stride,
                        rows->slopes != NULL ? rows->slopes + i * rows->stride : NULL,
                        rows->statistics + 1 + i);
    }
}

// NOLINTNEXTLINE(readability-non-const-parameter): tiles have no coordinates to fill
static double evaluate(ub_score *score, const ub_pass_sums *sums, double *gradient) {
    (void)score;
    (void)gradient;
    return sums->statistics[0];
}

static void accept(ub_score *score, const ub_pass_sums *sums) {
    const ub_pairs *pairs = score->pairs;
    if (sums->power == NULL) {
        return;
    }
    for (size_t i = 0; i < pairs->n; i++) {
        pairs->score_lags[i] = pairs->mean_slope[i] = sums->statistics[1 + i] / pairs->samples;
    }
    ub_pairs_measure(pairs, sums);
}

static void precondition(const ub_score *score, ub_direction vector) {
    ub_pairs_precondition(score->pairs, vector.unmixing);
}

ub_tiles *ub_tiles_create(ub_arena *arena, ub_pool *pool, const ub_signal *signal,
                          ub_tiling tiling) {
    static const ub_score_methods methods = {move,   score_block,  evaluate,
                                             accept, precondition, NULL};
    const size_t n = signal->rows;
    const size_t window = tiling.window;
    const size_t steps = tiling.frames * window;
    ub_tiles *tiles = UB_NEW(arena, 1, ub_tiles);
    if (arena->failed) {
        return NULL;
    }
    tiles->coefficients = (ub_signal){.rows = n, .stride = (steps | 1U) * UB_LANES};
    tiles->coefficients.values = UB_UNSET(arena, n * tiles->coefficients.stride, float);
    tiles->coefficients.timeline =
        (ub_timeline){.samples = steps * UB_LANES,
                      .steps = steps,
                      .blocks = steps / ub_min(window, UB_BLOCK_STEPS / 2),
                      .age = UB_NEW(arena, steps * UB_LANES, float)};
    tiles->least = UB_NEW(arena, n, float);
    tiles->pairs = ub_pairs_create(arena, n, 0, (double)(steps * UB_LANES));
    tiles->pairs.overlap_error = 0;
    tiles->score = (ub_score){.methods = &methods,
                              .sources = n,
                              .statistics = 1 + n,
                              .variance = tiles->pairs.variance,
                              .samples = tiles->pairs.samples,
                              .pairs = &tiles->pairs};
    transform work = {.signal = signal,
                      .coefficients = &tiles->coefficients,
                      .tiling = tiling,
                      .fourier = ub_lane_fourier_kernels_for(ub_best_isa()),
                      .taper = UB_NEW(arena, window, float),
                      .roots = UB_NEW(arena, window, float),
                      .frames = UB_UNSET(arena, ub_pool_size(pool) * window * UB_LANES, float)};
    if (arena->failed) {
        return NULL;
    }
    for (size_t i = 0; i < n; i++) {
        tiles->least[i] = tiling.least;
    }
    /* A sine window, scaled so that white noise keeps its variance. */
    for (size_t t = 0; t < window; t++) {
        work.taper[t] =
            (float)(2 * sin(M_PI * ((double)t + 0.5) / (double)window) / sqrt((double)window));
    }
    work.fourier->plan(window, work.roots);
    ub_parallel(pool, n * tiling.frames, transform_frame, &work);
    return tiles;
}
