#include "coupled/newton.h"

#include <math.h>
#include <string.h>

#include "base/linalg.h"
#include "coupled/conjugate.h"
#include "independent/source.h"

/* The filters matter only as far as they move the unmixing, so they may be this many times further
 * from their optimum. */
static const double FILTER_SLACK = 5;

ub_newton ub_newton_create(ub_arena *arena, const ub_coupling *coupling, size_t lags,
                           ub_freedom free, double samples) {
    const size_t n = coupling->n;
    const size_t dense = coupling->full ? n : 0;
    ub_newton newton = {.n = n, .lags = lags, .free = free, .samples = samples};
    newton.size = n * (n + lags + dense);
    newton.gradient = UB_NEW(arena, newton.size, double);
    newton.step = UB_NEW(arena, newton.size, double);
    newton.pairs = ub_unmixing_create(arena, n, samples, coupling->unmixing);
    newton.pairs.scales = !free.states;
    /* The curvature is exact, so sources that are nearly alike can take their full, long steps. */
    newton.pairs.least = free.states ? 1 + 10 / samples : newton.pairs.least;
    newton.factors = UB_NEW(arena, n * lags * lags, double);
    newton.noise_curvature = UB_NEW(arena, n * dense, double);
    newton.vectors = UB_NEW(arena, coupling->full ? 3 * newton.size : 0, double);
    newton.features = UB_NEW(arena, 6 * n * lags * dense, double);
    newton.scratch = UB_NEW(arena, 2 * n * n + lags * lags, double);
    return newton;
}

void ub_newton_add_unmixing_prior(const ub_newton *newton, const ub_coupling *coupling) {
    const size_t n = newton->n;
    const double *covariance = newton->scratch;
    ub_source_covariance(coupling, newton->scratch + n * n, newton->scratch);
    for (size_t i = 0; i < n; i++) {
        ub_add_scaled(n, -UB_CORRELATION_PRIOR / covariance[i * n + i], covariance + i * n,
                      newton->gradient + i * n);
        newton->gradient[i * n + i] = 0;
    }
}

void ub_newton_gradient(const ub_newton *newton, const ub_coupling *coupling,
                        const ub_evidence *evidence, const double *precisions, const double *padded,
                        const double *score_source) {
    const size_t n = newton->n;
    double *gradient = newton->gradient;
    memset(gradient, 0, newton->size * sizeof *gradient);
    ub_unmixing_gradient(&newton->pairs, score_source, gradient);
    if (ub_covariances_follow(newton, coupling)) {
        ub_dgemm(UB_TN, n, n, evidence->states * n, 1, precisions, n, padded, n, 1, gradient, n);
        ub_newton_add_unmixing_prior(newton, coupling);
    }
    for (size_t i = 0; i < n; i++) {
        /* Fixed covariances cannot take up a change of scale, so the unmixing must. */
        gradient[i * n + i] = newton->free.states ? 0 : newton->samples - score_source[i * n + i];
        double weight = 0;
        for (size_t k = 0; k < evidence->states; k++) {
            weight += evidence->occupancy[k] * precisions[ub_own_entry(coupling, k, i)];
        }
        for (size_t l = 1; l <= coupling->orders[i]; l++) {
            gradient[n * n + i * newton->lags + l] =
                -evidence->tap_pull[i * evidence->lags + l] -
                weight * UB_DITHER * coupling->taps[i * UB_TAPS + l];
        }
    }
}

ub_quadratic ub_likelihood_quadratic(const ub_coupling *coupling, const ub_evidence *evidence,
                                     const double *precisions) {
    return (ub_quadratic){.coupling = coupling,
                          .precisions = precisions,
                          .own = ub_own_products(evidence),
                          .grams = evidence->products,
                          .side = evidence->lags * evidence->n};
}

static double quadratic_form(size_t size, const double *matrix, const double *vector) {
    double sum = 0;
    for (size_t l = 0; l < size; l++) {
        for (size_t m = 0; m < size; m++) {
            sum += vector[l] * matrix[l * size + m] * vector[m];
        }
    }
    return sum;
}

/* The sums were made in single precision, so they get a ridge, and more if they need it. */
static void factor_taps(const double *gram, size_t size, size_t order, double *factor) {
    double ridge = 3e-7;
    for (size_t attempt = 0; attempt < 8; attempt++) {
        for (size_t l = 0; l < order; l++) {
            memcpy(factor + l * order, gram + (l + 1) * size + 1, order * sizeof *factor);
            factor[l * order + l] += ridge * fabs(factor[l * order + l]) + 1e-9;
        }
        if (ub_cholesky(order, factor)) {
            return;
        }
        ridge *= 10;
    }
    ub_identity(order, factor);
}

/* The curvature in row i of E and of the noise, and in source i's taps. */
static void measure_row(const ub_newton *newton, size_t i) {
    const ub_quadratic *quadratic = &newton->quadratic;
    const ub_coupling *coupling = quadratic->coupling;
    const size_t n = newton->n;
    const size_t states = coupling->chain.states;
    const bool follow = ub_covariances_follow(newton, coupling);
    const double *taps = coupling->taps + i * UB_TAPS;
    double *gram = newton->scratch;
    double weights[UNBRAID_MAX_STATES];
    for (size_t k = 0; k < states; k++) {
        weights[k] = quadratic->precisions[ub_own_entry(coupling, k, i)];
    }
    for (size_t j = 0; j < n; j++) {
        const size_t size = 1 + ub_max(coupling->orders[i], follow ? coupling->orders[j] : 0);
        double filter[UB_TAPS];
        for (size_t l = 0; l < size; l++) {
            filter[l] = taps[l] - (follow ? coupling->taps[j * UB_TAPS + l] : 0);
        }
        ub_weigh_products(quadratic->own, j, states, weights, size, gram);
        newton->pairs.curvature[i * n + j] =
            fmax(quadratic_form(size, gram, filter), 0) / newton->samples;
        if (j == i) {
            factor_taps(gram, size, coupling->orders[i],
                        newton->factors + i * newton->lags * newton->lags);
        }
        if (quadratic->noisy) {
            ub_lag_products second = quadratic->own;
            second.first += quadratic->side / 2 * (quadratic->side + 1);
            ub_weigh_products(second, j, states, weights, size, gram);
            newton->noise_curvature[i * n + j] = quadratic_form(size, gram, taps);
        }
    }
    /* h_ii is 1 at the best variances. Its error, from old or few products, is that of its row. */
    const double own = newton->pairs.curvature[i * n + i];
    if (!coupling->full && newton->free.states && own > 0.5) {
        ub_scale(n, 1 / own, newton->pairs.curvature + i * n);
    }
}

void ub_newton_measure(ub_newton *newton, ub_quadratic quadratic) {
    newton->quadratic = quadratic;
    for (size_t i = 0; i < newton->n; i++) {
        measure_row(newton, i);
    }
}

static void precondition_full(const ub_newton *newton, double *vector) {
    const size_t n = newton->n;
    double *noise = vector + n * (n + newton->lags);
    for (size_t i = 0; i < n; i++) {
        for (size_t j = 0; j < n; j++) {
            const size_t place = i * n + j;
            const double curvature =
                newton->samples * newton->pairs.curvature[place] + UB_CORRELATION_PRIOR;
            const double both = newton->noise_curvature[place] + newton->noise_curvature[j * n + i];
            vector[place] = i != j || !newton->free.states ? vector[place] / curvature : 0;
            noise[place] = newton->quadratic.noisy ? noise[place] / (both / 2 + UB_NOISE_PRIOR) : 0;
        }
    }
}

void ub_newton_precondition(const ub_newton *newton, double *vector) {
    const ub_coupling *coupling = newton->quadratic.coupling;
    const size_t n = newton->n;
    if (coupling->full) {
        precondition_full(newton, vector);
    } else {
        ub_unmixing_precondition(&newton->pairs, vector);
    }
    if (!newton->free.unmixing) {
        memset(vector, 0, n * n * sizeof *vector);
    }
    for (size_t i = 0; i < n; i++) {
        const size_t order = newton->free.filters ? coupling->orders[i] : 0;
        double *taps = vector + n * n + i * newton->lags;
        taps[0] = 0;
        memset(taps + 1 + order, 0, (newton->lags - 1 - order) * sizeof *taps);
        if (order > 0) {
            ub_cholesky_solve(order, newton->factors + i * newton->lags * newton->lags, 1,
                              taps + 1);
        }
    }
}

static double measure_movement(const ub_newton *newton) {
    const size_t n = newton->n;
    double largest = 0;
    for (size_t i = 0; i < n; i++) {
        const size_t taps = n * n + i * newton->lags;
        const double turning = ub_dot(n, newton->step + i * n, newton->gradient + i * n);
        const double filtering = ub_dot(newton->lags, newton->step + taps, newton->gradient + taps);
        largest = fmax(largest, fabs(turning) / (double)ub_max(n - 1, 1));
        largest = fmax(largest, fabs(filtering) / (double)newton->lags / pow(FILTER_SLACK, 2));
    }
    return sqrt(largest);
}

double ub_newton_solve(const ub_newton *newton) {
    if (newton->quadratic.coupling->full) {
        ub_conjugate_solve(newton, newton->gradient, 1e-4, newton->step);
    } else {
        memcpy(newton->step, newton->gradient, newton->size * sizeof(double));
        ub_newton_precondition(newton, newton->step);
    }
    const double movement = measure_movement(newton);
    ub_scale(newton->size, ub_unmixing_reach(&newton->pairs, newton->step), newton->step);
    return movement;
}

void ub_newton_move(const ub_newton *newton, double length, const ub_coupling *coupling,
                    double *turn) {
    const size_t n = newton->n;
    double *before = newton->scratch;
    ub_identity(n, turn);
    for (size_t i = 0; i < n; i++) {
        ub_add_scaled(coupling->orders[i], length, newton->step + n * n + i * newton->lags + 1,
                      coupling->taps + i * UB_TAPS + 1);
    }
    if (!newton->free.unmixing) {
        return;
    }
    ub_add_scaled(n * n, length, newton->step, turn);
    memcpy(before, coupling->unmixing, n * n * sizeof *before);
    ub_multiply(UB_NN, n, n, n, turn, before, coupling->unmixing);
    if (ub_covariances_follow(newton, coupling)) {
        ub_turn_covariances(coupling, turn, before);
    }
}
