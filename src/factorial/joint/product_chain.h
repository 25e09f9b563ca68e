/* The product chain: all chains as one, over their joint states. Its transition matrix is the
 * Kronecker product of theirs, and is applied one chain at a time.
 *
 * A row holds a number for each joint state and lane, at slot state x lanes + lane; the first
 * chain's state is the most significant. A lane is a block of time. With few joint states there
 * are as many lanes as a vector is wide; with many there is one, and vectors run along the states.
 * What belongs to a lane and not to a state is always a whole vector. */
#ifndef UB_PRODUCT_CHAIN_H
#define UB_PRODUCT_CHAIN_H

#include "base/isa.h"
#include "factorial/estimate.h"

enum { UB_MAX_CHAINS = 32 };

/* In bits: slots past the last state, and an impossible transition. */
#define UB_NO_STATE (-1e30F)
#define UB_IMPOSSIBLE (-1e20F)

/* One chain's factor of that product. If its stride is a vector or more, the matrices are states x
 * states. Otherwise they are bands, period x (2 states - 1) vectors: weights of the row shifted by
 * whole strides. */
typedef struct {
    size_t states;
    size_t stride; /* slots from one of its states to the next */
    size_t period; /* in vectors; 0 without bands */
    float *forward, *backward;
    /* In bits: rows of `states`, by the state before or after. Each table has two rows ahead of it,
     * for UB_UNKNOWN_STATE and UB_SEGMENT_START. */
    float *from, *to;
    size_t first;       /* in arrays over the states of all chains */
    size_t first_count; /* in floats */
} ub_factor;

typedef struct ub_product_kernels ub_product_kernels;

typedef struct {
    const ub_product_kernels *kernels;
    size_t width, lanes;
    size_t states, slots;
    size_t row;   /* slots, rounded up to whole vectors */
    size_t pitch; /* floats between rows; those between are zero, and may be read */
    size_t chains;
    size_t chain_states; /* summed over the chains */
    size_t count_floats;
    ub_factor factor[UB_MAX_CHAINS];
    uint8_t *digits; /* states x chains: each chain's state in each joint state */
    float *initial;  /* a row */
} ub_product_chain;

/* What a step needs to know of its lanes. */
typedef struct {
    const int32_t *live; /* all bits set where the lane has a sample */
    const int32_t *ends; /* the same where no sample follows in its segment */
    float *scratch;      /* chains + 3 rows */
} ub_lanes;

struct ub_product_kernels {
    size_t width;

    /* Turns a row of log2 emissions into filtered probabilities, and moves `predicted` on a step.
     * Adds the log2 likelihood to `bits` (a vector). */
    void (*filter)(const ub_product_chain *product, ub_lanes lanes, float *row, float *predicted,
                   double *bits);

    /* Turns filtered probabilities into posteriors, given those of the next step, `later`, which
     * sum to `total` (a vector, updated). Adds to `counts` unless it is NULL. */
    void (*smooth)(const ub_product_chain *product, ub_lanes lanes, float *row, const float *later,
                   float *total, float *counts);

    /* The Viterbi form of `filter`, for a product chain that was set to logarithms. */
    void (*relax)(const ub_product_chain *product, ub_lanes lanes, float *row, float *predicted);

    /* Picks each lane's state by the row plus a term for each chain's state, all in bits (`terms`:
     * chain_states vectors). It is the best, or drawn by `uniform` (two vectors) if that is given.
     */
    void (*choose)(const ub_product_chain *product, const float *row, const float *terms,
                   const float *uniform, float *scratch, int32_t *chosen);

    /* Sums a row over all chains but one, for each: chain_states vectors. */
    void (*marginals)(const ub_product_chain *product, const float *row, float *scratch,
                      float *result);
};

UB_DECLARE_KERNELS(ub_product_kernels)

/* For at most UB_MAX_CHAINS sources. Check the arena. */
void ub_product_create(ub_arena *arena, const ub_estimate *estimate, ub_isa isa,
                       ub_product_chain *product);

/* Takes the estimate's chains, as probabilities or for the Viterbi recursion. */
void ub_product_set(const ub_product_chain *product, const ub_estimate *estimate, bool logarithms);

/* Zeroed rows. Check the arena. */
float *ub_product_rows(ub_arena *arena, const ub_product_chain *product, size_t count);

/* Adds the expected transitions that `smooth` counted to `pairs`. */
void ub_product_pairs(const ub_product_chain *product, const ub_estimate *estimate,
                      const double *counts, double *pairs);

/* Sets the first lanes of `terms` to the log2 probability of coming from the joint state `before`
 * and going to `after`. Either may be UB_UNKNOWN_STATE; `before` may be UB_SEGMENT_START. */
enum { UB_UNKNOWN_STATE = -1, UB_SEGMENT_START = -2 };
void ub_product_terms(const ub_product_chain *product, size_t lanes, const int32_t *before,
                      const int32_t *after, float *terms);

#endif
