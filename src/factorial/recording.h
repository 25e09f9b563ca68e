/* From a recording to the samples that the factorial model sees. Release the arena of `observed`,
 * even on failure. */
#ifndef UB_FACTORIAL_RECORDING_H
#define UB_FACTORIAL_RECORDING_H

#include "factorial/observed.h"
#include "prepare/screen.h"

/* How to read a recording. */
typedef struct {
    uint8_t *skipped;     /* samples: a ub_reason each. Gaps too long to bridge are added */
    const double *centre; /* channels */
    const double *unit;
    bool standardise; /* refine these two to the mean and standard deviation */
    double highpass;  /* Hz */
} ub_reading;

/* There may be no samples. */
unbraid_status ub_observed_read(ub_job *job, const unbraid_data *data, ub_reading reading,
                                ub_observed *observed);

/* For a fit: screens and standardises it. `skipped` (samples) gets a ub_reason each. */
unbraid_status ub_factorial_read(ub_job *job, const unbraid_data *data, uint8_t *skipped,
                                 ub_notes *notes, ub_observed *observed);

#endif
