/* The one optimiser. An unmixing and a score's parameters move together in quasi-Newton steps,
 * because EM alone creeps where states overlap. */
#ifndef UB_OPTIMISER_H
#define UB_OPTIMISER_H

#include "base/lbfgs.h"
#include "scores/groups.h"
#include "scores/unmixing.h"

/* Its vectors hold E (n x n) if the unmixing moves, then the score's coordinates. */
typedef struct {
    ub_score *score;
    ub_unmixing unmixing; /* its matrix is NULL if the rows are the sources */
    ub_pass *pass;
    ub_lbfgs lbfgs;
    unsigned extra;    /* UB_SUM_ flags that every pass adds; the caller may change them */
    unsigned measured; /* those of `sums`, if these are of the estimate; else 0 */
    ub_pass_sums sums;

    unsigned wanted; /* of the last pass */
    bool renews;     /* the next pass is for the curvature too */
    size_t passes, steps, steps_since_renewal;
    double objective_at_renewal, trial_objective;
} ub_optimiser;

typedef struct {
    ub_pool *pool;
    const ub_signal *signal;
    ub_score *score;  /* may be NULL if the arena has failed */
    double *unmixing; /* changed in place; or NULL */
    unsigned extra;
} ub_optimiser_plan;

/* Evaluates the start. The optimiser lives in the arena, and must stay where it is. */
unbraid_status ub_optimiser_begin(ub_optimiser *optimiser, ub_arena *arena, ub_optimiser_plan plan,
                                  unbraid_error *error);

/* The same with the score that the plan's groups call for. Fills in the plan's timeline, and raises
 * its warm-up to the highest order. */
unbraid_status ub_optimiser_begin_groups(ub_optimiser *optimiser, ub_arena *arena,
                                         const ub_signal *signal, ub_score_plan plan,
                                         unbraid_error *error);

/* A ub_stepper on an optimiser. Its movement is the distance that is left. */
unbraid_status ub_optimiser_step(void *state, ub_step *step);

/* Lets the score's parameters rest, or move again. */
void ub_optimiser_rest(ub_optimiser *optimiser, bool resting);

/* Moves by `step`, which may be NULL, whatever that does to the objective, and renews the
 * curvature. False, with no move made, if the objective there is not finite. */
bool ub_optimiser_jump(ub_optimiser *optimiser, double *step);

/* Fills the L-BFGS's trial gradient at `step` from the estimate, which stays. */
void ub_optimiser_try(ub_optimiser *optimiser, const double *step);

/* Makes `sums` hold these at the estimate, by a pass if they do not yet. */
bool ub_optimiser_measure(ub_optimiser *optimiser, unsigned wanted);

/* Fills `step` with the preconditioned gradient: Newton's step for E, and about EM's for the rest.
 */
void ub_optimiser_plain_step(const ub_optimiser *optimiser, double *step);

#endif
