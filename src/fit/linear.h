/* Sources and cleaned channels as matrix products, in double, a chunk of samples at a time. */
#ifndef UB_LINEAR_H
#define UB_LINEAR_H

#include "base/job.h"

/* sources = unmixing (x - mean). */
unbraid_status ub_unmix(ub_job *job, const unbraid_model *model, const unbraid_data *data,
                        unbraid_buffer sources);

/* cleaned = x - the mixing of the flagged sources. `sources` (samples x sources) gives them, or is
 * NULL for the unmixing's. Channels that none of them reaches stay exactly as they are. */
unbraid_status ub_subtract(ub_job *job, const unbraid_model *model, const unbraid_data *data,
                           const bool *remove, const double *sources, unbraid_buffer cleaned);

#endif
