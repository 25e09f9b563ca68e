#include "scores/correlated/newton.h"

#include <math.h>
#include <string.h>

#include "base/linalg.h"
#include "base/random.h"
#include "chain/priors.h"
#include "chain/regression.h"

enum { MOST_ITERATIONS = 200 };

ub_newton ub_newton_create(ub_arena *arena, const ub_innovations *at, double samples) {
    const size_t n = at->n;
    const size_t size = n * (2 * n + at->lags);
    return (ub_newton){.at = at,
                       .samples = samples,
                       .unmixes = true,
                       .size = size,
                       .gradient = UB_NEW(arena, size, double),
                       .step = UB_NEW(arena, size, double),
                       .diagonal = UB_NEW(arena, size, double),
                       .factors = UB_NEW(arena, n * at->lags * at->lags, double),
                       .vectors = UB_NEW(arena, 3 * size, double),
                       .features = UB_NEW(arena, 6 * n * n * at->lags, double),
                       .gram = UB_NEW(arena, at->lags * at->lags, double)};
}

/* The width of one stack of features. */
static size_t stack_of(const ub_newton *newton) {
    size_t order = 0;
    for (size_t i = 0; i < newton->at->n; i++) {
        order = ub_max(order, newton->at->orders[i]);
    }
    return newton->at->n * (order + 1);
}

/* E_ij adds source j, through filter i, to innovation i. What went through filter j is innovation j
 * itself, which covariances that move along take up. */
static double leaked_tap(const ub_newton *newton, size_t i, size_t j, size_t lag) {
    const double *taps = newton->at->taps + lag;
    return taps[i * newton->at->lags] - (newton->held.states ? 0 : taps[j * newton->at->lags]);
}

/* The priors' curvature in E_ij, and in the noise's entry. */
static double unmixing_prior(const ub_newton *newton, size_t i, size_t j) {
    return UB_CORRELATION_PRIOR * newton->at->variance[j] / newton->at->variance[i];
}

static double noise_prior(const ub_newton *newton, size_t i, size_t j) {
    return UB_NOISE_PRIOR / (newton->at->variance[i] * newton->at->variance[j]);
}

/* Fills `gram` (size x size) with the products of every n-th feature from `first` on, summed over
 * the states with innovation i's precision. */
static void weigh_own_products(const ub_newton *newton, size_t i, size_t first, size_t size) {
    const size_t n = newton->at->n;
    const size_t side = newton->side;
    memset(newton->gram, 0, size * size * sizeof(double));
    for (size_t k = 0; k < newton->at->states; k++) {
        const double weight = newton->at->precisions[(k * n + i) * n + i];
        const double *own = newton->grams + (k * side + first) * side + first;
        for (size_t l = 0; l < size; l++) {
            for (size_t m = 0; m < size; m++) {
                newton->gram[l * size + m] += weight * own[(l * side + m) * n];
            }
        }
    }
}

static double quadratic_form(size_t size, const double *matrix, const double *vector) {
    double sum = 0;
    for (size_t l = 0; l < size; l++) {
        sum += vector[l] * ub_dot(size, matrix + l * size, vector);
    }
    return fmax(sum, 0);
}

static void measure_row(const ub_newton *newton, size_t i) {
    const ub_innovations *at = newton->at;
    const size_t n = at->n;
    const size_t order = at->orders[i];
    for (size_t j = 0; j < n; j++) {
        const size_t size = 1 + ub_max(order, at->orders[j]);
        double filter[UNBRAID_MAX_ORDER + 1];
        for (size_t l = 0; l < size; l++) {
            filter[l] = leaked_tap(newton, i, j, l);
        }
        weigh_own_products(newton, i, j, size);
        newton->diagonal[i * n + j] =
            quadratic_form(size, newton->gram, filter) + unmixing_prior(newton, i, j);
        if (newton->noisy) {
            weigh_own_products(newton, i, newton->side / 2 + j, size);
            ub_newton_noise(newton, newton->diagonal)[i * n + j] =
                quadratic_form(size, newton->gram, at->taps + i * at->lags) +
                noise_prior(newton, i, j);
        }
    }
    weigh_own_products(newton, i, n + i, order);
    for (size_t l = 0; l < order; l++) {
        newton->gram[l * order + l] += UB_FILTER_PRIOR;
    }
    ub_factor_gram(order, newton->gram, newton->factors + i * at->lags * at->lags);
}

void ub_newton_measure(ub_newton *newton, const double *grams, size_t side, bool noisy) {
    newton->grams = grams;
    newton->side = side;
    newton->noisy = noisy;
    for (size_t i = 0; i < newton->at->n; i++) {
        measure_row(newton, i);
    }
}

/* By single entries of E and of the noise, and by each source's taps. Zeroes what does not move. */
static void precondition(const ub_newton *newton, double *vector) {
    const ub_innovations *at = newton->at;
    const size_t n = at->n;
    const double *noise_diagonal = ub_newton_noise(newton, newton->diagonal);
    double *noise = ub_newton_noise(newton, vector);
    for (size_t i = 0; i < n; i++) {
        for (size_t j = 0; j < n; j++) {
            const size_t ij = i * n + j;
            const bool moves = newton->unmixes && (i != j || newton->held.states);
            vector[ij] = moves ? vector[ij] / newton->diagonal[ij] : 0;
            noise[ij] = newton->noise_moves
                            ? 2 * noise[ij] / (noise_diagonal[ij] + noise_diagonal[j * n + i])
                            : 0;
        }
        const size_t order = newton->held.filters ? 0 : at->orders[i];
        double *taps = ub_newton_taps(newton, vector) + i * at->lags;
        taps[0] = 0;
        memset(taps + 1 + order, 0, (at->lags - 1 - order) * sizeof *taps);
        if (order > 0) {
            ub_cholesky_solve(order, newton->factors + i * at->lags * at->lags, 1, taps + 1);
        }
    }
}

static void push_forward(const ub_newton *newton, double *step, double *theta) {
    const ub_innovations *at = newton->at;
    const size_t n = at->n;
    const size_t stack = stack_of(newton);
    const size_t features = newton->noisy ? 2 * stack : stack;
    const double *noise = ub_newton_noise(newton, step);
    for (size_t i = 0; i < n; i++) {
        for (size_t l = 0; l * n < stack; l++) {
            double *row = theta + i * features + l * n;
            for (size_t j = 0; j < n; j++) {
                row[j] = step[i * n + j] * leaked_tap(newton, i, j, l);
            }
            row[i] += ub_newton_taps(newton, step)[i * at->lags + l];
            for (size_t j = 0; newton->noisy && j < n; j++) {
                row[stack + j] = at->taps[i * at->lags + l] * noise[i * n + j];
            }
        }
    }
}

void ub_newton_pull_back(const ub_newton *newton, const double *theta, double *gradient) {
    const ub_innovations *at = newton->at;
    const size_t n = at->n;
    const size_t stack = stack_of(newton);
    const size_t features = newton->noisy ? 2 * stack : stack;
    double *noise = ub_newton_noise(newton, gradient);
    memset(gradient, 0, newton->size * sizeof *gradient);
    for (size_t i = 0; i < n; i++) {
        for (size_t l = 0; l * n < stack; l++) {
            const double *row = theta + i * features + l * n;
            for (size_t j = 0; j < n; j++) {
                gradient[i * n + j] += row[j] * leaked_tap(newton, i, j, l);
            }
            ub_newton_taps(newton, gradient)[i * at->lags + l] = row[i];
            for (size_t j = 0; newton->noisy && j < n; j++) {
                const double half = at->taps[i * at->lags + l] * row[stack + j] / 2;
                noise[i * n + j] += half;
                noise[j * n + i] += half;
            }
        }
    }
}

static void multiply(const ub_newton *newton, double *step, double *product) {
    const ub_innovations *at = newton->at;
    const size_t n = at->n;
    const size_t side = newton->side;
    const size_t features = stack_of(newton) * (newton->noisy ? 2 : 1);
    double *theta = newton->features;
    double *weighted = theta + n * features;
    double *sum = weighted + n * features;
    push_forward(newton, step, theta);
    for (size_t k = 0; k < at->states; k++) {
        ub_multiply(UB_NN, n, features, n, at->precisions + k * n * n, theta, weighted);
        ub_dgemm(UB_NN, n, features, features, 1, weighted, features,
                 newton->grams + k * side * side, side, k > 0, sum, features);
    }
    ub_newton_pull_back(newton, sum, product);
    for (size_t i = 0; i < n; i++) {
        for (size_t j = 0; j < n; j++) {
            /* The volume's own curvature, which covariances that move along cancel. */
            const double volume = newton->held.states ? newton->samples * step[j * n + i] : 0;
            product[i * n + j] += unmixing_prior(newton, i, j) * step[i * n + j] + volume;
            ub_newton_noise(newton, product)[i * n + j] +=
                noise_prior(newton, i, j) * ub_newton_noise(newton, step)[i * n + j];
        }
    }
}

double ub_newton_solve(const ub_newton *newton, double tolerance) {
    /* The residual can be small long before the gain is made, so the gain itself is watched. */
    enum { WINDOW = 8 };
    const size_t size = newton->size;
    double *residual = newton->vectors;
    double *direction = residual + size;
    double *product = direction + size;
    memset(newton->step, 0, size * sizeof(double));
    memcpy(residual, newton->gradient, size * sizeof *residual);
    memcpy(direction, newton->gradient, size * sizeof *direction);
    precondition(newton, direction);
    double norm = ub_dot(size, residual, direction);
    double gain = 0;
    double earlier[WINDOW] = {0};
    for (size_t i = 0; i < MOST_ITERATIONS && norm > 1e-14 * gain; i++) {
        multiply(newton, direction, product);
        const double curvature = ub_dot(size, direction, product);
        if (!(curvature > 0)) {
            ub_add_scaled(size, i == 0, direction, newton->step);
            break;
        }
        ub_add_scaled(size, norm / curvature, direction, newton->step);
        ub_add_scaled(size, -norm / curvature, product, residual);
        gain += norm * norm / curvature;
        if (gain - earlier[i % WINDOW] < tolerance * gain) {
            break;
        }
        earlier[i % WINDOW] = gain;
        memcpy(product, residual, size * sizeof *product);
        precondition(newton, product);
        const double next = ub_dot(size, residual, product);
        ub_scale(size, next / norm, direction);
        ub_add_scaled(size, 1, product, direction);
        norm = next;
    }
    return ub_dot(size, newton->step, newton->gradient);
}

/* The diagonal of the inverse curvature, by probes. Each has random signs on its own share of the
 * entries, so the result is exact while there are as many probes as entries. Else their number is a
 * prime that does not divide n, so that no probe takes a whole column of E, which is correlated
 * most. */
static void probe_variances(const ub_newton *newton, double *variances) {
    const size_t n = newton->at->n;
    const size_t probes = n <= 6 ? n * n : n <= 24 && n != 13 ? 13 : n % 5 != 0 ? 5 : 7;
    ub_random random = ub_random_stream(0, 0);
    for (size_t probe = 0; probe < probes; probe++) {
        memset(newton->gradient, 0, newton->size * sizeof(double));
        for (size_t i = probe; i < n * n; i += probes) {
            newton->gradient[i] = copysign(sqrt(newton->diagonal[i]), ub_uniform(&random) - 0.5);
        }
        ub_newton_solve(newton, 1e-2);
        for (size_t i = probe; i < n * n; i += probes) {
            variances[i] = fmax(newton->step[i] / newton->gradient[i], 1 / newton->diagonal[i]);
        }
    }
}

void ub_newton_leakage(const ub_newton *newton, double *leakage) {
    const ub_innovations *at = newton->at;
    const size_t n = at->n;
    probe_variances(newton, leakage);
    for (size_t i = 0; i < n; i++) {
        for (size_t j = 0; j < n; j++) {
            const double leak = leakage[i * n + j] * at->variance[j] / at->variance[i];
            const double chance = ub_chance_difference(ub_max(at->orders[i], at->orders[j]));
            leakage[i * n + j] = i == j                                     ? 0
                                 : 1 / leak - UB_CORRELATION_PRIOR > chance ? leak
                                                                            : INFINITY;
        }
    }
}
