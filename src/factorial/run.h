/* One algorithm, from one start to its end. */
#ifndef UB_RUN_H
#define UB_RUN_H

#include "base/loop.h"
#include "factorial/joint.h"
#include "factorial/update.h"

typedef struct {
    const ub_observed *observed;
    const ub_rules *rules;       /* not needed to decode */
    unbraid_algorithm algorithm; /* never AUTO */
    bool joint;                  /* on the joint states, or else source by source */
    bool anneal;                 /* a stochastic algorithm cools into EM or mean field */
    uint64_t seed;
    ub_pool *pool;
    unbraid_error *error;
} ub_method;

/* Totals in nats, in standardised channels. They are NaN for an estimate that has no likelihood. */
typedef struct {
    double log_likelihood; /* exact under EM; a lower bound under mean field */
    double objective;      /* the same with the priors */
    size_t iterations;
} ub_merit;

/* Improves the estimate in place. `job` and `trace` may be NULL, as for ub_iterate. */
unbraid_status ub_run(ub_job *job, const ub_method *method, ub_loop loop,
                      const ub_estimate *estimate, ub_trace *trace, ub_merit *merit);

/* Inference alone, exactly or by mean field. With a `job`, it reports and may be cancelled. */
unbraid_status ub_infer(ub_job *job, const ub_method *method, const ub_estimate *estimate,
                        ub_decoded decoded, double *log_likelihood);

#endif
