/* The variance of a pass's gradient, from the data and not from the model.
 *
 * A stretch is one lane of one block. The stretches' own gradients scatter by all that happens
 * within a few hundred samples. What is slower shows in the stretches' means, and adds what it
 * would between time-shifted copies of the sources (Bartlett's formula). */
#ifndef UB_PASS_SCATTER_H
#define UB_PASS_SCATTER_H

#include "pass/pass.h"

typedef struct {
    const ub_timeline *timeline;
    size_t n, stretches, lags;
    float *totals; /* n x 2 rows of stretches, in the order of time: of sources, then of scores */
    double *covariances; /* n x 3 x (lags + 1): their products at lags 0, 1... */
} ub_scatter;

/* Check the arena. */
ub_scatter ub_scatter_create(ub_arena *arena, const ub_timeline *timeline, size_t n);

/* Adds the gradient too, which is the sum of the stretches' own. */
void ub_scatter_add_block(const ub_scatter *scatter, const ub_pass_block *rows,
                          const ub_pass_sums *sums);

/* After the last block, turns the sums of squares into variances. */
void ub_scatter_conclude(const ub_scatter *scatter, ub_pool *pool, const ub_pass_sums *sums);

/* After that: the variance of two sources' covariance that their slow parts cause by chance. */
double ub_scatter_slow_covariance(const ub_scatter *scatter, size_t i, size_t j);

#endif
