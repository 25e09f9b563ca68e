/* A check of the curvature by one step. The pairs' curvature takes spectra and loudness apart, and
 * each score to depend on its own sample alone. So it misses what ringing tells in a shared pause,
 * and after a steep filter it takes chance for information. */
#ifndef UB_PROBE_H
#define UB_PROBE_H

#include "unmix/optimiser.h"

/* Turns every pair by the standard error that `leakage` (n x n) gives it, and sets its assured
 * curvature to what the gradient answers. The estimate stays. `step` has the optimiser's size. */
void ub_probe_curvature(ub_optimiser *optimiser, const double *leakage, double *step);

#endif
