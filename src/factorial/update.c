#include "factorial/update.h"

#include <math.h>
#include <string.h>

#include "base/linalg.h"

/* The objective is quadratic in the mixing, so any factor below 2 still raises it. */
static const double OVERRELAXATION = 1.8;

ub_free_parts ub_free_parts_of(const ub_rules *rules, size_t source) {
    if (rules->held == NULL) {
        return (ub_free_parts){true, true, true, true};
    }
    const unbraid_source *held = &rules->held[source];
    return (ub_free_parts){held->means == NULL, held->variances == NULL,
                           held->chain.initial == NULL, held->chain.transitions == NULL};
}

ub_probabilities ub_free_table(const ub_rules *rules, const ub_estimate *estimate, size_t index) {
    const unbraid_chain chain = ub_estimate_source(estimate, index / 2).chain;
    const ub_free_parts free = ub_free_parts_of(rules, index / 2);
    return index % 2 == 0 ? (ub_probabilities){free.initial, chain.states, chain.initial}
                          : (ub_probabilities){free.transitions * chain.states, chain.states,
                                               chain.transitions};
}

static double metric_times(const ub_rules *rules, size_t channels, size_t row, const double *column,
                           size_t stride) {
    double sum = 0;
    for (size_t c = 0; c < channels; c++) {
        sum += rules->metric[row * channels + c] * column[c * stride];
    }
    return sum;
}

double ub_column_product(const ub_rules *rules, const ub_estimate *estimate, const double *a,
                         const double *b, size_t columns) {
    double sum = 0;
    for (size_t c = 0; c < estimate->channels; c++) {
        sum += a[c * columns] * metric_times(rules, estimate->channels, c, b, columns);
    }
    return sum;
}

double ub_typical_variance(const ub_rules *rules, const ub_estimate *estimate, size_t source) {
    const double *column = estimate->mixing + source;
    const double reach = ub_column_product(rules, estimate, column, column, estimate->sources + 1);
    return UB_VARIANCE_PRIOR_SHARE / (reach > 0 ? reach : 1);
}

double ub_mixing_log_prior(const ub_rules *rules, const ub_estimate *estimate) {
    const size_t n = estimate->sources;
    double sum = 0;
    for (size_t j = 0; j < n; j++) {
        const unbraid_source source = ub_estimate_source(estimate, j);
        const double typical = ub_typical_variance(rules, estimate, j);
        for (size_t k = 0; ub_free_parts_of(rules, j).variances && k < source.chain.states; k++) {
            sum += ub_variance_log_prior(source.variances[k], typical);
        }
    }
    for (size_t i = 0;
         rules->prior_mean != NULL && !rules->hold_mixing && i < estimate->channels * n; i++) {
        const double distance = estimate->mixing[i + i / n] - rules->prior_mean[i];
        sum -= rules->prior_precision[i] * distance * distance / 2;
    }
    return sum;
}

double ub_log_prior(const ub_rules *rules, const ub_estimate *estimate, double *scratch) {
    const size_t m = estimate->channels;
    double sum = ub_mixing_log_prior(rules, estimate);
    for (size_t i = 0; i < 2 * estimate->sources; i++) {
        sum += ub_probabilities_log_prior(ub_free_table(rules, estimate, i));
    }
    if (!rules->hold_noise) {
        double log_density = 0;
        if (!ub_noise_precision(estimate, NULL, scratch, &log_density)) {
            return NAN;
        }
        sum += UB_NOISE_PRIOR_SAMPLES * log_density;
        for (size_t c = 0; c < m; c++) {
            sum -= UB_NOISE_PRIOR_SAMPLES * UB_NOISE_PRIOR_SHARE / 2 * scratch[c * m + c];
        }
    }
    return sum;
}

void ub_add_mixing_prior_gradient(const ub_rules *rules, const ub_estimate *estimate,
                                  double *gradient) {
    const size_t m = estimate->channels;
    const size_t n = estimate->sources;
    for (size_t j = 0; j < n; j++) {
        const unbraid_source source = ub_estimate_source(estimate, j);
        const double typical = ub_typical_variance(rules, estimate, j);
        double pull = 0;
        for (size_t k = 0; ub_free_parts_of(rules, j).variances && k < source.chain.states; k++) {
            pull += UB_VARIANCE_PRIOR_SAMPLES * (typical / source.variances[k] - 1);
        }
        pull *= typical / UB_VARIANCE_PRIOR_SHARE;
        for (size_t c = 0; c < m; c++) {
            gradient[c * (n + 1) + j] +=
                pull * metric_times(rules, m, c, estimate->mixing + j, n + 1);
        }
    }
    for (size_t i = 0; rules->prior_mean != NULL && i < m * n; i++) {
        gradient[i + i / n] +=
            rules->prior_precision[i] * (rules->prior_mean[i] - estimate->mixing[i + i / n]);
    }
}

void ub_constrain_noise(const ub_rules *rules, size_t channels, double *noise) {
    double level = 0;
    for (size_t c = 0; c < channels; c++) {
        level +=
            noise[c * channels + c] * pow(rules->unit[c] / rules->unit[0], 2) / (double)channels;
    }
    for (size_t c = 0; c < channels && rules->form != UNBRAID_FORM_FULL; c++) {
        memset(noise + c * channels, 0, c * sizeof *noise);
        if (rules->form == UNBRAID_FORM_ISOTROPIC) {
            noise[c * channels + c] = level * pow(rules->unit[0] / rules->unit[c], 2);
        }
    }
    ub_mirror_lower(channels, noise);
}

size_t ub_free_parameters(const ub_rules *rules, const ub_estimate *estimate) {
    const size_t m = estimate->channels;
    const size_t noise = rules->form == UNBRAID_FORM_FULL       ? m * (m + 1) / 2
                         : rules->form == UNBRAID_FORM_DIAGONAL ? m
                                                                : 1;
    size_t count = (rules->hold_noise ? 0 : noise) + (rules->hold_mean ? 0 : m);
    for (size_t j = 0; j < estimate->sources; j++) {
        const size_t states = estimate->source[j].states;
        const ub_free_parts free = ub_free_parts_of(rules, j);
        count += (rules->hold_mixing ? 0 : m) + ((size_t)free.means + free.variances) * states;
        count += free.transitions ? states * (states - 1) : 0;
        /* A source's offset trades with the mean, and its scale with its column. */
        count -=
            (size_t)(free.means && !rules->hold_mean) + (free.variances && !rules->hold_mixing);
    }
    return ub_max(count, 1);
}

static void update_source(const ub_rules *rules, const ub_expected *expected,
                          const ub_estimate *estimate, size_t index) {
    const ub_layout at = estimate->source[index];
    const ub_free_parts free = ub_free_parts_of(rules, index);
    const double typical = ub_typical_variance(rules, estimate, index);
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
        const ub_probabilities table = ub_free_table(rules, estimate, i);
        ub_probabilities_update(table, expected->starts + (table.values - estimate->initial));
    }
}

size_t ub_update_scratch(const ub_estimate *estimate) {
    const size_t side = estimate->channels + estimate->sources + 1;
    return 2 * side * side;
}

/* The regression of the noise on the free columns' sources. `change` starts as its right side. */
static void regress(const ub_rules *rules, const ub_expected *expected, const ub_estimate *estimate,
                    double *change, double *system) {
    const size_t m = estimate->channels;
    const size_t n = estimate->sources;
    for (size_t j = 0; j <= n; j++) {
        const bool free = ub_column_is_free(rules, j, n);
        for (size_t i = 0; i <= n; i++) {
            system[j * (n + 1) + i] =
                free && ub_column_is_free(rules, i, n) ? expected->second[j * (n + 1) + i] : i == j;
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
static void regress_with_prior(const ub_rules *rules, const ub_expected *expected,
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
            const double prior = j < n ? rules->prior_precision[c * n + j] : 0;
            const double step = ub_column_is_free(rules, j, n)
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
static void find_mixing_change(const ub_rules *rules, const ub_expected *expected,
                               const ub_estimate *estimate, const double *precision, double *change,
                               double *scratch) {
    const size_t m = estimate->channels;
    const size_t columns = estimate->sources + 1;
    double *gradient = scratch;
    memset(gradient, 0, m * columns * sizeof *gradient);
    ub_add_mixing_prior_gradient(rules, estimate, gradient);
    if (rules->prior_mean != NULL) {
        ub_dgemm(UB_NN, m, columns, m, 1, precision, m, expected->cross, columns, 1, gradient,
                 columns);
        regress_with_prior(rules, expected, estimate, precision, gradient, change);
    } else {
        ub_multiply(UB_NN, m, columns, m, estimate->noise, gradient, change);
        ub_add_scaled(m * columns, 1, expected->cross, change);
        regress(rules, expected, estimate, change, scratch);
    }
}

/* Makes the change, halved until it is a gain in spite of that. */
static void change_mixing(const ub_rules *rules, const ub_expected *expected,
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
    const double before = ub_mixing_log_prior(rules, estimate);
    ub_add_scaled(size, 1, change, estimate->mixing);
    for (int i = 0;
         i < HALVINGS && slope - curve / 2 + ub_mixing_log_prior(rules, estimate) < before; i++) {
        ub_scale(size, 0.5, change);
        ub_add_scaled(size, -1, change, estimate->mixing);
        slope /= 2;
        curve /= 4;
    }
}

void ub_update(const ub_rules *rules, const ub_expected *expected, const ub_estimate *estimate,
               double *heading, double *scratch) {
    const size_t m = estimate->channels;
    const size_t columns = estimate->sources + 1;
    for (size_t j = 0; j < estimate->sources; j++) {
        update_source(rules, expected, estimate, j);
    }
    double *precision = scratch;
    double *change = precision + m * m;
    double *left = change + m * columns;
    double log_density = 0;
    ub_noise_precision(estimate, NULL, precision, &log_density);
    find_mixing_change(rules, expected, estimate, precision, change, left);
    if (heading != NULL) {
        const bool onward = ub_dot(m * columns, change, heading) > 0;
        memcpy(heading, change, m * columns * sizeof *change);
        ub_scale(m * columns, onward ? OVERRELAXATION : 1, change);
    }
    change_mixing(rules, expected, estimate, precision, change, left);
    if (rules->hold_noise) {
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
    ub_constrain_noise(rules, m, noise);
}
