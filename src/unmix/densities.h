/* A linear separation on its own, as a start for models that have no unmixing. */
#ifndef UB_DENSITIES_H
#define UB_DENSITIES_H

#include "base/job.h"

/* Separates the strongest principal directions of a checked recording by the fixed point. Samples
 * that are marked unusable are left out, and the others must be complete. Fills `mixing` (channels
 * x sources) and `unmixing`, for sources of unit variance. UNBRAID_BAD_DATA if the rank is too low.
 */
unbraid_status ub_separate_by_densities(ub_job *job, const unbraid_data *data, size_t sources,
                                        double *mixing, double *unmixing);

#endif
