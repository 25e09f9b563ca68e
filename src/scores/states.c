#include "scores/states.h"

#include <math.h>
#include <string.h>

#include "base/linalg.h"
#include "chain/chain.h"
#include "chain/priors.h"

/* A factor of 55. Quasi-Newton steps along the flat direction of an empty state can be any length.
 */
static const double LONGEST_LOG_STEP = 4;

double ub_logarithmic_mean(double a, double b) {
    return fabs(a - b) < 1e-6 * b ? b : (a - b) / log(a / b);
}

double ub_limited_factor(double step) {
    return exp(fmin(fmax(step, -LONGEST_LOG_STEP), LONGEST_LOG_STEP));
}

ub_states ub_states_create(ub_arena *arena, const ub_timeline *timeline, const ub_group *group,
                           bool held) {
    ub_states states = {.rows = held ? 0 : group->memoryless ? 1 : group->chain.states};
    ub_markov_set(&states.markov, &group->chain);
    states.links = ub_links_create(arena, timeline, &states.markov);
    states.inverse_curvatures = UB_NEW(arena, ub_states_coordinates(&states), double);
    return states;
}

void ub_states_move(ub_states *states, const double *step, const ub_group *trial) {
    const size_t count = trial->chain.states;
    for (size_t k = 0; step != NULL && k < states->rows; k++) {
        double *row = trial->chain.transitions + k * count;
        double total = 0;
        for (size_t j = 0; j < count; j++) {
            row[j] = fmax(row[j], UB_LEAST_PROBABILITY) * ub_limited_factor(step[k * count + j]);
            total += row[j];
        }
        ub_scale(count, 1 / total, row);
        if (trial->memoryless) {
            ub_make_sticky(&trial->chain, row, 0);
        }
    }
    ub_markov_set(&states->markov, &trial->chain);
}

void ub_states_infer(const ub_states *states, const ub_pass_block *rows, float *emissions,
                     float *scratch, ub_state_sums sums) {
    const ub_markov_kernels *kernels = ub_markov_kernels_for(ub_best_isa());
    *sums.log_likelihood +=
        kernels->exponentiate(states->markov.states, rows->block, emissions, UB_BLOCK_STRIDE);
    *sums.log_likelihood +=
        kernels->smooth(&states->markov, rows->block, ub_links_edges(&states->links, rows->index),
                        emissions, UB_BLOCK_STRIDE, scratch, sums.counts);
}

/* An entry's count with its prior, and the count that its probability would give. */
static void compare_counts(const ub_group *group, const double *counts, size_t row, double *seen,
                           double *expected) {
    const size_t count = group->chain.states;
    double total = 0;
    for (size_t k = 0; k < count; k++) {
        seen[k] = counts[row * count + k] + ub_transition_prior(count);
        total += seen[k];
    }
    for (size_t k = 0; k < count; k++) {
        expected[k] = total * fmax(group->chain.transitions[row * count + k], UB_LEAST_PROBABILITY);
    }
}

double ub_states_gradient(const ub_states *states, const ub_group *group, const double *counts,
                          double *gradient) {
    const size_t count = group->chain.states;
    double prior = 0;
    for (size_t row = 0; row < states->rows; row++) {
        double expected[UNBRAID_MAX_STATES];
        compare_counts(group, counts, row, gradient + row * count, expected);
        ub_add_scaled(count, -1, expected, gradient + row * count);
        for (size_t k = 0; k < count; k++) {
            prior += log(fmax(group->chain.transitions[row * count + k], UB_LEAST_PROBABILITY));
        }
    }
    return ub_transition_prior(count) * prior;
}

void ub_states_measure(const ub_states *states, const ub_group *group, const double *counts) {
    const size_t count = group->chain.states;
    for (size_t row = 0; row < states->rows; row++) {
        double seen[UNBRAID_MAX_STATES];
        double expected[UNBRAID_MAX_STATES];
        compare_counts(group, counts, row, seen, expected);
        for (size_t k = 0; k < count; k++) {
            states->inverse_curvatures[row * count + k] =
                1 / ub_logarithmic_mean(seen[k], expected[k]);
        }
    }
}

void ub_states_precondition(const ub_states *states, double *vector) {
    for (size_t i = 0; i < ub_states_coordinates(states); i++) {
        vector[i] *= states->inverse_curvatures[i];
    }
}
