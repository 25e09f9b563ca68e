/* Sources and cleaned channels as matrix products, in double, a chunk of samples at a time. */
#ifndef UB_LINEAR_H
#define UB_LINEAR_H

#include "base/job.h"

/* sources = unmixing (x - mean). */
unbraid_status ub_unmix(ub_job *job, const unbraid_model *model, const unbraid_data *data,
                        unbraid_buffer sources);

/* cleaned = x - the mixing of the flagged sources. Channels that none of them reaches stay exactly
 * as they are. */
unbraid_status ub_linear_clean(ub_job *job, const unbraid_model *model, const unbraid_data *data,
                               const bool *remove, unbraid_buffer cleaned);

/* The same with the sources that the model's `apply` estimates, in the place of the unmixing's. */
unbraid_status ub_clean_by_estimates(ub_job *job, const unbraid_model *model,
                                     const unbraid_data *data, const bool *remove,
                                     unbraid_buffer cleaned);

#endif
