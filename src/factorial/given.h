/* What the user knows: the parts of an init, and numbers of states. */
#ifndef UB_FACTORIAL_GIVEN_H
#define UB_FACTORIAL_GIVEN_H

#include "factorial/constraints.h"

/* Whether a model gives all that tells one hill from another. */
bool ub_is_whole(const unbraid_model *given);

/* The states that a source was given or asked to have, or 0 if they are free. */
size_t ub_states_asked(const unbraid_settings *settings, size_t source);

/* Refuses numbers of states that contradict the init's. */
unbraid_status ub_check_states(const unbraid_settings *settings, unbraid_error *error);

/* Takes over the given parts, fits the scale of the others to them, and matches the data's mean.
 * `scratch` is of ub_update_scratch. */
void ub_start_conform(ub_factorial_problem problem, const ub_estimate *estimate, double *scratch);

#endif
