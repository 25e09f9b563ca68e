#include "solve/noise.h"

#include <math.h>

#include "base/linalg.h"
#include "solve/traits.h"

/* One pair's equations with E eliminated: information x N = score, as sums over the samples. */
typedef struct {
    double step[2];        /* E_ij and E_ji if there were no noise */
    double sensitivity[2]; /* what each loses per unit of N */
    double score, information;
    double scale; /* about the largest N that the two sources leave room for */
    double guess; /* N under equal noise, to a common factor */
} pair_system;

ub_noise ub_noise_create(ub_arena *arena, const ub_pairs *pairs, const ub_sweep *sweep,
                         const ub_unmixing *unmixing, const double *equal_noise) {
    const size_t n = unmixing->n;
    const size_t doubles = n * (n - 1) / 2 * sizeof(pair_system) / sizeof(double) + 2 * n * n;
    return (ub_noise){pairs, sweep, unmixing, equal_noise, UB_NEW(arena, doubles, double)};
}

static pair_system eliminate(const ub_noise *noise, size_t i, size_t j) {
    const ub_pairs *pairs = noise->pairs;
    const size_t n = noise->unmixing->n;
    const double samples = noise->unmixing->samples;
    const double *lags_i = pairs->score_lags + i * pairs->lags;
    const double *lags_j = pairs->score_lags + j * pairs->lags;
    const double c_i = lags_i[0];
    const double c_j = lags_j[0];
    const double slopes = pairs->mean_slope[i] * pairs->mean_slope[j];
    const double together =
        slopes > 0 ? noise->sweep->slope_slope[i * n + j] / samples / slopes : 1;
    const double q = ub_lag_product(pairs->lags, lags_i, lags_j) * fmax(together, 0.1);
    const double g_ij = noise->sweep->score_source[i * n + j] / samples;
    const double g_ji = noise->sweep->score_source[j * n + i] / samples;
    double h_ij = 0;
    double h_ji = 0;
    ub_unmixing_pair(noise->unmixing, i, j, &h_ij, &h_ji);
    const double determinant = h_ij * h_ji - 1;
    pair_system pair = {
        .step = {(h_ji * g_ij - g_ji) / determinant, (h_ij * g_ji - g_ij) / determinant},
        .sensitivity = {(h_ji * c_i - c_j) / determinant, (h_ij * c_j - c_i) / determinant},
        .scale = 1 / sqrt(c_i * c_j)};
    pair.score =
        noise->sweep->score_score[i * n + j] - samples * (c_i * pair.step[0] + c_j * pair.step[1]);
    /* Beside a white Gaussian source nothing tells noise from leakage, and this falls to rounding.
     */
    pair.information =
        samples * fmax(q - c_i * pair.sensitivity[0] - c_j * pair.sensitivity[1], 0.05 * q);
    return pair;
}

static pair_system *eliminate_all(const ub_noise *noise) {
    const size_t n = noise->unmixing->n;
    double *guess = noise->scratch;
    pair_system *systems = (pair_system *)(noise->scratch + 2 * n * n);
    if (noise->equal_noise != NULL) {
        ub_multiply(UB_NN, n, n, n, noise->unmixing->matrix, noise->equal_noise, guess + n * n);
        ub_multiply(UB_NT, n, n, n, guess + n * n, noise->unmixing->matrix, guess);
    }
    pair_system *pair = systems;
    for (size_t i = 0; i < n; i++) {
        for (size_t j = 0; j < i; j++, pair++) {
            *pair = eliminate(noise, i, j);
            pair->guess = guess[i * n + j];
        }
    }
    return systems;
}

/* The prior N_ij ~ Normal(level x guess, (spread x scale)^2). */
typedef struct {
    double level, level_variance, spread;
    double evidence; /* its marginal log-likelihood over that of no noise */
} noise_prior;

static noise_prior weigh_spread(const pair_system *systems, size_t count, double spread) {
    double along = 0;
    double norm = 0;
    noise_prior prior = {.spread = spread};
    for (const pair_system *pair = systems; pair < systems + count; pair++) {
        const double variance = spread * spread * pair->scale * pair->scale;
        const double widening = 1 + variance * pair->information;
        along += pair->guess * pair->score / widening;
        norm += pair->guess * pair->guess * pair->information / widening;
        prior.evidence += (pair->score * pair->score * variance / widening - log(widening)) / 2;
    }
    if (along > 0 && norm > 0) {
        prior.level = along / norm;
        prior.level_variance = 1 / norm;
        prior.evidence += along * prior.level / 2;
    }
    return prior;
}

/* Empirical Bayes. The spread is averaged over its posterior, so that it varies smoothly with the
 * data and the iteration has a fixed point. */
static noise_prior choose_prior(const pair_system *systems, size_t count) {
    enum { SPREADS = 16 };
    noise_prior priors[SPREADS];
    double best = -INFINITY;
    for (size_t i = 0; i < SPREADS; i++) {
        priors[i] = weigh_spread(systems, count, pow(2, -0.6 * (double)i));
        best = fmax(best, priors[i].evidence);
    }
    double total = 0;
    double spread = 0;
    for (size_t i = 0; i < SPREADS; i++) {
        const double weight = exp(priors[i].evidence - best);
        total += weight;
        spread += weight * priors[i].spread;
    }
    return weigh_spread(systems, count, spread / total);
}

double ub_noise_test(const ub_noise *noise) {
    const size_t count = noise->unmixing->n * (noise->unmixing->n - 1) / 2;
    return count > 0 ? sqrt(2 * fmax(choose_prior(eliminate_all(noise), count).evidence, 0)) : 0;
}

double ub_noise_step(const ub_noise *noise, double *step) {
    const size_t n = noise->unmixing->n;
    const pair_system *pair = eliminate_all(noise);
    const noise_prior prior = choose_prior(pair, n * (n - 1) / 2);
    for (size_t i = 0; i < n; i++) {
        step[i * n + i] = 0;
        for (size_t j = 0; j < i; j++, pair++) {
            const double firmness = pow(prior.spread * pair->scale, -2);
            const double precision = pair->information + firmness;
            const double covariance =
                (pair->score + firmness * prior.level * pair->guess) / precision;
            const double variance =
                1 / precision + pow(pair->guess * firmness / precision, 2) * prior.level_variance;
            const size_t places[2] = {i * n + j, j * n + i};
            for (size_t side = 0; side < 2; side++) {
                step[places[side]] = pair->sensitivity[side] * covariance - pair->step[side];
                noise->pairs->doubt[places[side]] = pow(pair->sensitivity[side], 2) * variance;
            }
        }
    }
    return ub_unmixing_movement(noise->unmixing, step);
}
