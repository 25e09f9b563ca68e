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

/* The same two for a piece of a timeline. Each of the `edges` has a value per state. */
unbraid_status ub_chain_smooth_piece(const ub_chain_problem *problem, ub_edges edges,
                                     float *emissions, double *counts, double *log_likelihood);

/* Where a piece's paths meet its neighbours'. Arrays are over the states, and any may be NULL. */
typedef struct {
    const float *before; /* log2: the scores of the best paths at the sample before the piece */
    float *after;        /* result: those at its last sample */
    uint8_t *origins;    /* result: the state before the piece of the best path to each last one */
    uint8_t *last;       /* the path's last state: a result beside `origins`, and else given */
} ub_path_ends;

unbraid_status ub_chain_viterbi_piece(const ub_chain_problem *problem, ub_path_ends ends,
                                      const float *emissions, uint8_t *path);

#endif
