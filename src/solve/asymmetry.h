/* Is time structure to be trusted? The lagged covariances of an instantaneous mixture of
 * independent processes are symmetric. Those of EEG, of echoes and of correlated sources are not.
 */
#ifndef UB_ASYMMETRY_H
#define UB_ASYMMETRY_H

#include "prepare/signal.h"

typedef struct {
    /* The squared antisymmetric part over its sampling variance, at the worst of a few lags. */
    double ratio;
    double limit; /* what chance stays below */
} ub_asymmetry;

unbraid_status ub_measure_asymmetry(ub_job *job, const ub_signal *white, ub_asymmetry *asymmetry);

#endif
