/* The rest of a total: all that no given source stands for. */
#ifndef UB_REST_H
#define UB_REST_H

#include "factorial/observed.h"

/* On one channel, noise cannot be told from the sources' own. It must be positive all the same, so
 * it is kept at this share of a variance that matters. */
#define UB_NOISE_FLOOR 1e-2

/* A total's values and steps, in its own units. */
typedef struct {
    double least;   /* value */
    double quiet;   /* the lower quartile of the steps that are not 0 */
    double largest; /* step */
} ub_total_sizes;

unbraid_status ub_measure_total(const ub_observed *observed, ub_total_sizes *sizes,
                                unbraid_error *error);

/* Makes a blank source a level that holds and jumps. Its states are steps of ever larger size,
 * which together have a heavy tail, and a last one in which nothing else is on. Check the arena. */
void ub_make_rest(ub_arena *arena, ub_total_sizes sizes, double gain, unbraid_source *rest);

/* Adds a state for each level that the rest keeps coming back to, such as the base load. Its jitter
 * there is white, and would else be taken for an appliance's. `values` are the rest's, as first
 * decoded, and are spoilt; `quiet` is in their units. Check the arena. */
void ub_add_levels(ub_arena *arena, double quiet, size_t count, double *values,
                   unbraid_source *rest);

#endif
