/* Is time structure to be trusted? The lagged covariances of an instantaneous mixture of
 * independent processes are symmetric. Those of EEG, of echoes and of correlated sources are not.
 */
#ifndef UB_ASYMMETRY_H
#define UB_ASYMMETRY_H

#include "prepare/signal.h"

/* Independent processes pass the first in a few recordings of a hundred, and hardly ever the
 * second. */
#define UB_DOUBTFUL_ASYMMETRY 3.0
#define UB_PLAIN_ASYMMETRY 6.5

/* A standard score, at the worst of a few lags. It cannot pass 11. */
unbraid_status ub_measure_asymmetry(ub_job *job, const ub_signal *white, double *asymmetry);

#endif
