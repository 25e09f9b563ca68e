/* What inference costs, and so which kind to use. */
#ifndef UB_FACTORIAL_METHOD_H
#define UB_FACTORIAL_METHOD_H

#include "factorial/constraints.h"

/* Work is in operations a sample, of which a core does some tens of billions a second. */
typedef struct {
    double joint_states;
    double joint_work, joint_bytes;
    double mean_field_work;
    bool possible; /* the joint states are within the limits */
    /* They are worth it unasked: for the many passes of a fit, and for a single one. */
    bool suits_fit, suits_pass;
} ub_cost;

ub_cost ub_cost_of(const ub_observed *observed, const ub_estimate *estimate);

typedef struct {
    const ub_observed *observed;
    const ub_constraints *constraints; /* not needed to decode */
    unbraid_algorithm algorithm;       /* never AUTO */
    bool joint;                        /* on the joint states, or else source by source */
    bool anneal;                       /* a stochastic algorithm cools into EM or mean field */
    uint64_t seed;
    ub_pool *pool;
    unbraid_error *error;
} ub_method;

/* The settings' algorithm, or the best that is affordable for a fit or else a single pass. Leaves
 * the constraints NULL. Refuses exact EM past its limits, with its cost and the alternative. */
unbraid_status ub_choose_method(const ub_job *job, const ub_observed *observed,
                                const ub_estimate *estimate, bool fitting, ub_method *method);

#endif
