#include "factorial/constraints.h"

#include <math.h>
#include <string.h>

#include "base/linalg.h"

ub_constraints ub_constraints_create(ub_arena *arena, const unbraid_settings *settings,
                                     const unbraid_model *init, const ub_observed *observed) {
    const size_t m = observed->channels;
    const size_t entries = init->mixing_prior_mean != NULL ? m * init->sources : 0;
    const double *unit = observed->unit;
    double *metric = UB_COPY(arena, observed->covariance, m * m, double);
    double *prior_mean = UB_NEW(arena, entries, double);
    double *prior_precision = UB_NEW(arena, entries, double);
    if (arena->failed) {
        return (ub_constraints){0};
    }
    if (!ub_invert_symmetric(m, metric, NULL)) {
        ub_identity(m, metric);
    }
    for (size_t i = 0; i < entries; i++) {
        prior_mean[i] = init->mixing_prior_mean[i] / unit[i / init->sources];
        prior_precision[i] = pow(unit[i / init->sources], 2) / init->mixing_prior_variance[i];
    }
    return (ub_constraints){
        .form = settings->noise != UNBRAID_FORM_AUTO ? settings->noise : UNBRAID_FORM_FULL,
        .hold_mixing = settings->fix & UNBRAID_FIX_MIXING,
        .hold_noise = settings->fix & UNBRAID_FIX_NOISE,
        .hold_mean = settings->fix & UNBRAID_FIX_MEAN,
        .held = settings->fix & UNBRAID_FIX_SOURCES ? init->source : NULL,
        .unit = unit,
        .metric = metric,
        .prior_mean = entries > 0 ? prior_mean : NULL,
        .prior_precision = entries > 0 ? prior_precision : NULL,
    };
}

ub_free_parts ub_free_parts_of(const ub_constraints *constraints, size_t source) {
    if (constraints->held == NULL) {
        return (ub_free_parts){true, true, true, true};
    }
    const unbraid_source *held = &constraints->held[source];
    return (ub_free_parts){held->means == NULL, held->variances == NULL,
                           held->chain.initial == NULL, held->chain.transitions == NULL};
}

ub_probabilities ub_free_table(const ub_constraints *constraints, const ub_estimate *estimate,
                               size_t index) {
    const unbraid_chain chain = ub_estimate_source(estimate, index / 2).chain;
    const ub_free_parts free = ub_free_parts_of(constraints, index / 2);
    return index % 2 == 0 ? (ub_probabilities){free.initial, chain.states, chain.initial}
                          : (ub_probabilities){free.transitions * chain.states, chain.states,
                                               chain.transitions};
}

static double metric_times(const double *metric, size_t channels, size_t row, const double *column,
                           size_t stride) {
    double sum = 0;
    for (size_t c = 0; c < channels; c++) {
        sum += metric[row * channels + c] * column[c * stride];
    }
    return sum;
}

double ub_column_product(const double *metric, const ub_estimate *estimate, const double *a,
                         const double *b) {
    const size_t columns = estimate->sources + 1;
    double sum = 0;
    for (size_t c = 0; c < estimate->channels; c++) {
        sum += a[c * columns] * metric_times(metric, estimate->channels, c, b, columns);
    }
    return sum;
}

double ub_column_reach(const double *metric, const ub_estimate *estimate, size_t source) {
    return ub_column_product(metric, estimate, estimate->mixing + source,
                             estimate->mixing + source);
}

double ub_typical_variance(const ub_constraints *constraints, const ub_estimate *estimate,
                           size_t source) {
    const double reach = ub_column_reach(constraints->metric, estimate, source);
    return UB_VARIANCE_PRIOR_SHARE / (reach > 0 ? reach : 1);
}

double ub_mixing_log_prior(const ub_constraints *constraints, const ub_estimate *estimate) {
    const size_t n = estimate->sources;
    double sum = 0;
    for (size_t j = 0; j < n; j++) {
        const unbraid_source source = ub_estimate_source(estimate, j);
        const double typical = ub_typical_variance(constraints, estimate, j);
        for (size_t k = 0; ub_free_parts_of(constraints, j).variances && k < source.chain.states;
             k++) {
            sum += ub_variance_log_prior(source.variances[k], typical);
        }
    }
    for (size_t i = 0;
         constraints->prior_mean != NULL && !constraints->hold_mixing && i < estimate->channels * n;
         i++) {
        const double distance = estimate->mixing[i + i / n] - constraints->prior_mean[i];
        sum -= constraints->prior_precision[i] * distance * distance / 2;
    }
    return sum;
}

double ub_log_prior(const ub_constraints *constraints, const ub_estimate *estimate,
                    double *scratch) {
    const size_t m = estimate->channels;
    double sum = ub_mixing_log_prior(constraints, estimate);
    for (size_t i = 0; i < 2 * estimate->sources; i++) {
        sum += ub_probabilities_log_prior(ub_free_table(constraints, estimate, i));
    }
    if (!constraints->hold_noise) {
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

void ub_add_mixing_prior_gradient(const ub_constraints *constraints, const ub_estimate *estimate,
                                  double *gradient) {
    const size_t m = estimate->channels;
    const size_t n = estimate->sources;
    for (size_t j = 0; j < n; j++) {
        const unbraid_source source = ub_estimate_source(estimate, j);
        const double typical = ub_typical_variance(constraints, estimate, j);
        double pull = 0;
        for (size_t k = 0; ub_free_parts_of(constraints, j).variances && k < source.chain.states;
             k++) {
            pull += UB_VARIANCE_PRIOR_SAMPLES * (typical / source.variances[k] - 1);
        }
        pull *= typical / UB_VARIANCE_PRIOR_SHARE;
        for (size_t c = 0; c < m; c++) {
            gradient[c * (n + 1) + j] +=
                pull * metric_times(constraints->metric, m, c, estimate->mixing + j, n + 1);
        }
    }
    for (size_t i = 0; constraints->prior_mean != NULL && i < m * n; i++) {
        gradient[i + i / n] += constraints->prior_precision[i] *
                               (constraints->prior_mean[i] - estimate->mixing[i + i / n]);
    }
}

void ub_constrain_noise(const ub_constraints *constraints, size_t channels, double *noise) {
    double level = 0;
    for (size_t c = 0; c < channels; c++) {
        level += noise[c * channels + c] * pow(constraints->unit[c] / constraints->unit[0], 2) /
                 (double)channels;
    }
    for (size_t c = 0; c < channels && constraints->form != UNBRAID_FORM_FULL; c++) {
        memset(noise + c * channels, 0, c * sizeof *noise);
        if (constraints->form == UNBRAID_FORM_ISOTROPIC) {
            noise[c * channels + c] = level * pow(constraints->unit[0] / constraints->unit[c], 2);
        }
    }
    ub_mirror_lower(channels, noise);
}

size_t ub_free_parameters(const ub_constraints *constraints, const ub_estimate *estimate) {
    const size_t m = estimate->channels;
    const size_t noise = constraints->form == UNBRAID_FORM_FULL       ? m * (m + 1) / 2
                         : constraints->form == UNBRAID_FORM_DIAGONAL ? m
                                                                      : 1;
    size_t count = (constraints->hold_noise ? 0 : noise) + (constraints->hold_mean ? 0 : m);
    for (size_t j = 0; j < estimate->sources; j++) {
        const size_t states = estimate->source[j].states;
        const ub_free_parts free = ub_free_parts_of(constraints, j);
        count +=
            (constraints->hold_mixing ? 0 : m) + ((size_t)free.means + free.variances) * states;
        count += free.transitions ? states * (states - 1) : 0;
        /* A source's offset trades with the mean, and its scale with its column. */
        count -= (size_t)(free.means && !constraints->hold_mean) +
                 (free.variances && !constraints->hold_mixing);
    }
    return ub_max(count, 1);
}
