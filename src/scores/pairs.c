#include "scores/pairs.h"

#include <math.h>

#include "chain/priors.h"

ub_pairs ub_pairs_create(ub_arena *arena, size_t n, size_t warmup, double samples) {
    return (ub_pairs){.n = n,
                      .lags = warmup + 1,
                      .samples = samples,
                      .overlap_error = 0.01,
                      .score_lags = UB_NEW(arena, n * (warmup + 1), double),
                      .source_lags = UB_NEW(arena, n * (warmup + 1), double),
                      .mean_slope = UB_NEW(arena, n, double),
                      .gaussian = UB_NEW(arena, n, bool),
                      .dither = UB_NEW(arena, n * n, double),
                      .variance = UB_NEW(arena, n, double),
                      .assured = UB_NEW(arena, n * n, double),
                      .curvature = UB_NEW(arena, n * n, double)};
}

double ub_lag_product(size_t lags, const double *a, const double *b) {
    double sum = a[0] * b[0];
    for (size_t lag = 1; lag < lags; lag++) {
        sum += 2 * a[lag] * b[lag];
    }
    return sum;
}

/* The power of source j, at unit variance, after source i's filters and over its variances. */
static double filtered_power(const ub_pairs *pairs, size_t i, size_t j) {
    const double *score = pairs->score_lags + i * pairs->lags;
    const double *source = pairs->source_lags + j * pairs->lags;
    return pairs->lags > 1 && source[0] > 0
               ? fmax(ub_lag_product(pairs->lags, score, source) / source[0], UB_DITHER * score[0])
               : score[0];
}

/* h_ij is the product of what the spectra give, and of how j's power overlaps with i's precision in
 * time. Sources that fall quiet together have next to no overlap, and are left with their spectra.
 */
void ub_pairs_measure(const ub_pairs *pairs, const ub_pass_sums *sums) {
    const size_t n = pairs->n;
    for (size_t j = 0; j < n; j++) {
        pairs->variance[j] = fmax(sums->power[j] / pairs->samples, 1e-30);
    }
    for (size_t i = 0; i < n; i++) {
        const double own = filtered_power(pairs, i, i);
        for (size_t j = 0; j < n; j++) {
            const size_t ij = i * n + j;
            const double power = filtered_power(pairs, i, j) * pairs->variance[j];
            const double expected = pairs->mean_slope[i] * sums->weighed[j];
            const double overlap = expected > 0 ? sums->slope_power[ij] / expected : 1;
            /* Its error matters only where little else is left. */
            const double doubt = overlap < 10 * pairs->overlap_error ? pairs->overlap_error : 0;
            pairs->curvature[ij] = power * fmax(overlap, pairs->overlap_error);
            pairs->assured[ij] =
                fmin(pairs->curvature[ij],
                     fmax(power * (overlap - doubt), power / (own * pairs->variance[i])));
        }
    }
}

void ub_pairs_block(const ub_pairs *pairs, size_t i, size_t j, double h[2]) {
    /* Two Gaussian sources of one spectrum have h_ij h_ji = 1, give or take the error of h: two
     * standard errors of a variance, and half a percent for what the approximation leaves out. */
    const double least = 1.005 + 2 / sqrt(pairs->samples);
    h[0] = fmax(pairs->curvature[i * pairs->n + j], 1e-6);
    h[1] = fmax(pairs->curvature[j * pairs->n + i], 1e-6);
    if (h[0] * h[1] < least * least) {
        const double shift = hypot((h[0] - h[1]) / 2, least) - (h[0] + h[1]) / 2;
        h[0] += shift;
        h[1] += shift;
    }
}

void ub_pairs_precondition(const ub_pairs *pairs, double *vector) {
    const size_t n = pairs->n;
    for (size_t i = 0; i < n; i++) {
        const double own = 1 + fmax(pairs->curvature[i * n + i], 1);
        vector[i * n + i] = pairs->scales ? vector[i * n + i] / (own * pairs->samples) : 0;
        for (size_t j = 0; j < i; j++) {
            double h[2];
            ub_pairs_block(pairs, i, j, h);
            const double scale = 1 / ((h[0] * h[1] - 1) * pairs->samples);
            const double forward = vector[i * n + j];
            const double backward = vector[j * n + i];
            vector[i * n + j] = (h[1] * forward - backward) * scale;
            vector[j * n + i] = (h[0] * backward - forward) * scale;
        }
    }
}

double ub_pairs_movement(const ub_pairs *pairs, const double *step) {
    const size_t n = pairs->n;
    double largest = 0;
    for (size_t i = 0; i < n; i++) {
        double squares = 0;
        for (size_t j = 0; j < n; j++) {
            double h[2];
            ub_pairs_block(pairs, i, j, h);
            const double a = step[i * n + j];
            const double b = step[j * n + i];
            squares += h[0] * a * a + 2 * a * b + h[1] * b * b;
        }
        /* Written so that NaN stays. */
        largest = squares <= largest ? largest : squares;
    }
    return sqrt(largest * pairs->samples / (2 * (double)ub_max(n - 1, 1)));
}
