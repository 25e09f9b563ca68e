/* Voices and music have finer spectra, and more of them, than a few states can hold. Their own
 * spectrogram then locates the unmixing better than the chains do. */
#ifndef UB_SHARPEN_H
#define UB_SHARPEN_H

#include "solve/noise.h"

typedef struct {
    const ub_signal *signal;
    ub_sensors sensors;
    int noise_correction; /* 0, 1, or UNBRAID_AUTO to test for noise */
    double *unmixing;     /* n x n, fitted */
    double *leakage;      /* n x n: see ub_pairs_leakage */
} ub_sharpening;

/* Moves each entry of the unmixing towards the spectrogram's estimate, as far as that is the more
 * precise one, and lowers its leakage to match. `window` receives the frame length, or 0 if the
 * spectrogram has nothing to add. */
unbraid_status ub_sharpen(ub_job *job, const ub_sharpening *fit, size_t *window);

#endif
