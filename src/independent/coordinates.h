/* A source's parameters as a vector that an optimiser may move freely: the means, the logarithms of
 * the variances, the logits of the transitions, and the filters. The preconditioner is such that a
 * first step is the EM update. */
#ifndef UB_COORDINATES_H
#define UB_COORDINATES_H

#include "independent/source.h"

size_t ub_source_coordinates(const ub_source *source);

/* The same less the redundant logits, for BIC. */
size_t ub_source_freedoms(const ub_source *source);

/* Sets `moved`, of the same sizes, to the source after a step, or to a copy if `step` is NULL. */
void ub_source_move(const ub_source *source, const double *step, const ub_source *moved);

/* Fills the gradient of the log-likelihood and prior, and returns the log prior. */
double ub_source_gradient(const ub_source *source, ub_source_sums sums, double *gradient);

typedef struct {
    double *diagonal;  /* inverse curvatures of all coordinates but the filters */
    double *lag_means; /* states x order: the mean of each lag in each state */
    /* filters x order x order: the weighted covariances of the lags about those means, per unit of
     * weight, and their Cholesky factors. */
    double *grams, *factors;
    double *weights; /* filters: the sum of g p over a filter's states */
} ub_source_curvature;

/* Check the arena. */
ub_source_curvature ub_source_curvature_create(ub_arena *arena, const ub_source *source);

/* The filters' part is renewed only if the sums are from a pass for it. */
void ub_source_measure(const ub_source *source, ub_source_sums sums, bool filter_curvature,
                       const ub_source_curvature *curvature);

void ub_source_precondition(const ub_source *source, const ub_source_curvature *curvature,
                            double *vector);

/* Limits how far a step takes variances and probabilities. */
void ub_source_restrain(const ub_source *source, double *step);

#endif
