#include "base/lbfgs.h"

#include <math.h>
#include <string.h>

#include "base/linalg.h"

ub_lbfgs ub_lbfgs_create(ub_arena *arena, const ub_ascent *ascent, void *context, size_t size,
                         size_t capacity) {
    return (ub_lbfgs){
        .ascent = ascent,
        .context = context,
        .size = size,
        .capacity = capacity,
        .gradient = UB_NEW(arena, size, double),
        .trial_gradient = UB_NEW(arena, size, double),
        .direction = UB_NEW(arena, size, double),
        .steps = UB_NEW(arena, capacity * size, double),
        .changes = UB_NEW(arena, capacity * size, double),
        .products = UB_NEW(arena, capacity, double),
        .weights = UB_NEW(arena, capacity, double),
    };
}

void ub_lbfgs_forget(ub_lbfgs *lbfgs) {
    lbfgs->remembered = 0;
    lbfgs->aimed = false;
}

void ub_lbfgs_evaluate(ub_lbfgs *lbfgs) {
    lbfgs->aimed = false;
    lbfgs->objective = lbfgs->ascent->try_step(lbfgs->context, NULL, lbfgs->gradient);
    lbfgs->ascent->accept(lbfgs->context);
}

/* What the preconditioner should be multiplied by to fit the last step. */
static double preconditioner_scale(const ub_lbfgs *lbfgs) {
    if (lbfgs->remembered == 0) {
        return 1;
    }
    const double *change = lbfgs->changes + lbfgs->newest * lbfgs->size;
    double *scratch = lbfgs->trial_gradient;
    memcpy(scratch, change, lbfgs->size * sizeof *change);
    lbfgs->ascent->precondition(lbfgs->context, scratch);
    return fmin(fmax(lbfgs->products[lbfgs->newest] / ub_dot(lbfgs->size, change, scratch), 0.1),
                10);
}

/* The two-loop recursion. */
static void find_direction(ub_lbfgs *lbfgs) {
    const size_t size = lbfgs->size;
    double *direction = lbfgs->direction;
    memcpy(direction, lbfgs->gradient, size * sizeof *direction);
    for (size_t age = 0; age < lbfgs->remembered; age++) {
        const size_t i = (lbfgs->newest + lbfgs->capacity - age) % lbfgs->capacity;
        lbfgs->weights[i] = ub_dot(size, lbfgs->steps + i * size, direction) / lbfgs->products[i];
        ub_add_scaled(size, -lbfgs->weights[i], lbfgs->changes + i * size, direction);
    }
    lbfgs->ascent->precondition(lbfgs->context, direction);
    ub_scale(size, preconditioner_scale(lbfgs), direction);
    for (size_t age = lbfgs->remembered; age-- > 0;) {
        const size_t i = (lbfgs->newest + lbfgs->capacity - age) % lbfgs->capacity;
        const double seen = ub_dot(size, lbfgs->changes + i * size, direction) / lbfgs->products[i];
        ub_add_scaled(size, lbfgs->weights[i] - seen, lbfgs->steps + i * size, direction);
    }
    lbfgs->movement = lbfgs->ascent->restrain(lbfgs->context, direction);
}

/* Keeps the step just taken, if the objective curved the right way along it. */
static void remember(ub_lbfgs *lbfgs) {
    const size_t size = lbfgs->size;
    const double before = ub_dot(size, lbfgs->direction, lbfgs->gradient);
    const double product = before - ub_dot(size, lbfgs->direction, lbfgs->trial_gradient);
    if (lbfgs->capacity > 0 && product > 0.02 * fabs(before)) {
        const size_t i = lbfgs->newest = (lbfgs->newest + 1) % lbfgs->capacity;
        memcpy(lbfgs->steps + i * size, lbfgs->direction, size * sizeof(double));
        memcpy(lbfgs->changes + i * size, lbfgs->gradient, size * sizeof(double));
        ub_add_scaled(size, -1, lbfgs->trial_gradient, lbfgs->changes + i * size);
        lbfgs->products[i] = product;
        lbfgs->remembered = ub_min(lbfgs->remembered + 1, lbfgs->capacity);
    }
}

/* Tries the direction at falling lengths. The movement is that of the full step, so that a search
 * in trouble never looks converged. */
static bool search(ub_lbfgs *lbfgs, size_t tries, ub_step *step) {
    if (!lbfgs->aimed) {
        find_direction(lbfgs);
    }
    lbfgs->aimed = false;
    step->movement = lbfgs->movement;
    /* In a curved valley full steps fail one after another, so a shortened one grows back slowly.
     */
    lbfgs->share = lbfgs->remembered > 0 ? fmin(2 * lbfgs->share, 1) : 1;
    ub_scale(lbfgs->size, lbfgs->share, lbfgs->direction);
    for (size_t i = 0; i < tries; i++) {
        const double slope = ub_dot(lbfgs->size, lbfgs->direction, lbfgs->gradient);
        if (!(slope > 0)) {
            return false;
        }
        const double objective =
            lbfgs->ascent->try_step(lbfgs->context, lbfgs->direction, lbfgs->trial_gradient);
        const double gain = objective - lbfgs->objective;
        if (gain > -lbfgs->rounding && isfinite(gain)) {
            remember(lbfgs);
            double *spare = lbfgs->gradient;
            lbfgs->gradient = lbfgs->trial_gradient;
            lbfgs->trial_gradient = spare;
            lbfgs->objective = objective;
            lbfgs->ascent->accept(lbfgs->context);
            return true;
        }
        /* The peak of the parabola through what is known; fmax passes over a NaN. */
        const double shrink = fmin(fmax(0.5 * slope / (slope - gain), 0.1), 0.5);
        lbfgs->share *= shrink;
        ub_scale(lbfgs->size, shrink, lbfgs->direction);
    }
    return false;
}

double ub_lbfgs_remaining(ub_lbfgs *lbfgs) {
    find_direction(lbfgs);
    lbfgs->aimed = true;
    if (lbfgs->remembered == 0) {
        return lbfgs->movement;
    }
    double *plain = lbfgs->trial_gradient;
    memcpy(plain, lbfgs->gradient, lbfgs->size * sizeof *plain);
    lbfgs->ascent->precondition(lbfgs->context, plain);
    return fmax(lbfgs->movement, lbfgs->ascent->restrain(lbfgs->context, plain));
}

unbraid_status ub_lbfgs_step(void *state, ub_step *step) {
    ub_lbfgs *lbfgs = state;
    if (lbfgs->remembered == 0 || !search(lbfgs, 3, step)) {
        lbfgs->remembered = 0;
        step->stalled = !search(lbfgs, 8, step);
    }
    step->objective = lbfgs->objective;
    return UNBRAID_OK;
}
