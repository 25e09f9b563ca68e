#include "unmix/leakage.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "chain/regression.h"

/* What scales source i's score to a product of 1 with it, as the pairs' blocks assume. A model that
 * has not quite converged is off by some percent, which would pass for a difference from a
 * Gaussian. */
static double score_scale(const ub_pairs *pairs, const ub_pass_sums *sums, ub_error_terms terms,
                          size_t i) {
    const double scale = pairs->samples / fmax(sums->score_source[i * (pairs->n + 1)], 1e-30);
    return terms.likelihood ? fmin(scale, 1) : scale;
}

/* The variance of E_ij, per unit of the sources' variances. */
static double entry_variance(const ub_pairs *pairs, const ub_pass_sums *sums, ub_error_terms terms,
                             size_t i, size_t j) {
    const size_t n = pairs->n;
    const double *h = pairs->assured;
    const double scale_i = score_scale(pairs, sums, terms, i);
    const double scale_j = score_scale(pairs, sums, terms, j);
    const double h_ij = h[i * n + j] * scale_i;
    double contrast = h_ij * h[j * n + i] * scale_j;
    if (pairs->gaussian[i] && pairs->gaussian[j]) {
        /* Such a source has h_ii = 1, so the two share out the error of the estimated spectra. What
         * is left is the square of a distance between the spectra, to which chance adds. */
        contrast /= h[i * n + i] * scale_i * h[j * n + j] * scale_j;
        const double chance = ub_chance_difference(pairs->lags + 1) / pairs->samples;
        contrast -= 2 * sqrt(chance * fmax(contrast - 1, 0));
    }
    if (!(contrast > 1)) {
        return INFINITY;
    }
    const double h_ji = contrast / h_ij;
    const double information = (contrast - 1) * pairs->samples;
    const double scatter = pow(h_ji * scale_i, 2) * sums->scatter[i * n + j] -
                           2 * h_ji * scale_i * scale_j * sums->co_scatter[i * n + j] +
                           scale_j * scale_j * sums->scatter[j * n + i];
    const double measured =
        scatter / (information * information) * (terms.scatter_share > 0 ? terms.scatter_share : 1);
    /* A source that shows in few stretches has too little scatter, since the fit has taken it up.
     */
    const double modelled = terms.likelihood ? h_ji / information : 0;
    const double excess = terms.likelihood ? fmax(measured / modelled, 1) : 1;
    return fmax(measured, modelled) + (terms.doubt != NULL ? excess * terms.doubt[i * n + j] : 0);
}

void ub_measure_leakage(const ub_pairs *pairs, const ub_pass_sums *sums, ub_error_terms terms,
                        double *leakage) {
    const size_t n = pairs->n;
    for (size_t i = 0; i < n; i++) {
        for (size_t j = 0; j < n; j++) {
            leakage[i * n + j] = i == j ? 0
                                        : entry_variance(pairs, sums, terms, i, j) *
                                              pairs->variance[j] / pairs->variance[i];
        }
    }
}

double ub_interference(size_t n, const double *leakage, size_t i) {
    double sum = FLT_EPSILON * FLT_EPSILON;
    for (size_t j = 0; j < n; j++) {
        sum += fmin(leakage[i * n + j], UB_RANDOM_LEAKAGE);
    }
    return sum;
}

/* An output of pure noise is turned in m planes until it looks about 1.5 sqrt(m) standard errors
 * from Gaussian. Each angle then seems known to a variance of 1 / (18 m), and their sum is
 * UB_HOPELESS_LEAKAGE. So that much information is chance, in a pair of which neither has more. The
 * planes that count for a pair are those that are known no better than its own. */
void ub_discount_chance(size_t n, double shapes, double *leakage, double *scratch) {
    for (size_t i = 0; i < n; i++) {
        double *sums = scratch + i * n;
        const double *row = leakage + i * n;
        memset(sums, 0, n * sizeof *sums);
        for (size_t k = 0; k < n; k++) {
            const double other = row[k];
            for (size_t j = 0; j < n; j++) {
                sums[j] += row[j] < other ? row[j] : other;
            }
        }
    }
    for (size_t i = 0; i < n * n; i++) {
        const double chance =
            shapes * fmin(scratch[i], scratch[i % n * n + i / n]) / UB_HOPELESS_LEAKAGE;
        leakage[i] = chance < 1 ? leakage[i] / (1 - chance) : INFINITY;
    }
}

static void join(size_t n, size_t *groups, size_t a, size_t b) {
    const size_t kept = ub_min(groups[a], groups[b]);
    const size_t dropped = ub_max(groups[a], groups[b]);
    for (size_t i = 0; kept != dropped && i < n; i++) {
        groups[i] = groups[i] == dropped ? kept : groups[i];
    }
}

void ub_find_groups(size_t n, const double *leakage, size_t *groups) {
    for (size_t i = 0; i < n; i++) {
        groups[i] = i;
    }
    for (size_t entry = 0; entry < n * n; entry++) {
        if (leakage[entry] > UB_HOPELESS_LEAKAGE) {
            join(n, groups, entry / n, entry % n);
        }
    }
}

size_t ub_record_leakage(const double *leakage, unbraid_model *model) {
    const size_t n = model->sources;
    double *sir = model->fit.predicted_sir = UB_NEW(ub_model_arena(model), n, double);
    size_t *groups = model->fit.groups = UB_NEW(ub_model_arena(model), n, size_t);
    if (sir == NULL || groups == NULL) {
        return 0;
    }
    for (size_t i = 0; i < n; i++) {
        /* Of many sources mixed at random, the nearest is a logarithm nearer than the average. */
        const double interference = ub_interference(n, leakage, i);
        sir[i] = -10 * log10(interference / (1 + log(fmax(interference, 1))));
    }
    ub_find_groups(n, leakage, groups);
    size_t mixed = 0;
    for (size_t i = 0; i < n; i++) {
        size_t companions = 0;
        for (size_t j = 0; j < n; j++) {
            companions += j != i && groups[j] == groups[i];
        }
        mixed += companions > 0;
    }
    return mixed;
}
