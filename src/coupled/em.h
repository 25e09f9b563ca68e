/* EM for the coupled model. An iteration is one pass over the signal, unless a step has to be taken
 * back; it never lowers the penalised likelihood. */
#ifndef UB_COUPLED_EM_H
#define UB_COUPLED_EM_H

#include "base/loop.h"
#include "coupled/maximise.h"
#include "coupled/pass.h"

typedef enum {
    UB_BY_CHEAPEST,
    UB_BY_STATISTICS, /* a pass gathers sufficient statistics, and the M-step runs on them */
    UB_BY_GRADIENTS   /* a pass gathers the gradient, and the M-step is one Newton step */
} ub_em_way;

typedef struct {
    ub_pool *pool;
    const ub_signal *signal;
    ub_freedom free;
    ub_em_way way;
} ub_em_plan;

typedef struct {
    ub_arena arena;
    ub_freedom free;
    bool steers;     /* the unmixing or the filters move */
    bool sufficient; /* it goes by statistics */
    size_t every;    /* see ub_wanted */
    ub_coupling *coupling, trial;
    ub_pass pass;
    ub_evidence evidence; /* on the coupling */
    double *score_source; /* n x n, likewise */
    ub_maximiser maximiser;
    double log_likelihood, objective;
    double objective_at_products;
} ub_em;

/* Evaluates the coupling, which it borrows and will change. Free it even on failure. */
unbraid_status ub_em_begin(ub_em *em, const ub_em_plan *plan, ub_coupling *coupling,
                           unbraid_error *error);
void ub_em_free(ub_em *em);

/* A ub_stepper on a ub_em. */
unbraid_status ub_em_step(void *state, ub_step *step);

/* Makes the trial the coupling with its states updated, and moved by `length` times the Newton
 * step. Follows ub_em_aim. */
void ub_em_propose(ub_em *em, double length);

/* Fills the maximiser's gradient and curvature from the evidence. */
bool ub_em_aim(ub_em *em);

/* Makes the trial the coupling, whatever that does to the objective, with a pass for these
 * UB_SWEEP_ flags and the products. False, with no move made, if the objective there is not finite.
 */
bool ub_em_jump(ub_em *em, unsigned sweep);

/* The log-likelihood less BIC's penalty, in nats per sample. */
double ub_em_score(const ub_em *em);

/* Runs a loop from begin to end. `score` may be NULL. */
unbraid_status ub_em_improve(ub_job *job, const ub_signal *signal, ub_freedom free, ub_loop loop,
                             ub_coupling *coupling, double *score);

/* One pass for the products of `lags` lags, from about `samples` samples at most. The evidence is
 * allocated in the arena. */
unbraid_status ub_gather(ub_job *job, const ub_signal *signal, const ub_coupling *coupling,
                         ub_evidence shape, size_t samples, ub_arena *arena, ub_evidence *evidence);

#endif
