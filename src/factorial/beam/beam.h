/* A beam over the joint states of a one-channel model whose sources may have filters.
 *
 * Given the path of every chain, the sources are jointly Gaussian, and a Kalman filter follows
 * them. The beam keeps the likeliest joint states, each with such a filter. Where several paths
 * lead into one joint state their weights add, and the likeliest one's filter goes on (per-survivor
 * processing). So it is exact for sources without filters, if it is wide enough. */
#ifndef UB_BEAM_H
#define UB_BEAM_H

#include "factorial/beam/branch.h"

typedef struct {
    uint16_t parent, child; /* hypotheses before and after the sample */
    float share;            /* of the child's weight */
    float score, precision; /* the prediction's error, and 1, over its variance; 0 in a gap */
} ub_edge;

/* What the way back needs of one sample. The caller gives the arrays room for `width`. */
typedef struct {
    size_t nodes, edges;
    bool full;        /* the beam was too narrow for all that might matter */
    uint8_t *states;  /* nodes x chains */
    float *means;     /* nodes x chains: given the samples up to this one */
    uint16_t *before; /* nodes: the parent on the likeliest path */
    ub_edge *edge;    /* about in falling order of weight */
} ub_beam_step;

typedef struct {
    ub_branches branches;
    size_t count;
    ub_hypothesis *now, *next;
    uint16_t *slots; /* a hash table of 1 + the child with a key */
    size_t slot_mask;
    uint64_t *keys;  /* children */
    double *weights; /* children */
} ub_beam;

/* Check the arena. */
ub_beam ub_beam_create(ub_arena *arena, const ub_moves *moves, size_t width);

/* Before a segment. What the filters remember is unknown, on the scale of `size` in the channel. */
void ub_beam_begin(ub_beam *beam, double size);

/* Takes a sample, NaN in a gap, and returns its log-likelihood given those before. */
double ub_beam_advance(ub_beam *beam, double value, ub_beam_step *step);

#endif
