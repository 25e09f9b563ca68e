/* Inference alone, exactly or by mean field. */
#ifndef UB_FACTORIAL_INFER_H
#define UB_FACTORIAL_INFER_H

#include "factorial/method.h"

/* It reports to the job, and may be cancelled; on the joint states, `job` may be NULL. So may
 * `log_likelihood`, which is that of the standardised channels. */
unbraid_status ub_infer(ub_job *job, const ub_method *method, const ub_estimate *estimate,
                        ub_decoded decoded, double *log_likelihood);

#endif
