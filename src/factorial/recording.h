/* What a fit takes from a recording, and whether that is enough. */
#ifndef UB_FACTORIAL_RECORDING_H
#define UB_FACTORIAL_RECORDING_H

#include "factorial/observed.h"

/* Screens and standardises it. `skipped` (samples) gets a ub_reason each. Release the arena of
 * `observed`, even on failure. */
unbraid_status ub_factorial_read(ub_job *job, const unbraid_data *data, uint8_t *skipped,
                                 ub_notes *notes, ub_observed *observed);

#endif
