/* A zero-phase high-pass: a fourth-order Butterworth filter, run forwards and backwards. Cutoffs
 * are in cycles per sample. */
#ifndef UB_HIGHPASS_H
#define UB_HIGHPASS_H

#include "prepare/signal.h"

/* Checks a cutoff in Hz against the rate, and converts it. */
unbraid_status ub_highpass_cutoff(double hertz, double rate, double *cutoff, unbraid_error *error);

/* Filters one segment in place. `scratch` holds `count` values. */
void ub_highpass(double cutoff, double *values, size_t count, double *scratch);

/* Filters each segment of each row of a signal that is held whole. */
unbraid_status ub_signal_highpass(ub_job *job, const ub_signal *signal, double cutoff);

#endif
