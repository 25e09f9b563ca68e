/* What inference costs, and so which kind to use. */
#ifndef UB_COST_H
#define UB_COST_H

#include "factorial/estimate.h"

/* Work is in operations a sample, of which a core does some tens of billions a second. */
typedef struct {
    double joint_states;
    double joint_work, joint_bytes;
    double field_work;
    bool possible; /* the joint states are within the limits */
} ub_cost;

ub_cost ub_cost_of(const ub_observed *observed, const ub_estimate *estimate);

/* Whether to work on the joint states unasked: for the many passes of a fit, or for a single one.
 */
bool ub_joint_is_affordable(const ub_observed *observed, const ub_estimate *estimate, bool fitting);

/* Refuses exact inference past the limits, with its cost and the alternative. */
unbraid_status ub_check_exact(const ub_observed *observed, const ub_estimate *estimate,
                              unbraid_error *error);

#endif
