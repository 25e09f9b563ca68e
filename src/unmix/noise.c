#include "unmix/noise.h"

#include <float.h>
#include <math.h>

#include "base/linalg.h"
#include "scores/unmixing.h"

/* One pair's equations with E eliminated: information x N = score, as sums over the samples. */
typedef struct ub_pair_system {
    double step[2];        /* E_ij and E_ji if there were no noise */
    double sensitivity[2]; /* what each loses per unit of N */
    double score, information;
    double assured; /* the information without its floor */
    double scale;   /* about the largest N that the two sources leave room for */
    double guess;   /* N under equal noise, to a common factor */
    /* Kept from step to step: the last undamped step, and the share of it that was taken. */
    double last[2], damping;
} pair_system;

/* Beside a white Gaussian source nothing tells noise from leakage, and the information on N falls
 * to rounding. It counts as at least this share of what it would be with E known. */
static const double LEAST_INFORMATION = 0.05;

/* Two sources' slopes may avoid each other in time, but their noisy sums count as overlapping by at
 * least this. */
static const double LEAST_OVERLAP = 0.1;

/* The share of a pair's step that is taken at first, and at least; and by how much it may grow at a
 * time. */
static const double FIRST_DAMPING = 0.6;
static const double LEAST_DAMPING = 0.05;
static const double DAMPING_GROWTH = 1 / 0.7;

ub_noise ub_noise_create(ub_arena *arena, const ub_pairs *pairs, const double *unmixing,
                         ub_sensors sensors) {
    const size_t n = pairs->n;
    return (ub_noise){.pairs = pairs,
                      .unmixing = unmixing,
                      .sensors = sensors,
                      .systems = UB_NEW(arena, n * (n - 1) / 2, pair_system),
                      .weights = UB_NEW(arena, n * sensors.channels, double),
                      .guess = UB_NEW(arena, n * n, double),
                      .doubt = UB_NEW(arena, n * n, double),
                      .ceilings = UB_NEW(arena, n + sensors.channels, double)};
}

/* Noise of variance N in a source caps the slope of its score at 1 / N. So the cleanest sources
 * limit each sensor's noise, and that limits the noise in all the others. */
static void find_ceilings(const ub_noise *noise) {
    const size_t n = noise->pairs->n;
    const size_t channels = noise->sensors.channels;
    const double *slopes = noise->pairs->score_lags;
    double *sharpest = noise->ceilings + n;
    for (size_t c = 0; c < channels; c++) {
        sharpest[c] = DBL_MIN;
        for (size_t i = 0; i < n; i++) {
            sharpest[c] = fmax(sharpest[c], slopes[i * noise->pairs->lags] *
                                                pow(noise->weights[i * channels + c], 2));
        }
    }
    for (size_t i = 0; i < n; i++) {
        double ceiling = 0;
        for (size_t c = 0; c < channels; c++) {
            ceiling += pow(noise->weights[i * channels + c], 2) / sharpest[c];
        }
        noise->ceilings[i] = fmin(ceiling, 1 / slopes[i * noise->pairs->lags]);
    }
}

static void eliminate(const ub_noise *noise, const ub_pass_sums *sums, size_t i, size_t j,
                      pair_system *pair) {
    const ub_pairs *pairs = noise->pairs;
    const size_t n = noise->pairs->n;
    const double samples = noise->pairs->samples;
    const double *lags_i = pairs->score_lags + i * pairs->lags;
    const double *lags_j = pairs->score_lags + j * pairs->lags;
    const double c_i = lags_i[0];
    const double c_j = lags_j[0];
    const double slopes = pairs->mean_slope[i] * pairs->mean_slope[j];
    const double together = slopes > 0 ? sums->slope_slope[i * n + j] / samples / slopes : 1;
    const double q = ub_lag_product(pairs->lags, lags_i, lags_j) * fmax(together, LEAST_OVERLAP);
    const double g_ij = sums->score_source[i * n + j] / samples;
    const double g_ji = sums->score_source[j * n + i] / samples;
    double h[2];
    ub_pairs_block(pairs, i, j, h);
    const double determinant = h[0] * h[1] - 1;
    pair->step[0] = (h[1] * g_ij - g_ji) / determinant;
    pair->step[1] = (h[0] * g_ji - g_ij) / determinant;
    pair->sensitivity[0] = (h[1] * c_i - c_j) / determinant;
    pair->sensitivity[1] = (h[0] * c_j - c_i) / determinant;
    pair->scale = sqrt(noise->ceilings[i] * noise->ceilings[j]);
    pair->guess = noise->guess[i * n + j];
    const double imagined = q * (pairs->dither[i * n + j] + pairs->dither[j * n + i]) / 2;
    pair->score = sums->score_score[i * n + j] +
                  samples * (imagined - c_i * pair->step[0] - c_j * pair->step[1]);
    pair->assured = samples * fmax(q - c_i * pair->sensitivity[0] - c_j * pair->sensitivity[1], 0);
    pair->information = fmax(pair->assured, LEAST_INFORMATION * samples * q);
}

static void eliminate_all(const ub_noise *noise, const ub_pass_sums *sums) {
    const size_t n = noise->pairs->n;
    const size_t channels = noise->sensors.channels;
    ub_multiply(UB_NN, n, channels, n, noise->unmixing, noise->sensors.sphere, noise->weights);
    ub_multiply(UB_NT, n, n, channels, noise->weights, noise->weights, noise->guess);
    find_ceilings(noise);
    pair_system *pair = noise->systems;
    for (size_t i = 0; i < n; i++) {
        for (size_t j = 0; j < i; j++) {
            eliminate(noise, sums, i, j, pair++);
        }
    }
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

/* Sensor noise reaches most pairs. One pair that stands out alone more likely has a poor model, or
 * shares a tone, so each counts only so far. */
double ub_noise_test(const ub_noise *noise, const ub_pass_sums *sums) {
    const size_t count = noise->pairs->n * (noise->pairs->n - 1) / 2;
    eliminate_all(noise, sums);
    for (pair_system *pair = noise->systems; pair < noise->systems + count; pair++) {
        const double most = (3.5 + 12 / (double)count) * sqrt(pair->information);
        pair->score = fmin(fmax(pair->score, -most), most);
    }
    return count > 0 ? sqrt(2 * fmax(choose_prior(noise->systems, count).evidence, 0)) : 0;
}

/* The curvature is approximate. What is left of a pair's last step shows how much of it to take. */
static void adapt_damping(const ub_noise *noise, size_t i, size_t j, const double *step,
                          pair_system *pair) {
    double h[2];
    ub_pairs_block(noise->pairs, i, j, h);
    const double pulled[2] = {h[0] * pair->last[0] + pair->last[1],
                              h[1] * pair->last[1] + pair->last[0]};
    const double before = pulled[0] * pair->last[0] + pulled[1] * pair->last[1];
    if (pair->damping == 0) {
        pair->damping = FIRST_DAMPING;
    } else if (before * noise->pairs->samples > 0.1) {
        const double left = (pulled[0] * step[0] + pulled[1] * step[1]) / before;
        pair->damping =
            fmin(fmax(pair->damping / fmax(1 - left, 1 / DAMPING_GROWTH), LEAST_DAMPING), 1);
    }
    pair->last[0] = step[0];
    pair->last[1] = step[1];
}

/* Where N follows its guess, it also follows E. So the share of the curvature that noise makes
 * holds nothing in place. Returns what that adds to the variance of E_ij. `level` is N over its
 * guess. */
static double loosen(const ub_noise *noise, size_t i, size_t j, double level) {
    const ub_pairs *pairs = noise->pairs;
    const size_t n = pairs->n;
    const double c_i = pairs->score_lags[i * pairs->lags];
    const double c_j = pairs->score_lags[j * pairs->lags];
    const double n_i = fmin(level * noise->guess[i * n + i], noise->ceilings[i]);
    const double n_j = fmin(level * noise->guess[j * n + j], noise->ceilings[j]);
    double h[2];
    ub_pairs_block(pairs, i, j, h);
    const double left[2] = {h[0] - c_i * n_j, h[1] - c_j * n_i};
    const double cross = 1 - c_i * n_i;
    const double determinant = left[0] * left[1] - cross * (1 - c_j * n_j);
    if (!(determinant > 0 && left[0] > 0)) {
        return INFINITY;
    }
    const double variance =
        (left[1] * left[1] * h[0] - 2 * left[1] * cross + cross * cross * h[1]) /
        pow(determinant, 2);
    return fmax(variance - h[1] / (h[0] * h[1] - 1), 0) / pairs->samples;
}

double ub_noise_level(const ub_noise *noise) {
    const size_t n = noise->pairs->n;
    double level = choose_prior(noise->systems, n * (n - 1) / 2).level;
    for (size_t i = 0; i < n; i++) {
        level = fmin(level, noise->ceilings[i] / noise->guess[i * n + i]);
    }
    return level;
}

void ub_add_noise_bias(ub_arena *arena, size_t n, const double *unmixing, ub_sensors sensors,
                       double level, double *leakage) {
    double *weights = UB_NEW(arena, n * sensors.channels, double);
    double *covariance = UB_NEW(arena, n * n, double);
    if (arena->failed) {
        return;
    }
    ub_multiply(UB_NN, n, sensors.channels, n, unmixing, sensors.sphere, weights);
    ub_multiply(UB_NT, n, n, sensors.channels, weights, weights, covariance);
    for (size_t i = 0; i < n; i++) {
        const double signal =
            ub_dot(n, unmixing + i * n, unmixing + i * n) - level * covariance[i * n + i];
        for (size_t j = 0; j < n; j++) {
            const double bias =
                signal > 0 ? pow(level * covariance[i * n + j] / signal, 2) : INFINITY;
            leakage[i * n + j] += j != i ? bias : 0;
        }
    }
}

void ub_doubt_hidden_noise(const ub_noise *noise) {
    const size_t n = noise->pairs->n;
    double along = 0;
    double norm = DBL_MIN;
    for (const pair_system *pair = noise->systems; pair < noise->systems + n * (n - 1) / 2;
         pair++) {
        along += pair->guess * pair->score;
        norm += pair->guess * pair->guess * pair->information;
    }
    const double level = fmax(along / norm, 0) + 2 / sqrt(norm);
    for (size_t i = 0; i < n; i++) {
        for (size_t j = 0; j < n; j++) {
            noise->doubt[i * n + j] = i != j ? loosen(noise, i, j, level) : 0;
        }
    }
}

double ub_noise_step(const ub_noise *noise, const ub_pass_sums *sums, double *step) {
    const size_t n = noise->pairs->n;
    eliminate_all(noise, sums);
    const noise_prior prior = choose_prior(noise->systems, n * (n - 1) / 2);
    pair_system *pair = noise->systems;
    for (size_t i = 0; i < n; i++) {
        step[i * n + i] = 0;
        for (size_t j = 0; j < i; j++, pair++) {
            const double firmness = pow(prior.spread * pair->scale, -2);
            const double precision = pair->information + firmness;
            const double estimate =
                (pair->score + firmness * prior.level * pair->guess) / precision;
            const double covariance = fmin(fmax(estimate, -pair->scale), pair->scale);
            const double variance =
                1 / (pair->assured + firmness) +
                pow(pair->guess * firmness / precision, 2) * prior.level_variance;
            const size_t places[2] = {i * n + j, j * n + i};
            double own[2];
            for (size_t side = 0; side < 2; side++) {
                own[side] = step[places[side]] =
                    pair->sensitivity[side] * covariance - pair->step[side];
                noise->doubt[places[side]] =
                    pow(pair->sensitivity[side], 2) * variance +
                    loosen(noise, side ? j : i, side ? i : j, prior.level * firmness / precision);
            }
            adapt_damping(noise, i, j, own, pair);
        }
    }
    const double distance = ub_pairs_movement(noise->pairs, step);
    pair = noise->systems;
    for (size_t i = 0; i < n; i++) {
        for (size_t j = 0; j < i; j++, pair++) {
            step[i * n + j] *= pair->damping;
            step[j * n + i] *= pair->damping;
        }
    }
    ub_scale(n * n, ub_step_reach(n, noise->pairs->variance, step), step);
    return distance;
}
