/* The models that have an unmixing, `independent` and `coupled`, and the choice between them. */
#ifndef UB_UNMIXED_H
#define UB_UNMIXED_H

#include "base/job.h"

/* Fits the one that the settings name, or else the one that suits the data. */
unbraid_status ub_unmixed_fit(ub_job *job, const unbraid_data *data, unbraid_model **model);

unbraid_status ub_unmixed_apply(ub_job *job, const unbraid_model *model, const unbraid_data *data,
                                const unbraid_outputs *outputs);

#endif
