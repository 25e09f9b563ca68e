/* The factorial model: x = mean + A s + noise, where each source has its own hidden chain. */
#ifndef UB_FACTORIAL_H
#define UB_FACTORIAL_H

#include "base/job.h"

/* The data and the job's settings have been checked, and so has their init. */
unbraid_status ub_factorial_fit(ub_job *job, const unbraid_data *data, unbraid_model **model);

/* The model is complete, and has the data's channels. */
unbraid_status ub_factorial_apply(ub_job *job, const unbraid_model *model, const unbraid_data *data,
                                  const unbraid_outputs *outputs);

#endif
