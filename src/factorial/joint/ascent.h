/* Exact EM, accelerated. An E-step gives the likelihood's gradient as well as the M-step, so once
 * EM has found the hill, L-BFGS climbs it, preconditioned by the information within typical states.
 * That does not count the sources as missing data, which is what freezes EM as the noise falls. */
#ifndef UB_ASCENT_H
#define UB_ASCENT_H

#include "base/lbfgs.h"
#include "factorial/joint/exact.h"
#include "factorial/update.h"

typedef struct {
    ub_exact *exact;
    const ub_constraints *constraints;
    const ub_estimate *estimate;
    ub_statistics expected; /* for the estimate */
    ub_estimate trial;
    ub_statistics tried;
    ub_lbfgs lbfgs;
    size_t em_steps;
    bool accelerating;
    unbraid_status status;          /* of the passes so far */
    double *noise_factor;           /* channels x channels: of the estimate */
    double *within;                 /* channels x channels: its covariance within states */
    ub_estimate inverse_curvatures; /* for the mixing, their roots in units of that covariance */
    double *scratch;
} ub_exact_em;

/* It points to itself, and must stay where it is. Check the arena. */
void ub_exact_em_create(ub_arena *arena, ub_exact *exact, const ub_constraints *constraints,
                        const ub_estimate *estimate, ub_exact_em *self);

/* Evaluates the estimate. The objective, NaN if there is none, is in self->lbfgs. */
unbraid_status ub_exact_em_begin(ub_exact_em *self);

/* A ub_stepper. It never lowers the objective by more than rounding. */
unbraid_status ub_exact_em_step(void *state, ub_step *step);

#endif
