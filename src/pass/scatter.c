#include "pass/scatter.h"

#include <math.h>
#include <string.h>

#include "base/linalg.h"

/* In stretches: some 16,000 samples. Longer memory leaves too few repeats to be measured. */
enum { MOST_LAGS = 64 };

enum { SCORE_SCORE, SOURCE_SOURCE, SCORE_SOURCE, PRODUCTS };

ub_scatter ub_scatter_create(ub_arena *arena, const ub_timeline *timeline, size_t n) {
    const size_t stretches = timeline->blocks * UB_LANES;
    const size_t lags = ub_min(stretches / 2, MOST_LAGS);
    return (ub_scatter){.timeline = timeline,
                        .n = n,
                        .stretches = stretches,
                        .lags = lags,
                        .totals = UB_NEW(arena, n * 2 * (MOST_LAGS + stretches), float),
                        .covariances = UB_NEW(arena, n * PRODUCTS * (lags + 1), double)};
}

/* Each row of totals follows as many zeros as there are lags. */
static float *totals_of(const ub_scatter *scatter, size_t source, bool of_scores) {
    return scatter->totals + (2 * source + of_scores) * (MOST_LAGS + scatter->stretches) +
           MOST_LAGS;
}

static void total_lanes(const float *row, size_t width, float *totals, size_t stride) {
    float lanes[UB_LANES] = {0};
    for (size_t t = 0; t < width; t += UB_LANES) {
        for (size_t lane = 0; lane < UB_LANES; lane++) {
            lanes[lane] += row[t + lane];
        }
    }
    for (size_t lane = 0; lane < UB_LANES; lane++) {
        totals[lane * stride] = lanes[lane];
    }
}

void ub_scatter_add_block(const ub_scatter *scatter, const ub_pass_block *rows,
                          const ub_pass_sums *sums) {
    const size_t history = rows->block.warmup * UB_LANES;
    const size_t width = rows->block.steps * UB_LANES;
    const ub_rows scores = {rows->scores - history, (ptrdiff_t)rows->stride, scatter->n};
    const ub_rows sources = {rows->sources.first - history, rows->sources.stride, scatter->n};
    ub_row_kernels_for(ub_best_isa())
        ->square_lanes(scores, sources, history + width,
                       (ub_lane_sums){sums->score_source, sums->scatter, sums->co_scatter});
    for (size_t i = 0; i < scatter->n; i++) {
        const size_t blocks = scatter->timeline->blocks;
        total_lanes(ub_row(scores, i), history + width, totals_of(scatter, i, true) + rows->index,
                    blocks);
        total_lanes(ub_row(rows->sources, i), width, totals_of(scatter, i, false) + rows->index,
                    blocks);
    }
}

static double *covariances_of(const ub_scatter *scatter, size_t source, size_t kind) {
    return scatter->covariances + (source * PRODUCTS + kind) * (scatter->lags + 1);
}

static void add_lags(const ub_scatter *scatter, const float *later, const float *earlier,
                     double *sums) {
    ub_row_kernels_for(ub_best_isa())
        ->cross(ub_one_row(later), (ub_rows){earlier, -1, scatter->lags + 1}, scatter->stretches,
                sums, 0);
}

static void correlate_totals(void *context, size_t source, size_t worker) {
    (void)worker;
    const ub_scatter *scatter = context;
    const float *scores = totals_of(scatter, source, true);
    const float *sources = totals_of(scatter, source, false);
    double *both = covariances_of(scatter, source, SCORE_SOURCE);
    memset(covariances_of(scatter, source, 0), 0, PRODUCTS * (scatter->lags + 1) * sizeof(double));
    add_lags(scatter, scores, scores, covariances_of(scatter, source, SCORE_SCORE));
    add_lags(scatter, sources, sources, covariances_of(scatter, source, SOURCE_SOURCE));
    add_lags(scatter, scores, sources, both);
    add_lags(scatter, sources, scores, both);
    ub_scale(scatter->lags + 1, 0.5, both);
}

/* What the stretches' means add, over positive and negative lags. */
static double slow_part(const ub_scatter *scatter, size_t i, size_t kind_i, size_t j,
                        size_t kind_j) {
    const double samples = (double)scatter->timeline->samples;
    return 2 * (double)scatter->stretches / (samples * samples) *
           ub_dot(scatter->lags, covariances_of(scatter, i, kind_i) + 1,
                  covariances_of(scatter, j, kind_j) + 1);
}

double ub_scatter_slow_covariance(const ub_scatter *scatter, size_t i, size_t j) {
    const double squared_samples = pow((double)scatter->timeline->samples, 2);
    const double within = (double)scatter->stretches / squared_samples *
                          *covariances_of(scatter, i, SOURCE_SOURCE) *
                          *covariances_of(scatter, j, SOURCE_SOURCE);
    return (within + fmax(slow_part(scatter, i, SOURCE_SOURCE, j, SOURCE_SOURCE), 0)) /
           squared_samples;
}

void ub_scatter_conclude(const ub_scatter *scatter, ub_pool *pool, const ub_pass_sums *sums) {
    const size_t n = scatter->n;
    const double stretches = (double)scatter->stretches;
    const double *gradient = sums->score_source;
    ub_parallel(pool, n, correlate_totals, (void *)scatter);
    for (size_t i = 0; i < n; i++) {
        for (size_t j = 0; j < i; j++) {
            const size_t ij = i * n + j;
            const size_t ji = j * n + i;
            const double forward = slow_part(scatter, i, SCORE_SCORE, j, SOURCE_SOURCE);
            const double backward = slow_part(scatter, j, SCORE_SCORE, i, SOURCE_SOURCE);
            /* Chance can leave these estimates short of a covariance matrix. */
            const double bound = sqrt(fmax(forward, 0) * fmax(backward, 0));
            const double shared = slow_part(scatter, i, SCORE_SOURCE, j, SCORE_SOURCE);
            sums->scatter[ij] += fmax(forward, 0) - gradient[ij] * gradient[ij] / stretches;
            sums->scatter[ji] += fmax(backward, 0) - gradient[ji] * gradient[ji] / stretches;
            sums->co_scatter[ij] +=
                fmin(fmax(shared, -bound), bound) - gradient[ij] * gradient[ji] / stretches;
            sums->co_scatter[ji] = sums->co_scatter[ij];
        }
    }
}
