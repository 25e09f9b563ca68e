/* Which samples a measure may see, and which references. */
#ifndef UB_MARKS_H
#define UB_MARKS_H

#include "base/job.h"
#include "report/measure/stretch.h"

/* Fills `marks` (samples) with UB_BEGINS and UB_HIDDEN. */
unbraid_status ub_mark_samples(ub_job *job, const unbraid_model *model, const unbraid_data *data,
                               uint8_t *marks);

/* Checks that any references have as many samples as the data. */
unbraid_status ub_check_references(const unbraid_data *references, const unbraid_data *data,
                                   unbraid_error *error);

#endif
