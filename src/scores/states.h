/* A group's hidden chain within a score: its posteriors on a block, and its transitions as
 * coordinates, which are their logits. */
#ifndef UB_STATES_H
#define UB_STATES_H

#include "chain/links.h"
#include "chain/probabilities.h"
#include "pass/pass.h"
#include "scores/group.h"

typedef struct {
    ub_markov markov; /* of the trial */
    ub_links links;
    size_t rows;                /* of logits: 1 if memoryless, and 0 if held */
    double *inverse_curvatures; /* rows x states */
} ub_states;

/* A pass's sums for the chain. They point into one array. */
typedef struct {
    double *log_likelihood;
    double *counts; /* states + states x states: first states, then transitions */
    double *end;
} ub_state_sums;

/* Check the arena. */
ub_states ub_states_create(ub_arena *arena, const ub_timeline *timeline, const ub_group *group,
                           bool held);

static inline size_t ub_states_coordinates(const ub_states *states) {
    return states->rows * states->markov.states;
}

static inline size_t ub_state_sum_count(size_t states) {
    return 1 + states * (1 + states);
}

static inline ub_state_sums ub_state_sums_at(size_t states, double *sums) {
    return (ub_state_sums){sums, sums + 1, sums + ub_state_sum_count(states)};
}

/* Moves the trial's chain by `step`, which may be NULL, and takes it up. */
void ub_states_move(ub_states *states, const double *step, const ub_group *trial);

/* Turns a block's log2 emissions (rows UB_BLOCK_STRIDE apart) into posteriors. `scratch` holds two
 * such rows per state. */
void ub_states_infer(const ub_states *states, const ub_pass_block *rows, float *emissions,
                     float *scratch, ub_state_sums sums);

/* What the two functions below estimate the transitions from. */
static inline const double *ub_states_counts(const ub_group *group, ub_state_sums sums,
                                             const double *occupancy) {
    return group->memoryless ? occupancy : sums.counts + group->chain.states;
}

/* Fills the gradient, and returns the log prior. */
double ub_states_gradient(const ub_states *states, const ub_group *group, const double *counts,
                          double *gradient);
void ub_states_measure(const ub_states *states, const ub_group *group, const double *counts);

void ub_states_precondition(const ub_states *states, double *vector);

#endif
