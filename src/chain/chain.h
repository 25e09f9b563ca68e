/* A hidden Markov chain over a whole recording, exact to single precision. Emissions are log2
 * densities: one row of ub_timeline_width() floats per state. */
#ifndef UB_CHAIN_H
#define UB_CHAIN_H

#include "base/pool.h"
#include "base/status.h"
#include "chain/markov.h"

void ub_markov_set(ub_markov *markov, const unbraid_chain *chain);

/* The long-run share of each state. */
void ub_chain_stationary(const unbraid_chain *chain, double *shares);

typedef struct {
    ub_pool *pool; /* may be NULL */
    const ub_timeline *timeline;
    size_t warmup;
    const unbraid_chain *chain;
    unbraid_error *error;
} ub_chain_problem;

/* Replaces the emissions by posteriors, 0 where a sample is not live. `counts` (states + states x
 * states, or NULL) receives the expected first states and transitions. */
unbraid_status ub_chain_smooth(const ub_chain_problem *problem, float *emissions, double *counts,
                               double *log_likelihood);

/* The most probable path, as one row. */
unbraid_status ub_chain_viterbi(const ub_chain_problem *problem, const float *emissions,
                                uint8_t *path);

#endif
