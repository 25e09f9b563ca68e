#include "factorial/given.h"

#include <math.h>

#include "base/linalg.h"
#include "factorial/convert.h"

size_t ub_states_asked(const unbraid_settings *settings, size_t source) {
    const unbraid_model *init = settings->init;
    if (init != NULL && init->source != NULL && init->source[source].chain.states > 0) {
        return init->source[source].chain.states;
    }
    return settings->states == NULL ? 0 : (size_t)settings->states[source % settings->state_counts];
}

unbraid_status ub_check_states(const unbraid_settings *settings, unbraid_error *error) {
    const unbraid_model *init = settings->init;
    size_t open = 0;
    size_t clash = SIZE_MAX;
    for (size_t j = 0; init != NULL && init->source != NULL && j < init->sources; j++) {
        const size_t states = init->source[j].chain.states;
        open += states == 0;
        if (states > 0 && settings->states != NULL &&
            states != (size_t)settings->states[j % settings->state_counts]) {
            clash = j;
        }
    }
    /* One count for all is meant for the sources that the starting model leaves open. */
    if (clash != SIZE_MAX && (settings->state_counts > 1 || open == 0)) {
        return UB_FAIL(error, UNBRAID_BAD_SETTING,
                       "%d states were asked for, but sources[%zu] of the starting model has %zu",
                       settings->states[clash % settings->state_counts], clash,
                       init->source[clash].chain.states);
    }
    return UNBRAID_OK;
}

bool ub_is_whole(const unbraid_model *given) {
    bool whole = given->mixing != NULL && given->source != NULL;
    for (size_t j = 0; whole && j < given->sources; j++) {
        whole = given->source[j].means != NULL && given->source[j].variances != NULL;
    }
    return whole;
}

static double range_of(size_t count, const double *values) {
    double low = values[0];
    double high = values[0];
    for (size_t k = 1; k < count; k++) {
        low = fmin(low, values[k]);
        high = fmax(high, values[k]);
    }
    return high - low;
}

/* Returns by what factor that made the source larger. */
static double take_over_source(const unbraid_source *source, const unbraid_source *given) {
    const size_t states = source->chain.states;
    const double before = sqrt(ub_moments_of(source).variance);
    double gain = 1;
    if (given->variances != NULL) {
        gain = sqrt(given->variances[states - 1] / source->variances[states - 1]);
    } else if (given->means != NULL && range_of(states, given->means) > 0) {
        gain = range_of(states, given->means) / fmax(range_of(states, source->means), 3 * before);
    }
    ub_source_transform(source, gain, 0);
    ub_source_overlay(source, given);
    return given->means != NULL || given->variances != NULL
               ? sqrt(ub_moments_of(source).variance) / before
               : 1;
}

static const unbraid_source *given_source(ub_factorial_problem problem, size_t j) {
    static const unbraid_source nothing = {0};
    return problem.given->source != NULL ? &problem.given->source[j] : &nothing;
}

/* Moves the mean, or if that is given the sources that are not, to where the data lie. */
static void match_mean(ub_factorial_problem problem, const ub_estimate *estimate, double *scratch) {
    enum { ROUNDS = 4 };
    const size_t m = estimate->channels;
    const size_t n = estimate->sources;
    double *means = scratch + m * (n + 1);
    double *gap = scratch;
    for (size_t j = 0; j < n; j++) {
        const unbraid_source source = ub_estimate_source(estimate, j);
        means[j] = ub_moments_of(&source).mean;
    }
    means[n] = 1;
    ub_dgemm(UB_NN, m, 1, n + 1, -1, estimate->mixing, n + 1, means, 1, 0, gap, n + 1);
    for (size_t c = 0; problem.given->mean == NULL && c < m; c++) {
        estimate->mixing[c * (n + 1) + n] += gap[c * (n + 1)];
    }
    for (size_t i = 0; problem.given->mean != NULL && i < ROUNDS * n; i++) {
        const size_t j = i % n;
        const double reach = ub_column_reach(problem.constraints->metric, estimate, j);
        if (given_source(problem, j)->means == NULL && reach > 0) {
            const unbraid_source source = ub_estimate_source(estimate, j);
            const double shift = ub_column_product(problem.constraints->metric, estimate,
                                                   estimate->mixing + j, gap) /
                                 reach;
            ub_source_transform(&source, 1, shift);
            for (size_t c = 0; c < m; c++) {
                gap[c * (n + 1)] -= shift * estimate->mixing[c * (n + 1) + j];
            }
        }
    }
}

void ub_start_conform(ub_factorial_problem problem, const ub_estimate *estimate, double *scratch) {
    const size_t n = estimate->sources;
    double *reaches = scratch;
    for (size_t j = 0; j < n; j++) {
        const unbraid_source source = ub_estimate_source(estimate, j);
        ub_scale_column(estimate, j, 1 / take_over_source(&source, given_source(problem, j)));
        reaches[j] = ub_column_reach(problem.constraints->metric, estimate, j);
    }
    ub_estimate_import(estimate, problem.observed, problem.given);
    for (size_t j = 0; problem.given->mixing != NULL && j < n; j++) {
        const unbraid_source source = ub_estimate_source(estimate, j);
        const double reach = ub_column_reach(problem.constraints->metric, estimate, j);
        const unbraid_source *given = given_source(problem, j);
        if (given->means == NULL && given->variances == NULL && reach > 0) {
            ub_source_transform(&source, sqrt(reaches[j] / reach), 0);
        }
    }
    if (!problem.constraints->hold_noise) {
        ub_constrain_noise(problem.constraints, estimate->channels, estimate->noise);
    }
    match_mean(problem, estimate, scratch);
}
