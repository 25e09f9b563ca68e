#include "factorial/update.h"

#include <math.h>
#include <string.h>

#include "base/linalg.h"

/* The objective is quadratic in the mixing, so any factor below 2 still raises it. */
static const double OVERRELAXATION = 1.8;

static void update_source(const ub_constraints *constraints, const ub_statistics *expected,
                          const ub_estimate *estimate, size_t index) {
    const ub_layout at = estimate->source[index];
    const ub_free_parts free = ub_free_parts_of(constraints, index);
    const double typical = ub_typical_variance(constraints, estimate, index);
    for (size_t k = at.first; k < at.first + at.states; k++) {
        const double count = expected->counts[k];
        const double shift = free.means && count > 1e-9 ? expected->firsts[k] / count : 0;
        estimate->means[k] += shift;
        if (free.variances) {
            const double squares = fmax(expected->squares[k] - shift * expected->firsts[k], 0);
            estimate->variances[k] = (squares + UB_VARIANCE_PRIOR_SAMPLES * typical) /
                                     (count + UB_VARIANCE_PRIOR_SAMPLES);
        }
    }
    for (size_t i = 2 * index; i < 2 * index + 2; i++) {
        const ub_probabilities table = ub_free_table(constraints, estimate, i);
        ub_probabilities_update(table, expected->starts + (table.values - estimate->initial));
    }
}

size_t ub_update_scratch(const ub_estimate *estimate) {
    const size_t side = estimate->channels + estimate->sources + 1;
    return 2 * side * side;
}

/* The regression of the noise on the free columns' sources. `change` starts as its right side. */
static void regress(const ub_constraints *constraints, const ub_statistics *expected,
                    const ub_estimate *estimate, double *change, double *system) {
    const size_t m = estimate->channels;
    const size_t n = estimate->sources;
    for (size_t j = 0; j <= n; j++) {
        const bool free = ub_column_is_free(constraints, j, n);
        for (size_t i = 0; i <= n; i++) {
            system[j * (n + 1) + i] = free && ub_column_is_free(constraints, i, n)
                                          ? expected->second[j * (n + 1) + i]
                                          : i == j;
        }
        system[j * (n + 2)] *= 1 + 1e-10;
        for (size_t c = 0; !free && c < m; c++) {
            change[c * (n + 1) + j] = 0;
        }
    }
    if (ub_cholesky(n + 1, system)) {
        ub_cholesky_solve(n + 1, system, m, change);
    } else {
        memset(change, 0, m * (n + 1) * sizeof *change);
    }
}

/* Under the Gaussian prior, with precisions D, the change solves R^-1 change S + D . change =
 * gradient. Entry by entry, each step raises the objective, and no (m n)^2 matrix is formed.
 * `gradient` is kept up to date, and so falls to zero. */
static void regress_with_prior(const ub_constraints *constraints, const ub_statistics *expected,
                               const ub_estimate *estimate, const double *precision,
                               double *gradient, double *change) {
    enum { SWEEPS = 200 };
    const size_t m = estimate->channels;
    const size_t n = estimate->sources;
    memset(change, 0, m * (n + 1) * sizeof *change);
    double gain = 1;
    for (size_t sweep = 0; sweep < SWEEPS && gain > 1e-9; sweep++) {
        gain = 0;
        for (size_t i = 0; i < m * (n + 1); i++) {
            const size_t c = i / (n + 1);
            const size_t j = i % (n + 1);
            const double *second = expected->second + j * (n + 1);
            const double prior = j < n ? constraints->prior_precision[c * n + j] : 0;
            const double step = ub_column_is_free(constraints, j, n)
                                    ? gradient[i] / (precision[c * m + c] * second[j] + prior)
                                    : 0;
            gain += step * gradient[i];
            change[i] += step;
            gradient[i] -= step * prior;
            for (size_t other = 0; other < m; other++) {
                ub_add_scaled(n + 1, -step * precision[other * m + c], second,
                              gradient + other * (n + 1));
            }
        }
    }
}

/* The prior on the variances depends on the mixing too, and enters by its slope alone. */
static void find_mixing_change(const ub_constraints *constraints, const ub_statistics *expected,
                               const ub_estimate *estimate, const double *precision, double *change,
                               double *scratch) {
    const size_t m = estimate->channels;
    const size_t columns = estimate->sources + 1;
    double *gradient = scratch;
    memset(gradient, 0, m * columns * sizeof *gradient);
    ub_add_mixing_prior_gradient(constraints, estimate, gradient);
    if (constraints->prior_mean != NULL) {
        ub_dgemm(UB_NN, m, columns, m, 1, precision, m, expected->cross, columns, 1, gradient,
                 columns);
        regress_with_prior(constraints, expected, estimate, precision, gradient, change);
    } else {
        ub_multiply(UB_NN, m, columns, m, estimate->noise, gradient, change);
        ub_add_scaled(m * columns, 1, expected->cross, change);
        regress(constraints, expected, estimate, change, scratch);
    }
}

/* Makes the change, halved until it is a gain in spite of that. */
static void change_mixing(const ub_constraints *constraints, const ub_statistics *expected,
                          const ub_estimate *estimate, const double *precision, double *change,
                          double *scratch) {
    enum { HALVINGS = 10 };
    const size_t m = estimate->channels;
    const size_t columns = estimate->sources + 1;
    const size_t size = m * columns;
    ub_multiply(UB_NN, m, columns, m, precision, change, scratch);
    ub_multiply(UB_NN, m, columns, columns, change, expected->second, scratch + size);
    double slope = ub_dot(size, scratch, expected->cross);
    double curve = ub_dot(size, scratch, scratch + size);
    const double before = ub_mixing_log_prior(constraints, estimate);
    ub_add_scaled(size, 1, change, estimate->mixing);
    for (int i = 0;
         i < HALVINGS && slope - curve / 2 + ub_mixing_log_prior(constraints, estimate) < before;
         i++) {
        ub_scale(size, 0.5, change);
        ub_add_scaled(size, -1, change, estimate->mixing);
        slope /= 2;
        curve /= 4;
    }
}

void ub_update(const ub_constraints *constraints, const ub_statistics *expected,
               const ub_estimate *estimate, double *heading, double *scratch) {
    const size_t m = estimate->channels;
    const size_t columns = estimate->sources + 1;
    for (size_t j = 0; j < estimate->sources; j++) {
        update_source(constraints, expected, estimate, j);
    }
    double *precision = scratch;
    double *change = precision + m * m;
    double *left = change + m * columns;
    double log_density = 0;
    ub_noise_precision(estimate, NULL, precision, &log_density);
    find_mixing_change(constraints, expected, estimate, precision, change, left);
    if (heading != NULL) {
        const bool onward = ub_dot(m * columns, change, heading) > 0;
        memcpy(heading, change, m * columns * sizeof *change);
        ub_scale(m * columns, onward ? OVERRELAXATION : 1, change);
    }
    change_mixing(constraints, expected, estimate, precision, change, left);
    if (constraints->hold_noise) {
        return;
    }
    /* The new noise is e - change s. */
    double *noise = estimate->noise;
    memcpy(noise, expected->noise, m * m * sizeof *noise);
    memcpy(left, expected->cross, m * columns * sizeof *left);
    ub_dgemm(UB_NN, m, columns, columns, -1, change, columns, expected->second, columns, 1, left,
             columns);
    ub_dgemm(UB_NT, m, m, columns, -1, left, columns, change, columns, 1, noise, m);
    ub_dgemm(UB_NT, m, m, columns, -1, change, columns, expected->cross, columns, 1, noise, m);
    const double samples = expected->second[columns * columns - 1] + UB_NOISE_PRIOR_SAMPLES;
    for (size_t i = 0; i < m * m; i++) {
        noise[i] += i % (m + 1) == 0 ? UB_NOISE_PRIOR_SAMPLES * UB_NOISE_PRIOR_SHARE : 0;
        noise[i] /= samples;
    }
    ub_constrain_noise(constraints, m, noise);
}
