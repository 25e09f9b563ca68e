/* From rows on a timeline back to a caller's arrays, on the recording's own time axis. */
#ifndef UB_SCATTER_H
#define UB_SCATTER_H

#include "base/job.h"
#include "chain/timeline.h"

/* Marks the samples that lack a value in a channel which `matrix` (rows x channels) uses. */
unbraid_status ub_find_missing(ub_job *job, const unbraid_data *data, const double *matrix,
                               size_t rows, uint8_t *missing);

/* Writes "unknown" to the states and posteriors of the missing samples, and to the likelihood. */
void ub_blank_outputs(const unbraid_model *model, const uint8_t *missing, size_t samples,
                      const unbraid_outputs *outputs);

/* `paths` has a row per chain; `states` is samples x chains. */
void ub_scatter_states(ub_pool *pool, const ub_timeline *timeline, const uint8_t *paths,
                       size_t chains, int16_t *states);

/* Writes one chain's rows to the columns from `column` on, of `columns`. Where all are 0, as in a
 * filter's warm-up, they become NaN. */
void ub_scatter_posteriors(ub_pool *pool, const ub_timeline *timeline, const float *posteriors,
                           size_t states, size_t column, size_t columns, unbraid_buffer buffer);

#endif
