/* An unmixing matrix that moves by relative steps, W <- (I + E) W. Steps and gradients are n x n.
 */
#ifndef UB_UNMIXING_H
#define UB_UNMIXING_H

#include "base/memory.h"

typedef struct {
    size_t n;
    double *matrix; /* n x n, the caller's */
    double *trial;
    double *scratch;
    int *pivots;
} ub_unmixing;

/* Check the arena. */
ub_unmixing ub_unmixing_create(ub_arena *arena, size_t n, double *matrix);

/* Sets the trial matrix, to the matrix itself if `step` is NULL. Returns its log |det|. */
double ub_unmixing_try(const ub_unmixing *unmixing, const double *step);
void ub_unmixing_accept(const ub_unmixing *unmixing);

/* The factor, at most 1, that keeps a step within the reach of the quadratic model. `variance` (n)
 * is that of the sources. */
double ub_step_reach(size_t n, const double *variance, const double *step);

/* A Newton step's length in standard errors, for the source that it moves most. */
double ub_step_movement(size_t n, const double *step, const double *gradient);

#endif
