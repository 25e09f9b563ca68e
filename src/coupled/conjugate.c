#include "coupled/conjugate.h"

#include <math.h>
#include <string.h>

#include "base/linalg.h"
#include "base/random.h"

enum { MOST_ITERATIONS = 200 };

/* The width of one stack of features. */
static size_t stack_of(const ub_newton *newton) {
    return newton->n * (ub_coupling_order(newton->quadratic.coupling) + 1);
}

static size_t count_features(const ub_newton *newton) {
    return stack_of(newton) * (newton->quadratic.noisy ? 2 : 1);
}

/* How a step changes the innovations. E_ij adds source j, through filter i, to innovation i; what
 * went through filter j is innovation j itself, which covariances that follow take up. */
static void push_forward(const ub_newton *newton, const double *step, double *theta) {
    const ub_coupling *coupling = newton->quadratic.coupling;
    const size_t n = newton->n;
    const size_t stack = stack_of(newton);
    const size_t features = count_features(newton);
    const double follow = ub_covariances_follow(newton, coupling);
    const double *noise = step + n * (n + newton->lags);
    for (size_t i = 0; i < n; i++) {
        for (size_t l = 0; l * n < stack; l++) {
            const double tap = coupling->taps[i * UB_TAPS + l];
            double *row = theta + i * features + l * n;
            for (size_t j = 0; j < n; j++) {
                row[j] = step[i * n + j] * (tap - follow * coupling->taps[j * UB_TAPS + l]);
            }
            row[i] += step[n * n + i * newton->lags + l];
            for (size_t j = 0; features > stack && j < n; j++) {
                row[stack + j] = tap * noise[i * n + j];
            }
        }
    }
}

void ub_pull_back(const ub_newton *newton, const double *theta, double *gradient) {
    const ub_coupling *coupling = newton->quadratic.coupling;
    const size_t n = newton->n;
    const size_t stack = stack_of(newton);
    const size_t features = count_features(newton);
    const double follow = ub_covariances_follow(newton, coupling);
    double *noise = gradient + n * (n + newton->lags);
    memset(gradient, 0, newton->size * sizeof *gradient);
    for (size_t i = 0; i < n; i++) {
        for (size_t l = 0; l * n < stack; l++) {
            const double tap = coupling->taps[i * UB_TAPS + l];
            const double *row = theta + i * features + l * n;
            for (size_t j = 0; j < n; j++) {
                gradient[i * n + j] += row[j] * (tap - follow * coupling->taps[j * UB_TAPS + l]);
            }
            gradient[n * n + i * newton->lags + l] = row[i];
            for (size_t j = 0; features > stack && j < n; j++) {
                noise[i * n + j] += tap * row[stack + j] / 2;
                noise[j * n + i] += tap * row[stack + j] / 2;
            }
        }
    }
}

static void multiply(const ub_newton *newton, const double *step, double *product) {
    const ub_quadratic *quadratic = &newton->quadratic;
    const size_t n = newton->n;
    const size_t side = quadratic->side;
    const size_t features = count_features(newton);
    double *theta = newton->features;
    double *weighted = theta + n * features;
    double *sum = weighted + n * features;
    push_forward(newton, step, theta);
    for (size_t k = 0; k < quadratic->coupling->chain.states; k++) {
        ub_multiply(UB_NN, n, features, n, quadratic->precisions + k * n * n, theta, weighted);
        ub_dgemm(UB_NN, n, features, features, 1, weighted, features,
                 quadratic->grams + k * side * side, side, k > 0, sum, features);
    }
    ub_pull_back(newton, sum, product);
    ub_add_scaled(n * n, UB_CORRELATION_PRIOR, step, product);
    const size_t noise = n * (n + newton->lags);
    ub_add_scaled(n * n, UB_NOISE_PRIOR, step + noise, product + noise);
    /* The volume's own curvature, which covariances that follow would cancel. */
    for (size_t i = 0; !newton->free.states && i < n * n; i++) {
        product[i] += newton->samples * step[i % n * n + i / n];
    }
}

void ub_conjugate_solve(const ub_newton *newton, const double *target, double tolerance,
                        double *solution) {
    /* The residual can be small long before the gain is made, so the gain itself is watched. */
    enum { WINDOW = 8 };
    const size_t size = newton->size;
    double *residual = newton->vectors;
    double *direction = residual + size;
    double *product = direction + size;
    memset(solution, 0, size * sizeof *solution);
    memcpy(residual, target, size * sizeof *residual);
    memcpy(direction, target, size * sizeof *direction);
    ub_newton_precondition(newton, direction);
    double norm = ub_dot(size, residual, direction);
    double gain = 0;
    double earlier[WINDOW] = {0};
    for (size_t i = 0; i < MOST_ITERATIONS && norm > 1e-14 * gain; i++) {
        multiply(newton, direction, product);
        const double curvature = ub_dot(size, direction, product);
        if (!(curvature > 0)) {
            ub_add_scaled(size, i == 0, direction, solution);
            return;
        }
        ub_add_scaled(size, norm / curvature, direction, solution);
        ub_add_scaled(size, -norm / curvature, product, residual);
        gain += norm * norm / curvature;
        if (gain - earlier[i % WINDOW] < tolerance * gain) {
            return;
        }
        earlier[i % WINDOW] = gain;
        memcpy(product, residual, size * sizeof *product);
        ub_newton_precondition(newton, product);
        const double next = ub_dot(size, residual, product);
        ub_scale(size, next / norm, direction);
        ub_add_scaled(size, 1, product, direction);
        norm = next;
    }
}

/* The diagonal of the inverse curvature, by probes. Each has random signs on its own share of the
 * entries, so the result is exact while there are as many probes as entries. */
static void probe_variances(const ub_newton *newton, double *variances) {
    const size_t n = newton->n;
    /* A prime, so that no probe takes whole rows or columns of E, which are correlated most. */
    const size_t probes = n <= 6 ? n * n : n <= 24 && n != 13 ? 13 : n % 5 != 0 ? 5 : 7;
    ub_random random = ub_random_stream(0, 0);
    for (size_t probe = 0; probe < probes; probe++) {
        memset(newton->gradient, 0, newton->size * sizeof(double));
        for (size_t i = probe; i < n * n; i += probes) {
            const double size =
                sqrt(newton->samples * newton->pairs.curvature[i] + UB_CORRELATION_PRIOR);
            newton->gradient[i] = ub_random_bits(&random) >> 63U ? size : -size;
        }
        ub_conjugate_solve(newton, newton->gradient, 1e-2, newton->step);
        for (size_t i = probe; i < n * n; i += probes) {
            variances[i] =
                fmax(newton->step[i] / newton->gradient[i], pow(newton->gradient[i], -2));
        }
    }
}

void ub_predict_leakage(const ub_newton *newton, double *leakages) {
    const ub_coupling *coupling = newton->quadratic.coupling;
    const size_t n = newton->n;
    const double *covariance = newton->scratch;
    probe_variances(newton, leakages);
    ub_source_covariance(coupling, newton->scratch + n * n, newton->scratch);
    for (size_t i = 0; i < n; i++) {
        for (size_t j = 0; j < n; j++) {
            /* The fit picks the rotation that makes two filters differ most, by chance too. */
            const size_t order = ub_max(coupling->orders[i], coupling->orders[j]);
            const double information = 1 / leakages[i * n + j] - UB_CORRELATION_PRIOR;
            const bool chance = !(information > 8 + 4 * (double)order);
            leakages[i * n + j] *=
                chance ? INFINITY : covariance[j * n + j] / covariance[i * n + i];
        }
    }
}
