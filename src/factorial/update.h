/* The M-step. */
#ifndef UB_FACTORIAL_UPDATE_H
#define UB_FACTORIAL_UPDATE_H

#include "factorial/constraints.h"

/* The doubles of scratch that it needs, which are enough for ub_log_prior and the starts too. */
size_t ub_update_scratch(const ub_estimate *estimate);

/* In place, from the sums that were found for this estimate. `heading`, if given, keeps
 * the mixing's last change; while changes go the same way, they are lengthened. */
void ub_update(const ub_constraints *constraints, const ub_statistics *expected,
               const ub_estimate *estimate, double *heading, double *scratch);

#endif
