/* The one way to take what the user knows: the sources of an init, and numbers of states. */
#ifndef UB_GIVEN_H
#define UB_GIVEN_H

#include "unmix/problem.h"

/* The settings' init, or NULL. That of a fit which was interrupted before it had chosen its sizes
 * is only a start, and counts as none here. */
const unbraid_model *ub_described(const unbraid_settings *settings);

/* Whether the problem's rows are the sources, so that no start is needed. */
bool ub_rows_are_known(const ub_problem *problem);

/* Whether the settings say something of a particular source, which a blind fit has yet to find. */
bool ub_tells_sources_apart(const unbraid_settings *settings, const ub_linear_fit *fit);

/* Sets the wishes that hold for all sources alike. */
void ub_wish_blindly(const unbraid_settings *settings, ub_linear_fit *fit);

/* Puts the rows of a blind fit in the order, sign and scale of the described sources. Gives the
 * groups the parts that are described, and sets their wishes and what is held. `open` receives
 * whether anything is left to search for. */
unbraid_status ub_take_given(const ub_problem *problem, ub_linear_fit *fit, bool *open);

#endif
