/* Exact EM, accelerated. An E-step gives the likelihood's gradient as well as the M-step, so once
 * EM has found the hill, L-BFGS climbs it, preconditioned by the information given the states. That
 * does not count the sources as missing data, which is what freezes EM as the noise falls. */
#ifndef UB_ASCENT_H
#define UB_ASCENT_H

#include "base/lbfgs.h"
#include "factorial/exact.h"
#include "factorial/update.h"

typedef struct {
    ub_exact *exact;
    const ub_rules *rules;
    const ub_estimate *estimate;
    ub_expected expected; /* for the estimate */
    ub_estimate trial;
    ub_expected tried;
    ub_lbfgs lbfgs;
    size_t em_steps;
    bool climbing;
    unbraid_status status;          /* of the passes so far */
    double *noise_factor;           /* channels x channels: of the estimate */
    ub_estimate inverse_curvatures; /* of all but the mixing */
    double *column_factors;         /* of the columns' information */
    double *scratch;
} ub_climb;

/* It points to itself, and must stay where it is. Check the arena. */
void ub_climb_create(ub_arena *arena, ub_exact *exact, const ub_rules *rules,
                     const ub_estimate *estimate, ub_climb *climb);

/* Evaluates the estimate. The objective, NaN if there is none, is in climb->lbfgs. */
unbraid_status ub_climb_begin(ub_climb *climb);

/* A ub_stepper. It never lowers the objective by more than rounding. */
unbraid_status ub_climb_step(void *state, ub_step *step);

#endif
