/* One algorithm, from one start to its end. */
#ifndef UB_RUN_H
#define UB_RUN_H

#include "base/loop.h"
#include "factorial/method.h"

/* Totals in nats, in standardised channels. They are NaN for an estimate that has no likelihood. */
typedef struct {
    double log_likelihood; /* exact under EM; a lower bound under mean field */
    double objective;      /* the same with the priors */
    size_t iterations;
} ub_run_result;

/* Improves the estimate in place. `job` and `trace` may be NULL, as for ub_iterate. */
unbraid_status ub_run(ub_job *job, const ub_method *method, ub_loop loop,
                      const ub_estimate *estimate, ub_trace *trace, ub_run_result *result);

#endif
