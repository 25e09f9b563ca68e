/* The passes over a truth and a result that their scores come from. Both have the same length. */
#ifndef UB_TALLIES_H
#define UB_TALLIES_H

#include "base/job.h"

/* Of the true sources and then the estimates, over the samples where none is missing: `centre`
 * (both) gets the means, and `moments` (both x both) the covariances times the sample count. */
unbraid_status ub_tally_moments(ub_job *job, const unbraid_data *truth,
                                const unbraid_data *estimates, double *centre, double *moments);

/* Adds to `together` (true state x estimated state x true sources, with UNBRAID_MAX_STATES states)
 * how often each pair is seen. `estimate_of` is negative for a source without a match. */
unbraid_status ub_tally_states(ub_job *job, const unbraid_separation *truth,
                               const unbraid_separation *result, const int *estimate_of,
                               double *together);

#endif
