/* The hidden chain of one source. Its state is the time to the next beat and the length of the
 * interval in hand, or else that the source is lost. Only beats emit, so forward-backward steps
 * from beat to beat, as in a hidden semi-Markov model. */
#ifndef UB_CYCLE_H
#define UB_CYCLE_H

#include "cyclic/track.h"

/* The probability of losing the source after a beat, which then stays away for at least a period;
 * and that of finding it again in a cell. A loss comes every few minutes, and lasts some seconds.
 */
#define UB_CYCLE_LOSS 0.002
#define UB_CYCLE_RETURN (1.0 / (20 * UB_CYCLE_CELLS))

/* Likelihood ratios lie within e to this power of 1, so that two beats' product fits a float. */
#define UB_CYCLE_MOST_EVIDENCE 30.0F

/* With `wide`, intervals range from 0.4 to 2.4 periods; without, from 0.6 to 1.6. */
ub_cycle_moves ub_cycle_moves_of(ub_rhythm rhythm, bool wide);

/* Memory for one pass at a time. */
typedef struct {
    const ub_cyclic_kernels *kernels;
    size_t cells;     /* in hand: set it, up to the capacity, and fill as many `ratios` */
    float *ratios;    /* the likelihood of a beat in each cell, over that of none */
    float *posterior; /* the probability of a beat in each cell */
    float *shares, *mass, *lost;
    double *log_scales;
} ub_cycle;

/* Check the arena. */
ub_cycle ub_cycle_create(ub_arena *arena, size_t capacity);

/* The log-likelihood ratio of the chain, against no source. Sets the ratios to 1 for a period past
 * the last cell. */
double ub_cycle_forward(const ub_cycle *cycle, const ub_cycle_moves *moves);

/* The same, and fills the posterior, which has zeros for a period on either side. */
double ub_cycle_smooth(const ub_cycle *cycle, const ub_cycle_moves *moves);

#endif
