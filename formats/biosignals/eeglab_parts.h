/* The parts of an EEGLAB data set that is being written. */
#ifndef UB_EEGLAB_PARTS_H
#define UB_EEGLAB_PARTS_H

#include "mat/builder.h"

/* The samples as EEGLAB's trials: one, or epochs of equal length. */
typedef struct {
    size_t count;
    size_t length;
    double start; /* the time of a trial's first sample, in samples */
} ub_trials;

/* The fields event, urevent and epoch. Check the writer's arena. */
void ub_put_eeglab_events(const ub_mat_builder *out, ub_trials trials);

/* The fields of the ICA, with reject and etc. `scales` (columns) bring each one to the file's unit.
 */
unbraid_status ub_put_eeglab_ica(const ub_mat_builder *out, const double *scales);

#endif
