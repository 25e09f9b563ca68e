/* Kernels for a hidden Markov chain on one block. Each lane is a stretch of time of its own.
 * Arrays over states have one row per state. */
#ifndef UB_MARKOV_H
#define UB_MARKOV_H

#include "chain/timeline.h"
#include "unbraid.h"

/* A chain in single precision. Probabilities are at least 1e-12, and an emission is at least 2^-80
 * of the best one at its sample, so that no sample is impossible and nothing underflows. */
typedef struct {
    size_t states;
    bool memoryless; /* `initial` and all rows of `transitions` are the same */
    float initial[UNBRAID_MAX_STATES];
    float transitions[UNBRAID_MAX_STATES * UNBRAID_MAX_STATES]; /* states x states */
} ub_markov;

/* What passes between neighbouring stretches: states x UB_LANES each, about the state at the first
 * step after a cut. */
typedef struct {
    const float *entering; /* its probabilities given all before the block; NULL for `initial` */
    const float *beyond;   /* the likelihood of all after the block, to any scale; NULL for flat */
    float *leaving;        /* optional result: `entering` for the next stretch */
    float *onward;         /* optional result: `beyond` for the previous stretch */
} ub_edges;

/* A stretch as a whole, given that its first state is i: the log-likelihood in bits (states x
 * UB_LANES), and the probabilities of the state after it (states x states x UB_LANES). */
typedef struct {
    double *bits;
    float *leaving;
} ub_transfer;

/* Backpointers of 5 bits, this many to a word. */
enum { UB_POINTERS_PER_WORD = 6 };

typedef struct {
    /* Turns log2 emissions into ratios to each sample's largest, all 1 where it is not live.
     * Returns the sum of the largest, in nats. The kernels below take these ratios. */
    double (*exponentiate)(size_t states, ub_block block, float *emissions, size_t stride);

    /* Forward-backward. Replaces the emissions by posteriors, 0 where a sample is not live. Adds
     * the expected first states and transitions to `counts` (states + states x states) unless it
     * is NULL. Returns the log-likelihood of the ratios given `entering`, in nats. `scratch` holds
     * 2 * states * UB_BLOCK_STRIDE floats. */
    double (*smooth)(const ub_markov *chain, ub_block block, ub_edges edges, float *emissions,
                     size_t stride, float *scratch, double *counts);

    void (*transfer)(const ub_markov *chain, ub_block block, const float *emissions, size_t stride,
                     ub_transfer result);

    /* Advances the Viterbi recursion over log2 emissions. `scores` (states x UB_LANES) belong to
     * the step before the block, then to its last. `log_chain` holds log2 probabilities. Pointers
     * are steps x words x UB_LANES. */
    void (*viterbi)(const ub_markov *log_chain, ub_block block, const float *emissions,
                    size_t stride, float *scores, int32_t *pointers);
} ub_markov_kernels;

UB_DECLARE_KERNELS(ub_markov_kernels)

#endif
