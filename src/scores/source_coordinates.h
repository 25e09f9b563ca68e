/* A source's parameters as a vector that the optimiser may move freely: the means, the logarithms
 * of the variances, and the filters. */
#ifndef UB_SOURCE_COORDINATES_H
#define UB_SOURCE_COORDINATES_H

#include "scores/source_pass.h"

typedef struct {
    size_t means, variances, filters; /* the number of each; 0 where they are held */

    double *inverse_curvatures; /* of the means, then the variances */
    double *lag_means;          /* states x order: the mean of each lag in each state */
    /* filters x order x order: the weighted covariances of the lags about those means, per unit of
     * weight, and their Cholesky factors. */
    double *grams, *factors;
    double *weights; /* filters: the sum of g p over a filter's states */
} ub_source_coordinates;

/* Check the arena. */
ub_source_coordinates ub_source_coordinates_create(ub_arena *arena, const ub_source *source,
                                                   bool centred, ub_parts held);

static inline size_t ub_source_coordinate_count(const ub_source_coordinates *coordinates) {
    return coordinates->means + coordinates->variances + coordinates->filters;
}

void ub_source_move(const ub_source_coordinates *coordinates, const double *step,
                    const ub_source *source);

/* Adds the dither's and the priors' share to `misfit` and `filter_pull`, as the functions below
 * need it. Returns the log prior of what is not held. */
double ub_source_add_priors(const ub_source_coordinates *coordinates, const ub_source *source,
                            ub_source_sums sums);

void ub_source_gradient(const ub_source_coordinates *coordinates, ub_source_sums sums,
                        double *gradient);

/* The filters' part is renewed only if the sums have `lag_grams`. */
void ub_source_measure(const ub_source_coordinates *coordinates, const ub_source *source,
                       ub_source_sums sums, bool lag_grams);

void ub_source_precondition(const ub_source_coordinates *coordinates, const ub_source *source,
                            double *vector);

#endif
