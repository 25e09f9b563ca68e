/* From rows on a timeline back to a caller's arrays, on the recording's own time axis. */
#ifndef UB_SCATTER_H
#define UB_SCATTER_H

#include "base/job.h"
#include "chain/timeline.h"

/* Marks the samples that lack a value in a channel which `matrix` (rows x channels) uses. `missing`
 * starts at 0. */
unbraid_status ub_find_missing(ub_job *job, const unbraid_data *data, const double *matrix,
                               size_t rows, uint8_t *missing);

/* Writes "unknown" to the states and posteriors of the missing samples, and to the likelihood. */
void ub_blank_outputs(const unbraid_model *model, const uint8_t *missing, size_t samples,
                      const unbraid_outputs *outputs);

/* Arrays with a row for each sample of the recording. Either may be NULL. */
typedef struct {
    int16_t *states;
    unbraid_buffer posteriors;
    bool packed; /* the rows are the timeline's packed places instead, from its origin on */
} ub_destination;

/* `paths` has a row per chain. */
void ub_scatter_states(ub_pool *pool, const ub_timeline *timeline, const uint8_t *paths,
                       size_t chains, ub_destination to);

/* Writes one chain's rows to the columns from `column` on, of `columns`. Where all are 0, as in a
 * filter's warm-up, they become NaN. */
void ub_scatter_posteriors(ub_pool *pool, const ub_timeline *timeline, const float *posteriors,
                           size_t states, size_t column, size_t columns, ub_destination to);

#endif
