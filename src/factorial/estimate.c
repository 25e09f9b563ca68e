#include "factorial/estimate.h"

#include <math.h>
#include <string.h>

#include "base/linalg.h"

static double *take(double **next, size_t count) {
    double *part = *next;
    *next += count;
    return part;
}

ub_estimate ub_estimate_over(const ub_estimate *like, const double *values) {
    const size_t m = like->channels;
    ub_estimate estimate = *like;
    double *next = estimate.values = (double *)values;
    if (next != NULL) {
        estimate.mixing = take(&next, m * (like->sources + 1));
        estimate.noise = take(&next, m * m);
        estimate.means = take(&next, like->states);
        estimate.variances = take(&next, like->states);
        estimate.initial = take(&next, like->states);
        estimate.transitions = next;
    }
    return estimate;
}

ub_estimate ub_estimate_create(ub_arena *arena, size_t channels, size_t sources,
                               const size_t *states) {
    ub_layout *layout = UB_NEW(arena, sources, ub_layout);
    ub_estimate estimate = {.channels = channels, .sources = sources, .source = layout};
    for (size_t j = 0; layout != NULL && j < sources; j++) {
        layout[j] = (ub_layout){states[j], estimate.states, estimate.pairs};
        estimate.states += states[j];
        estimate.pairs += states[j] * states[j];
    }
    estimate.size = channels * (sources + 1 + channels) + 3 * estimate.states + estimate.pairs;
    return ub_estimate_over(&estimate, UB_NEW(arena, estimate.size, double));
}

ub_estimate ub_estimate_clone(ub_arena *arena, const ub_estimate *estimate) {
    ub_estimate clone =
        ub_estimate_over(estimate, UB_COPY(arena, estimate->values, estimate->size, double));
    clone.source = UB_COPY(arena, estimate->source, estimate->sources, ub_layout);
    return clone;
}

void ub_estimate_assign(const ub_estimate *to, const ub_estimate *from) {
    memcpy(to->values, from->values, from->size * sizeof(double));
}

unbraid_source ub_estimate_source(const ub_estimate *estimate, size_t index) {
    const ub_layout at = estimate->source[index];
    return (unbraid_source){
        .chain = {at.states, estimate->initial + at.first, estimate->transitions + at.first_pair},
        .means = estimate->means + at.first,
        .variances = estimate->variances + at.first,
    };
}

void ub_scale_column(const ub_estimate *estimate, size_t j, double factor) {
    for (size_t c = 0; c < estimate->channels; c++) {
        estimate->mixing[c * (estimate->sources + 1) + j] *= factor;
    }
}

void ub_estimate_within(const ub_estimate *estimate, double *covariance) {
    const size_t m = estimate->channels;
    const size_t n = estimate->sources;
    memcpy(covariance, estimate->noise, m * m * sizeof *covariance);
    for (size_t j = 0; j < n; j++) {
        const unbraid_source source = ub_estimate_source(estimate, j);
        ub_dgemm(UB_NT, m, m, 1, ub_moments_of(&source).geometric, estimate->mixing + j, n + 1,
                 estimate->mixing + j, n + 1, 1, covariance, m);
    }
}

unbraid_status ub_estimate_linear(const ub_estimate *estimate, double *unmixing,
                                  unbraid_error *error) {
    const size_t m = estimate->channels;
    const size_t n = estimate->sources;
    ub_arena arena = {0};
    double *covariance = UB_COPY(&arena, estimate->noise, m * m, double);
    if (covariance == NULL) {
        return UB_NO_MEMORY(error);
    }
    for (size_t j = 0; j < n; j++) {
        const unbraid_source source = ub_estimate_source(estimate, j);
        const double variance = ub_moments_of(&source).variance;
        for (size_t c = 0; c < m; c++) {
            unmixing[j * m + c] = variance * estimate->mixing[c * (n + 1) + j];
        }
    }
    ub_dgemm(UB_NN, m, m, n, 1, estimate->mixing, n + 1, unmixing, m, 1, covariance, m);
    for (size_t c = 0; c < m; c++) {
        covariance[c * m + c] *= 1 + 1e-13;
    }
    const bool factored = ub_cholesky(m, covariance);
    if (factored) {
        ub_cholesky_solve(m, covariance, n, unmixing);
    }
    ub_release(&arena);
    return factored ? UNBRAID_OK
                    : UB_FAIL(error, UNBRAID_NUMERICAL, "the model's covariance is singular");
}

bool ub_noise_precision(const ub_estimate *estimate, const uint8_t *missing, double *precision,
                        double *log_density) {
    const size_t m = estimate->channels;
    size_t present = m;
    memcpy(precision, estimate->noise, m * m * sizeof *precision);
    for (size_t c = 0; missing != NULL && c < m; c++) {
        for (size_t i = 0; missing[c] && i < m; i++) {
            precision[c * m + i] = precision[i * m + c] = i == c;
        }
        present -= missing[c];
    }
    double log_det = 0;
    if (!ub_invert_symmetric(m, precision, &log_det)) {
        return false;
    }
    for (size_t c = 0; missing != NULL && c < m; c++) {
        precision[c * m + c] *= !missing[c];
    }
    *log_density = -0.5 * (log_det + (double)present * log(2 * M_PI));
    return true;
}

ub_statistics ub_statistics_create(ub_arena *arena, const ub_estimate *estimate) {
    const size_t m = estimate->channels;
    const size_t columns = estimate->sources + 1;
    const size_t states = estimate->states;
    ub_statistics expected = {.size =
                                  m * m + (m + columns) * columns + 4 * states + estimate->pairs};
    double *next = expected.values = UB_NEW(arena, expected.size, double);
    if (next == NULL) {
        return expected;
    }
    expected.noise = take(&next, m * m);
    expected.cross = take(&next, m * columns);
    expected.second = take(&next, columns * columns);
    expected.counts = take(&next, states);
    expected.firsts = take(&next, states);
    expected.squares = take(&next, states);
    expected.starts = take(&next, states);
    expected.pairs = take(&next, estimate->pairs);
    return expected;
}

void ub_statistics_clear(ub_statistics *expected) {
    expected->log_likelihood = 0;
    memset(expected->values, 0, expected->size * sizeof(double));
}

/* A sweep can be forced through a transition of probability 0, and must still be ranked. */
double ub_path_log_probability(size_t choices, const double *counts, const double *probabilities) {
    double sum = 0;
    for (size_t i = 0; i < choices; i++) {
        sum += counts[i] > 0 ? counts[i] * log(fmax(probabilities[i], 1e-30)) : 0;
    }
    return sum;
}

/* With G = R x precision, the noise given its present part p has mean G p and covariance
 * R - G R. */
void ub_statistics_impute(const ub_estimate *estimate, const double *precision, double count,
                          double *scratch, const ub_statistics *expected) {
    const size_t m = estimate->channels;
    const size_t columns = estimate->sources + 1;
    double *gain = scratch;
    double *product = scratch + m * m;
    ub_multiply(UB_NN, m, m, m, estimate->noise, precision, gain);
    ub_multiply(UB_NN, m, columns, m, gain, expected->cross, product);
    memcpy(expected->cross, product, m * columns * sizeof *product);
    ub_multiply(UB_NT, m, m, m, expected->noise, gain, product);
    ub_add_scaled(m * m, -count, estimate->noise, product);
    ub_multiply(UB_NN, m, m, m, gain, product, expected->noise);
    ub_add_scaled(m * m, count, estimate->noise, expected->noise);
}
