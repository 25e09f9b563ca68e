/* The E-step: one pass over a signal, which gathers the evidence on a coupling. */
#ifndef UB_COUPLED_PASS_H
#define UB_COUPLED_PASS_H

#include "chain/links.h"
#include "coupled/emitter.h"
#include "coupled/evidence.h"
#include "solve/sweep.h"

typedef struct {
    unsigned sweep; /* UB_SWEEP_ flags; the gradient brings tap_pull, and the curvature slopes */
    size_t every;   /* the products come from one block in this many; 0 keeps the old ones */
} ub_wanted;

typedef struct {
    ub_sweep sweep;
    ub_shared_emitter emitter;
    ub_links links;
    size_t lags;
    ub_products kind;
    double samples; /* live ones */

    const ub_coupling *coupling; /* of the pass under way */
    ub_wanted wanted;
    float *precisions; /* full form: n x (states n), side by side */
    float *rows;       /* per worker */
    size_t worker_floats;
    double *volume;
    int *pivots;
} ub_pass;

/* For couplings of this one's form and number of states, and of orders below `lags`. Check the
 * arena. */
ub_pass ub_pass_create(ub_arena *arena, ub_pool *pool, const ub_signal *signal,
                       const ub_coupling *coupling, size_t lags, ub_products kind);

/* Returns the log-likelihood, or NaN. */
double ub_pass_run(ub_pass *pass, const ub_coupling *coupling, ub_wanted wanted);

/* Copies what the last pass found, with products scaled up to the whole signal. */
void ub_pass_read(const ub_pass *pass, const ub_evidence *evidence);

#endif
