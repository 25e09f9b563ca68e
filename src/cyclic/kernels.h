/* The vector loops of the cyclic model. */
#ifndef UB_CYCLIC_KERNELS_H
#define UB_CYCLIC_KERNELS_H

#include <stddef.h>

#include "base/isa.h"

/* The chain's time step, a cell, is this part of the source's usual period, so that the chain is
 * the same at every rate. An interval may change by UB_CYCLE_BAND cells from one beat to the next;
 * a larger change is a jump. */
enum { UB_CYCLE_CELLS = 48, UB_CYCLE_BAND = 5, UB_CYCLE_LONGEST = 116 };

/* P(next interval e | interval d) = stay[d] change[|e - d|] pull[e] + jump fresh[e], in cells. */
typedef struct {
    size_t shortest, longest; /* at least UB_LANES, so that a block's cells are independent */
    float change[UB_CYCLE_BAND + 1];
    float jump;
    float stay[UB_CYCLE_LONGEST + 1], pull[UB_CYCLE_LONGEST + 1], fresh[UB_CYCLE_LONGEST + 1];
} ub_cycle_moves;

/* The messages of one pass. Both arrays point at the block of UB_LANES cells in hand. */
typedef struct {
    float *shares; /* row d, `stride` apart: the message for interval d, over the cell's mass */
    size_t stride;
    const float *mass;
} ub_cycle_block;

typedef struct {
    /* out[t] += sum over l of taps[l] in[t + l]. */
    void (*filter)(size_t count, const float *in, size_t length, const float *taps, float *out);
    float (*dot)(size_t count, const float *a, const float *b);

    /* out[t] += a[t] b[t]. */
    void (*add_product)(size_t count, const float *a, const float *b, float *out);

    /* Replaces the score u by the log-likelihood ratio of a template of information q, whose
     * amplitude has mean 1 and this variance, and is at least `least`. Both arrays are padded to a
     * multiple of UB_LANES. */
    void (*log_ratios)(size_t count, float variance, float least, const float *q, float *u);

    /* out = exp(min(in, most)), padded likewise. */
    void (*ratios)(size_t count, float most, const float *in, float *out);

    /* A block of the forward pass. `found` enters from the lost state; `arriving` gets the mass
     * that reaches each cell. */
    void (*forward)(const ub_cycle_moves *moves, ub_cycle_block block, const float *found,
                    float *arriving);

    /* A block of the backward pass, which overwrites the forward shares. `lost` is the value of
     * losing the beat. `leaving` gets each cell's mass, and `onward` its value under the forward
     * shares. */
    void (*backward)(const ub_cycle_moves *moves, ub_cycle_block block, const float *lost,
                     float *leaving, float *onward);
} ub_cyclic_kernels;

UB_DECLARE_KERNELS(ub_cyclic_kernels)

#endif
