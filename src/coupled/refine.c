#include <math.h>
#include <string.h>

#include "base/linalg.h"
#include "chain/chain.h"
#include "chain/filter.h"
#include "coupled/conjugate.h"
#include "coupled/denoise.h"
#include "coupled/given.h"
#include "solve/noise.h"
#include "solve/traits.h"

enum { ITERATION_LIMIT = 2000, CORRECTION_LIMIT = 60 };
enum { EVERYTHING = UB_SWEEP_GRADIENT | UB_SWEEP_CURVATURE | UB_SWEEP_NOISE };

/* Past this misfit, white noise is not what is wrong with the full form. */
static const double MOST_MISFIT = 1.8;

typedef struct {
    ub_job *job;
    ub_prepared *prepared;
    const ub_opening *opening;
    ub_coupled_draft *draft;
    unbraid_model *model;
    ub_em em;
    ub_pairs pairs;
    ub_noise noise;
    ub_trace trace;
} refining;

static bool may_correct(const refining *work) {
    const unbraid_settings *settings = &work->job->settings;
    return settings->noise_correction != 0 && settings->iterations != 0 && !work->job->interrupted;
}

static void note_noise(const refining *work, double test) {
    if (test > UB_SIGNIFICANT) {
        ub_note(&work->prepared->notes,
                "Corrected for sensor noise, which shows at %.0f standard errors.", test);
    }
}

/* ---- The diagonal form ---- */

/* Describes the pairs after a pass for everything. */
static bool measure_pairs(refining *work) {
    ub_em *em = &work->em;
    const ub_coupling *coupling = em->coupling;
    const ub_pairs *pairs = &work->pairs;
    const ub_unmixing *unmixing = &em->maximiser.newton.pairs;
    const size_t n = coupling->n;
    if (!ub_em_jump(em, EVERYTHING) || !ub_em_aim(em)) {
        return false;
    }
    memcpy(unmixing->matrix, coupling->unmixing, n * n * sizeof(double));
    for (size_t i = 0; i < n; i++) {
        double precision = 0;
        for (size_t k = 0; k < coupling->chain.states; k++) {
            precision += coupling->occupancy[k] / coupling->covariances[k * n + i];
        }
        /* Uncertain states take away from the slope of a score, and so from its curvature. */
        const double certainty = fmax(em->evidence.slopes[i] / precision, 0.01);
        const double *taps = coupling->taps + i * UB_TAPS;
        for (size_t lag = 0; lag < pairs->lags; lag++) {
            pairs->score_lags[i * pairs->lags + lag] = certainty * precision / em->pass.samples *
                                                       ub_dot(pairs->lags - lag, taps, taps + lag);
        }
        pairs->mean_slope[i] = em->evidence.slopes[i] / em->pass.samples;
        pairs->variance[i] = fmax(em->pass.sweep.power[i] / em->pass.samples, 1e-30);
        pairs->gaussian[i] = true;
    }
    return true;
}

/* The unmixing takes a damped step of the corrected equations, and the rest one of EM. */
static unbraid_status correct(void *state, ub_step *step) {
    refining *work = state;
    const ub_newton *newton = &work->em.maximiser.newton;
    memcpy(newton->step, newton->gradient, newton->size * sizeof(double));
    ub_newton_precondition(newton, newton->step);
    step->movement = ub_noise_step(&work->noise, newton->step);
    ub_em_propose(&work->em, 1);
    step->stalled = !measure_pairs(work);
    step->objective = work->em.objective / work->em.pass.samples;
    return UNBRAID_OK;
}

static unbraid_status conclude_diagonal(refining *work) {
    ub_job *job = work->job;
    ub_em *em = &work->em;
    ub_unmixing *unmixing = &em->maximiser.newton.pairs;
    /* Corrected steps have no likelihood to hold them back. */
    unmixing->least = fmax(unmixing->least, 1.005 + 2 / sqrt(unmixing->samples));
    work->pairs = ub_pairs_create(&em->arena, unmixing->n, em->pass.lags - 1);
    work->noise = ub_noise_create(&em->arena, &work->pairs, &em->pass.sweep, unmixing,
                                  work->opening->sensors);
    if (em->arena.failed) {
        return UB_NO_MEMORY(job->error);
    }
    ub_coupling_assign(&em->trial, em->coupling);
    if (!measure_pairs(work)) {
        return UNBRAID_OK;
    }
    /* Sources that are correlated in truth would pass for noisy ones. */
    const bool testable = may_correct(work) && !ub_is_asymmetric(work->opening);
    const double test = testable ? ub_noise_test(&work->noise) : 0;
    if (may_correct(work) && (job->settings.noise_correction == 1 || test > UB_SIGNIFICANT)) {
        const ub_loop loop = {
            "correcting for noise", work->trace.iterations + CORRECTION_LIMIT, 0.25, 0, 0.85, 0.95};
        work->model->fit.noise_corrected = true;
        note_noise(work, test);
        UB_TRY(
            ub_iterate(job, ub_loop_as_asked(loop, &job->settings), correct, work, &work->trace));
    }
    ub_pairs_predict(&work->pairs, unmixing, work->model, &work->prepared->notes);
    return UNBRAID_OK;
}

/* ---- The full form ---- */

/* Fits the rest to the corrected sources as they are, noise and all, which is what decoding meets.
 */
static unbraid_status take_correction(const refining *work, const double *unmixing,
                                      double *scratch) {
    ub_coupling *coupling = &work->draft->coupling;
    const size_t n = coupling->n;
    double *turn = scratch + n * n;
    memcpy(scratch, coupling->unmixing, n * n * sizeof *scratch);
    UB_TRY(ub_invert(n, scratch, work->job->error));
    ub_multiply(UB_NN, n, n, n, unmixing, scratch, turn);
    ub_turn_covariances(coupling, turn, scratch);
    memcpy(coupling->unmixing, unmixing, n * n * sizeof *unmixing);
    return ub_em_improve(work->job, &work->prepared->signal, (ub_freedom){false, true, true},
                         (ub_loop){"correcting for noise", 5, 1, 0, 0.9, 0.95}, coupling, NULL);
}

static unbraid_status conclude_full(refining *work, ub_arena *arena) {
    ub_job *job = work->job;
    const ub_coupled_draft *draft = work->draft;
    const size_t n = draft->coupling.n;
    double *leakages = UB_NEW(arena, n * n, double);
    double *scratch = UB_NEW(arena, 2 * n * n, double);
    ub_denoised denoised = {.unmixing = UB_NEW(arena, n * n, double),
                            .leakages = UB_NEW(arena, n * n, double)};
    if (arena->failed) {
        return UB_NO_MEMORY(job->error);
    }
    if (!ub_em_aim(&work->em)) {
        return UNBRAID_OK;
    }
    ub_predict_leakage(&work->em.maximiser.newton, leakages);
    ub_em_free(&work->em);
    if (may_correct(work) && draft->free.filters && draft->free.states) {
        UB_TRY(ub_denoise(job, &work->prepared->signal, &draft->coupling, draft->orders,
                          job->settings.noise_correction == 1 ? INFINITY : MOST_MISFIT, &denoised));
    }
    if (denoised.corrected) {
        work->model->fit.noise_corrected = true;
        leakages = denoised.leakages;
        note_noise(work, denoised.test);
        UB_TRY(take_correction(work, denoised.unmixing, scratch));
    }
    work->trace.outcome = job->interrupted ? UNBRAID_INTERRUPTED : work->trace.outcome;
    ub_record_leakage(n, leakages,
                      "with correlated innovations only their spectra could, and those are alike",
                      work->model, &work->prepared->notes);
    return UNBRAID_OK;
}

/* ---- Both ---- */

static unbraid_status iterate(refining *work) {
    ub_job *job = work->job;
    ub_coupled_draft *draft = work->draft;
    const ub_em_plan plan = {job->pool, &work->prepared->signal, draft->free, UB_BY_CHEAPEST};
    const ub_loop loop = {"fitting", ITERATION_LIMIT, 0.2, 0, 0.5, 0.85};
    UB_TRY(ub_em_begin(&work->em, &plan, &draft->coupling, job->error));
    UB_TRY(ub_iterate(job, ub_loop_as_asked(loop, &job->settings), ub_em_step, &work->em,
                      &work->trace));
    if (!draft->free.unmixing || draft->coupling.n < 2) {
        return UNBRAID_OK;
    }
    return draft->coupling.full ? conclude_full(work, &draft->arena) : conclude_diagonal(work);
}

/* Back to the scale of the init's sources, with its fixed parts exactly as they were given. */
static void restore_given(const refining *work) {
    ub_coupled_draft *draft = work->draft;
    ub_coupling *coupling = &draft->coupling;
    const size_t n = coupling->n;
    for (size_t i = 0; i < n; i++) {
        const double scale =
            draft->free.unmixing ? draft->scales[i] : coupling->unmixing[i * n + i];
        ub_scale(n, 1 / scale, coupling->unmixing + i * n);
        ub_scale_innovation(coupling, i, 1 / scale);
    }
    if (!draft->free.unmixing) {
        ub_identity(n, coupling->unmixing);
    }
    if (!draft->free.states) {
        ub_take_states(work->job->settings.init, coupling);
    }
}

static void note_sizes(const ub_coupling *coupling, ub_notes *notes) {
    size_t lowest = SIZE_MAX;
    for (size_t i = 0; i < coupling->n; i++) {
        lowest = ub_min(lowest, coupling->orders[i]);
    }
    ub_note(notes,
            "The sources share one chain of %zu state%s, with %s covariances, and have filters of "
            "order %zu to %zu.",
            coupling->chain.states, coupling->chain.states == 1 ? "" : "s",
            coupling->full ? "full" : "diagonal", lowest, ub_coupling_order(coupling));
}

static unbraid_status refine(refining *work) {
    ub_coupling *coupling = &work->draft->coupling;
    unbraid_model *model = work->model;
    const unbraid_status status = iterate(work);
    ub_em_free(&work->em);
    UB_TRY(status);
    if (work->draft->free.states && work->trace.iterations > 0) {
        ub_chain_stationary(&coupling->chain, coupling->chain.initial);
    }
    if (work->draft->scales != NULL) {
        restore_given(work);
    }
    ub_write_coupling(coupling, model);
    model->fit.algorithm = UNBRAID_ALGORITHM_EM;
    ub_trace_record(&work->trace, model);
    if (ub_model_arena(model)->failed) {
        return UB_NO_MEMORY(work->job->error);
    }
    note_sizes(coupling, &work->prepared->notes);
    UB_TRY(ub_coupled_likelihood(work->job, &work->prepared->signal, model));
    return ub_prepared_restore(work->job, work->prepared, model);
}

unbraid_status ub_coupled_refine(ub_job *job, ub_prepared *prepared, const ub_opening *opening,
                                 ub_coupled_draft *draft, unbraid_model **model) {
    const size_t n = prepared->signal.rows;
    refining work = {.job = job, .prepared = prepared, .opening = opening, .draft = draft};
    work.model = ub_model_create(UNBRAID_MODEL_COUPLED, n, n);
    const unbraid_status status = work.model != NULL ? refine(&work) : UB_NO_MEMORY(job->error);
    if (status == UNBRAID_OK) {
        *model = work.model;
    } else {
        unbraid_model_free(work.model);
    }
    return status;
}
