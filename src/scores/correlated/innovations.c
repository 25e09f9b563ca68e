#include "scores/correlated/innovations.h"

#include <math.h>
#include <string.h>

#include "base/linalg.h"
#include "chain/priors.h"

ub_innovations ub_innovations_create(ub_arena *arena, const ub_group *group, size_t lags) {
    const size_t n = group->count;
    const size_t entries = group->chain.states * n * n;
    ub_innovations made = {.n = n,
                           .states = group->chain.states,
                           .lags = lags,
                           .orders = UB_NEW(arena, n, size_t),
                           .taps = UB_NEW(arena, n * lags, double),
                           .covariances = UB_NEW(arena, entries, double),
                           .factors = UB_NEW(arena, entries, double),
                           .whiteners = UB_NEW(arena, entries, double),
                           .precisions = UB_NEW(arena, entries, double),
                           .source_covariance = UB_NEW(arena, n * n, double),
                           .variance = UB_NEW(arena, n, double),
                           .scratch = UB_NEW(arena, n * n, double)};
    for (size_t i = 0; i < n && !arena->failed; i++) {
        made.variance[i] = 1;
    }
    return made;
}

static double deviations(const ub_group *group, size_t entry) {
    const size_t n = group->count;
    const size_t state = entry / (n * n);
    return sqrt(group->source[entry / n % n].variances[state] *
                group->source[entry % n].variances[state]);
}

void ub_innovations_read(ub_innovations *innovations, const ub_group *group) {
    const size_t n = innovations->n;
    innovations->source = group->source;
    for (size_t i = 0; i < n; i++) {
        double *taps = innovations->taps + i * innovations->lags;
        memset(taps, 0, innovations->lags * sizeof *taps);
        taps[0] = 1;
        innovations->orders[i] = group->source[i].order;
        ub_add_scaled(group->source[i].order, -1, group->source[i].filters, taps + 1);
    }
    for (size_t entry = 0; entry < innovations->states * n * n; entry++) {
        innovations->covariances[entry] = group->correlations[entry] * deviations(group, entry);
    }
}

void ub_innovations_write(const ub_innovations *innovations, const ub_group *group) {
    const size_t n = innovations->n;
    for (size_t k = 0; k < innovations->states; k++) {
        for (size_t i = 0; i < n; i++) {
            const ub_source *source = &group->source[i];
            source->variances[k] = innovations->covariances[(k * n + i) * n + i];
            for (size_t l = 0; l < source->order; l++) {
                source->filters[k * source->order + l] =
                    -innovations->taps[i * innovations->lags + l + 1];
            }
        }
    }
    for (size_t entry = 0; entry < innovations->states * n * n; entry++) {
        group->correlations[entry] = innovations->covariances[entry] / deviations(group, entry);
    }
}

bool ub_innovations_factor(ub_innovations *innovations) {
    const size_t n = innovations->n;
    for (size_t k = 0; k < innovations->states; k++) {
        double *factor = innovations->factors + k * n * n;
        double *precision = innovations->precisions + k * n * n;
        memcpy(factor, innovations->covariances + k * n * n, n * n * sizeof *factor);
        if (!ub_cholesky(n, factor)) {
            return false;
        }
        ub_identity(n, precision);
        ub_cholesky_solve(n, factor, n, precision);
        ub_multiply(UB_TN, n, n, n, factor, precision, innovations->whiteners + k * n * n);
        innovations->log_dets[k] = ub_cholesky_log_det(n, factor);
    }
    return true;
}

void ub_innovations_turn(const ub_innovations *innovations, const double *step) {
    const size_t n = innovations->n;
    double *half = innovations->scratch;
    for (size_t k = 0; k < innovations->states; k++) {
        double *covariance = innovations->covariances + k * n * n;
        memcpy(half, covariance, n * n * sizeof *half);
        ub_dgemm(UB_NN, n, n, n, 1, step, n, covariance, n, 1, half, n);
        memcpy(covariance, half, n * n * sizeof *half);
        ub_dgemm(UB_NT, n, n, n, 1, half, n, step, n, 1, covariance, n);
        ub_mirror_lower(n, covariance);
    }
}

/* The prior is the determinant of the sources' correlation matrix, to the power of half its
 * samples.
 */
double ub_innovations_unmix(const ub_innovations *innovations, const double *unmixing,
                            const double *metric) {
    const size_t n = innovations->n;
    double *scratch = innovations->scratch;
    ub_multiply(UB_NN, n, n, n, unmixing, metric, scratch);
    ub_multiply(UB_NT, n, n, n, scratch, unmixing, innovations->source_covariance);
    memcpy(scratch, innovations->source_covariance, n * n * sizeof *scratch);
    double log_det = ub_cholesky(n, scratch) ? ub_cholesky_log_det(n, scratch) : NAN;
    for (size_t i = 0; i < n; i++) {
        innovations->variance[i] = innovations->source_covariance[i * n + i];
        log_det -= log(innovations->variance[i]);
    }
    return UB_CORRELATION_PRIOR / 2 * log_det;
}

void ub_add_correlation_prior(const ub_innovations *innovations, double scale, double *gradient) {
    const size_t n = innovations->n;
    for (size_t i = 0; i < n; i++) {
        ub_add_scaled(n, -scale * UB_CORRELATION_PRIOR / innovations->variance[i],
                      innovations->source_covariance + i * n, gradient + i * n);
        gradient[i * n + i] += scale * UB_CORRELATION_PRIOR;
    }
}

double ub_innovation_dither(const ub_innovations *innovations, size_t i) {
    const double *taps = innovations->taps + i * innovations->lags;
    return innovations->source[i].dither * ub_dot(innovations->lags, taps, taps);
}

void ub_pad_scatter(const ub_innovations *innovations, const double *occupancy, double *scatter) {
    const size_t n = innovations->n;
    for (size_t i = 0; i < n; i++) {
        const double prior = UB_VARIANCE_PRIOR_SAMPLES * UB_VARIANCE_PRIOR_SHARE *
                             innovations->source[i].typical_variance;
        for (size_t k = 0; k < innovations->states; k++) {
            scatter[(k * n + i) * n + i] +=
                occupancy[k] * ub_innovation_dither(innovations, i) + prior;
        }
    }
}
