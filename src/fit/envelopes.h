/* Whether a chain that all sources share is worth trying. */
#ifndef UB_ENVELOPES_H
#define UB_ENVELOPES_H

#include "unmix/problem.h"

/* Tests whether the innovations of a fit's sources change their sizes together, in either
 * direction.
 */
unbraid_status ub_envelopes_agree(const ub_problem *problem, const ub_linear_fit *fit, bool *agree);

#endif
