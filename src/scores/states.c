#include "scores/states.h"

#include <math.h>

#include "chain/chain.h"
#include "chain/priors.h"

ub_states ub_states_create(ub_arena *arena, const ub_timeline *timeline, const ub_group *group,
                           bool held) {
    ub_states states = {.rows = held ? 0 : group->memoryless ? 1 : group->chain.states};
    ub_markov_set(&states.markov, &group->chain);
    if (!group->memoryless) {
        states.links = ub_links_create(arena, timeline, &states.markov);
    }
    states.inverse_curvatures = UB_NEW(arena, ub_states_coordinates(&states), double);
    return states;
}

static ub_probabilities free_rows(const ub_states *states, const ub_group *group) {
    return (ub_probabilities){states->rows, group->chain.states, group->chain.transitions};
}

void ub_states_move(ub_states *states, const double *step, const ub_group *trial) {
    const ub_probabilities rows = free_rows(states, trial);
    for (size_t i = 0; i < ub_states_coordinates(states); i++) {
        rows.values[i] = fmax(rows.values[i], UB_LEAST_PROBABILITY);
    }
    if (step != NULL && rows.rows > 0) {
        ub_probabilities_move(rows, step);
        if (trial->memoryless) {
            ub_make_sticky(&trial->chain, rows.values, 0);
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

double ub_states_gradient(const ub_states *states, const ub_group *group, const double *counts,
                          double *gradient) {
    ub_probabilities_gradient(free_rows(states, group), counts, gradient);
    return ub_probabilities_log_prior(free_rows(states, group));
}

void ub_states_measure(const ub_states *states, const ub_group *group, const double *counts) {
    ub_probabilities_inverse_curvatures(free_rows(states, group), counts,
                                        states->inverse_curvatures);
}

void ub_states_precondition(const ub_states *states, double *vector) {
    for (size_t i = 0; i < ub_states_coordinates(states); i++) {
        vector[i] *= states->inverse_curvatures[i];
    }
}
