/* Densities cannot part tones: waves whose periods are related pass for parts of one wave. Their
 * outputs then correlate with each other's past. So a witness's pairs are turned to undo that, as
 * in SOBI's Jacobi rotations, but only where the lanes agree on the angle. */
#ifndef UB_LAG_TURNS_H
#define UB_LAG_TURNS_H

#include "unmix/fixed_point.h"

/* Changes the witness's unmixing, and the leakage of the pairs that it turns. */
unbraid_status ub_turn_by_lags(ub_job *job, const ub_signal *signal, const ub_witness *witness);

#endif
