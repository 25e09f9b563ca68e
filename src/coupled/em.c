#include "coupled/em.h"

#include <math.h>
#include <string.h>

#include "base/linalg.h"

/* Newton steps in an M-step on statistics, at most. */
enum { NEWTON_STEPS = 12 };

/* As curvature alone, the products need only about this many samples... */
enum { CURVATURE_SAMPLES = 65536 };

/* ...and are renewed only after the objective has gained this many nats per sample and source. */
static const double GAIN_PER_PRODUCTS = 0.01;

/* Statistics this much dearer than a gradient still pay, as their M-step goes all the way. */
static const double WORTH_OF_STATISTICS = 2;

/* The states matter only as far as they move the unmixing, so they may be this many times further
 * from their optimum. */
static const double STATE_SLACK = 4;

/* Costs are multiply-adds per sample, with the chain and the loads and stores as so many more. */
static bool statistics_are_cheaper(const ub_coupling *coupling) {
    const double n = (double)coupling->n;
    const double states = (double)coupling->chain.states;
    const double lags = (double)ub_coupling_order(coupling) + 1;
    const double emissions =
        n * n + n * (8 + lags) + states * (60 + (double)ub_coupling_area(coupling));
    const double gradient =
        n * n + n * (16 + 3 * lags) + states * (coupling->full ? 1.5 * n * n : 8 * n);
    const double picks = fmin(states, 1 + 8 / n); /* the states that a sample counts in */
    const double statistics = picks * n * lags * (n * lags / 2 + 16);
    return emissions + statistics < WORTH_OF_STATISTICS * (emissions + gradient);
}

static size_t block_stride(const ub_signal *signal, size_t samples) {
    return ub_max(signal->timeline.samples / samples, 1);
}

static double try_trial(ub_em *em, ub_wanted wanted, double *log_likelihood) {
    const ub_shared_emitter *emitter = &em->pass.emitter;
    *log_likelihood = ub_pass_run(&em->pass, &em->trial, wanted);
    if (!em->free.states || !isfinite(*log_likelihood)) {
        return *log_likelihood;
    }
    return *log_likelihood +
           ub_states_log_prior(&em->trial, emitter->precisions, emitter->log_dets) +
           ub_unmixing_log_prior(&em->trial, em->maximiser.newton.scratch);
}

static void accept(ub_em *em, double objective, double log_likelihood) {
    const size_t n = em->trial.n;
    ub_pass_read(&em->pass, &em->evidence);
    memcpy(em->score_source, em->pass.sweep.score_source, n * n * sizeof(double));
    memcpy(em->trial.occupancy, em->evidence.occupancy, em->evidence.states * sizeof(double));
    ub_coupling_assign(em->coupling, &em->trial);
    em->objective = objective;
    em->log_likelihood = log_likelihood;
    em->objective_at_products = em->pass.wanted.every > 0 ? objective : em->objective_at_products;
}

static ub_wanted usual_wants(const ub_em *em, bool renews) {
    if (em->sufficient) {
        return (ub_wanted){0, 1};
    }
    return (ub_wanted){em->steers ? UB_SWEEP_GRADIENT : 0, renews ? em->every : 0};
}

bool ub_em_jump(ub_em *em, unsigned sweep) {
    ub_wanted wanted = usual_wants(em, true);
    wanted.sweep |= sweep;
    double log_likelihood = 0;
    const double objective = try_trial(em, wanted, &log_likelihood);
    if (isfinite(objective)) {
        accept(em, objective, log_likelihood);
    }
    return isfinite(objective);
}

static unbraid_status check_length(const ub_signal *signal, size_t lags, unbraid_error *error) {
    if (ub_timeline_live_samples(&signal->timeline, lags - 1) <= 2 * signal->rows) {
        return UB_FAIL(error, UNBRAID_BAD_DATA,
                       "too few samples: filters of order %zu need longer segments", lags - 1);
    }
    return UNBRAID_OK;
}

static unbraid_status not_finite(unbraid_error *error) {
    return UB_FAIL(error, UNBRAID_NUMERICAL, "the likelihood of the starting model is not finite");
}

unbraid_status ub_em_begin(ub_em *em, const ub_em_plan *plan, ub_coupling *coupling,
                           unbraid_error *error) {
    const size_t lags = ub_coupling_order(coupling) + 1;
    *em = (ub_em){.free = plan->free, .coupling = coupling};
    UB_TRY(check_length(plan->signal, lags, error));
    em->steers = plan->free.unmixing || plan->free.filters;
    em->sufficient = em->steers && (plan->way == UB_BY_CHEAPEST ? statistics_are_cheaper(coupling)
                                                                : plan->way == UB_BY_STATISTICS);
    em->every = block_stride(plan->signal, CURVATURE_SAMPLES);
    ub_products kind = em->sufficient || coupling->full ? UB_ALL_PRODUCTS : UB_OWN_PRODUCTS;
    kind = em->steers ? kind : UB_NO_PRODUCTS;
    ub_arena *arena = &em->arena;
    em->trial = ub_coupling_copy(arena, coupling);
    em->pass = ub_pass_create(arena, plan->pool, plan->signal, coupling, lags, kind);
    em->evidence = ub_evidence_create(arena, coupling, lags, kind);
    em->score_source = UB_NEW(arena, coupling->n * coupling->n, double);
    em->maximiser =
        ub_maximiser_create(arena, coupling, lags, plan->free, em->pass.samples, em->sufficient);
    if (arena->failed) {
        return UB_NO_MEMORY(error);
    }
    return ub_em_jump(em, 0) ? UNBRAID_OK : not_finite(error);
}

void ub_em_free(ub_em *em) {
    ub_release(&em->arena);
}

bool ub_em_aim(ub_em *em) {
    if (!em->steers) {
        ub_pad_scatter(em->coupling, em->evidence.occupancy, em->evidence.scatter,
                       em->maximiser.padded);
        return true;
    }
    return ub_maximiser_aim(&em->maximiser, em->coupling, &em->evidence,
                            em->sufficient ? NULL : em->score_source);
}

static void update_chain(const ub_em *em) {
    if (em->free.states) {
        ub_update_transitions(&em->trial, em->evidence.counts + em->evidence.states);
    }
}

void ub_em_propose(ub_em *em, double length) {
    ub_coupling_assign(&em->trial, em->coupling);
    update_chain(em);
    if (em->free.states) {
        ub_update_covariances(&em->trial, em->evidence.occupancy, em->maximiser.padded);
    }
    if (em->steers && length > 0) {
        ub_newton_move(&em->maximiser.newton, length, &em->trial, em->maximiser.turn);
    }
}

/* Takes the trial if it is no worse. */
static bool advance(ub_em *em, bool renews, ub_step *step) {
    /* Parameters are rounded to single precision, and every sample shares that error. */
    const double rounding = 0.01 + 2e-7 * em->pass.samples * (double)em->trial.n;
    double log_likelihood = 0;
    const double objective = try_trial(em, usual_wants(em, renews), &log_likelihood);
    const double gain = objective - em->objective;
    if (!(gain > -rounding && isfinite(gain))) {
        return false;
    }
    accept(em, objective, log_likelihood);
    const double states =
        sqrt(2 * fmax(gain - rounding, 0) / (double)ub_max(ub_coupling_freedoms(em->coupling), 1));
    step->movement = fmax(step->movement, states / (em->free.unmixing ? STATE_SLACK : 1));
    return true;
}

static bool advance_by_statistics(ub_em *em, ub_step *step) {
    ub_coupling_assign(&em->trial, em->coupling);
    update_chain(em);
    step->movement = ub_maximise(&em->maximiser, &em->evidence, NEWTON_STEPS, &em->trial).movement;
    return advance(em, true, step);
}

/* The last try leaves the unmixing and filters alone, which is plain EM. */
static bool advance_by_gradient(ub_em *em, ub_step *step) {
    static const double lengths[] = {1, 0.4, 0.1, 0.02, 0};
    if (!ub_em_aim(em)) {
        return false;
    }
    step->movement = em->steers ? ub_newton_solve(&em->maximiser.newton) : 0;
    const double enough = GAIN_PER_PRODUCTS * em->pass.samples * (double)em->trial.n;
    const bool stale = em->objective - em->objective_at_products > enough;
    const size_t tries = em->steers ? sizeof lengths / sizeof *lengths : 1;
    for (size_t i = 0; i < tries; i++) {
        const double before = em->objective;
        ub_em_propose(em, lengths[i]);
        if (advance(em, stale || i > 0, step)) {
            return lengths[i] > 0 || em->objective - before > 0.01;
        }
    }
    return false;
}

unbraid_status ub_em_step(void *state, ub_step *step) {
    ub_em *em = state;
    step->stalled =
        !(em->sufficient && advance_by_statistics(em, step)) && !advance_by_gradient(em, step);
    /* The objective may be from a pass whose messages between stretches were still settling. */
    if (step->stalled) {
        ub_coupling_assign(&em->trial, em->coupling);
        step->stalled = !ub_em_jump(em, 0) || !advance_by_gradient(em, step);
    }
    step->objective = em->objective / em->pass.samples;
    return UNBRAID_OK;
}

double ub_em_score(const ub_em *em) {
    const double penalty = 0.5 * log(em->pass.samples) * (double)ub_coupling_freedoms(em->coupling);
    return (em->log_likelihood - penalty) / em->pass.samples;
}

unbraid_status ub_em_improve(ub_job *job, const ub_signal *signal, ub_freedom free, ub_loop loop,
                             ub_coupling *coupling, double *score) {
    ub_em em;
    unbraid_status status =
        ub_em_begin(&em, &(ub_em_plan){.pool = job->pool, .signal = signal, .free = free}, coupling,
                    job->error);
    if (status == UNBRAID_OK) {
        status = ub_iterate(job, loop, ub_em_step, &em, NULL);
    }
    if (status == UNBRAID_OK && score != NULL) {
        *score = ub_em_score(&em);
    }
    ub_em_free(&em);
    return status;
}

unbraid_status ub_gather(ub_job *job, const ub_signal *signal, const ub_coupling *coupling,
                         ub_evidence shape, size_t samples, ub_arena *arena,
                         ub_evidence *evidence) {
    UB_TRY(check_length(signal, shape.lags, job->error));
    ub_arena scratch = {0};
    ub_pass pass = ub_pass_create(&scratch, job->pool, signal, coupling, shape.lags, shape.kind);
    *evidence = ub_evidence_create(arena, coupling, shape.lags, shape.kind);
    unbraid_status status = UNBRAID_OK;
    if (scratch.failed || arena->failed) {
        status = UB_NO_MEMORY(job->error);
    } else if (isfinite(
                   ub_pass_run(&pass, coupling, (ub_wanted){0, block_stride(signal, samples)}))) {
        ub_pass_read(&pass, evidence);
    } else {
        status = not_finite(job->error);
    }
    ub_release(&scratch);
    return status;
}
