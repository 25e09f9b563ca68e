/* Sources that a fit cannot tell apart lie at whatever angle its start or chance has given them. If
 * they were filtered alike, their samples and their differences each keep a little of their
 * densities. Together, and with the other sources gone, that is often enough. */
#ifndef UB_LEFTOVERS_H
#define UB_LEFTOVERS_H

#include "unmix/problem.h"

/* Turns each such group of a finished fit to where a witness has it, if that claims less leakage.
 * The sources then get new models. */
unbraid_status ub_part_leftovers(const ub_problem *problem, ub_linear_fit *fit);

#endif
