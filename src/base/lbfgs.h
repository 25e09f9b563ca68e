/* Preconditioned L-BFGS ascent with backtracking. Vectors are in coordinates relative to the
 * current estimate, which the problem keeps. */
#ifndef UB_LBFGS_H
#define UB_LBFGS_H

#include "base/loop.h"
#include "base/memory.h"

typedef struct {
    /* Evaluates the estimate moved by `step`, or the estimate itself if that is NULL. Returns the
     * objective there, which may be NaN, and fills the gradient. */
    double (*try_step)(void *context, const double *step, double *gradient);

    /* Makes the point last tried the estimate. */
    void (*accept)(void *context);

    /* Multiplies a vector by a positive definite guess at the inverse curvature. */
    void (*precondition)(void *context, double *vector);

    /* Shortens a step that the curvature cannot be trusted for, and returns its length in standard
     * errors. */
    double (*restrain)(void *context, double *step);
} ub_ascent;

typedef struct {
    const ub_ascent *ascent;
    void *context;
    size_t size, capacity;
    size_t remembered, newest;
    double rounding; /* changes of the objective below this are noise */
    double objective;
    double *gradient, *trial_gradient, *direction;
    double *steps, *changes; /* capacity x size: past steps, and the fall in gradient over each */
    double *products, *weights;
    bool aimed;      /* `direction` is the next step */
    double movement; /* its length in standard errors */
    double share;    /* of its direction, that the last step took */
} ub_lbfgs;

/* Remembers up to `capacity` steps; with none it takes the preconditioner's own. Check the arena.
 */
ub_lbfgs ub_lbfgs_create(ub_arena *arena, const ub_ascent *ascent, void *context, size_t size,
                         size_t capacity);

/* Evaluates the estimate, as is needed first and whenever the objective has changed. */
void ub_lbfgs_evaluate(ub_lbfgs *lbfgs);

/* Drops the remembered steps, as is needed once the estimate was moved from outside. */
void ub_lbfgs_forget(ub_lbfgs *lbfgs);

/* How far the optimum still seems to be, in standard errors: the longer of the next step and the
 * one that the preconditioner alone would take. */
double ub_lbfgs_remaining(ub_lbfgs *lbfgs);

/* One iteration: a ub_stepper whose state is the ub_lbfgs. It never fails. */
unbraid_status ub_lbfgs_step(void *state, ub_step *step);

#endif
