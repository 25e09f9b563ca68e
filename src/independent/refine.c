#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/linalg.h"
#include "independent/stage.h"
#include "independent/trust.h"
#include "model/finish.h"
#include "solve/noise.h"
#include "solve/sharpen.h"
#include "solve/traits.h"

enum { ITERATION_LIMIT = 2000, RIDGE_STEPS = 8 };

/* The distance left to the optimum, in standard errors, for the source that is furthest. */
static const double TOLERANCE = 0.5;

/* Nats per sample and source, at a tolerance of 1. */
static const double RESTING_GAIN = 0.04;

/* On a ridge, several more steps of the same length remain. */
static const double RIDGE_SLACK = 6;

/* Filters of this order hint at spectra that the model only approximates. */
enum { RICH_ORDER = 8 };

enum { EVERYTHING = UB_SWEEP_GRADIENT | UB_SWEEP_CURVATURE | UB_SWEEP_NOISE };

typedef struct {
    ub_job *job;
    ub_prepared *prepared;
    const ub_opening *opening;
    ub_draft *draft;
    unbraid_model *model;
    ub_estimator estimator;
    ub_noise noise;
    double *step;
    double tolerance;
    size_t steps;
    double objectives[RIDGE_STEPS]; /* before the latest steps */
    ub_trace trace;

} refining;

/* The unmixing takes a damped step of the corrected equations, and the sources one of EM. */
static unbraid_status correct(void *state, ub_step *step) {
    refining *work = state;
    ub_estimator *estimator = &work->estimator;
    step->movement = ub_noise_step(&work->noise, work->step);

    ub_estimator_em_step(estimator, work->step);
    step->stalled = !ub_estimator_jump(estimator, work->step, EVERYTHING);
    step->objective = estimator->lbfgs.objective / estimator->samples;
    return UNBRAID_OK;
}

/* The unmixing and the sources' parameters hardly affect each other's errors. So once a step gains
 * little, the sources rest, and the unmixing converges on its own in cheaper passes. */
static unbraid_status climb(void *state, ub_step *step) {
    refining *work = state;
    ub_estimator *estimator = &work->estimator;
    const double before = estimator->lbfgs.objective;
    /* Any step may be the last, and for few sources the sums that test for noise cost less than a
     * pass of their own. */
    if (estimator->n <= UB_FEW_ROWS / 2 && estimator->unmixes) {
        estimator->wanted = EVERYTHING;
    }
    UB_TRY(ub_estimator_step(estimator, step));
    const double gain =
        (estimator->lbfgs.objective - before) / estimator->samples / (double)estimator->n;
    if (!estimator->resting && estimator->unmixes &&
        gain < RESTING_GAIN * work->tolerance * work->tolerance &&
        step->movement >= work->tolerance) {
        ub_estimator_rest(estimator, true);
    }
    return UNBRAID_OK;
}

/* Sources that are not quite independent leave long, flat ridges, along which steps stay large but
 * gain nothing. So their movement is what the recent gains amount to in standard errors. */
static unbraid_status climb_ridge(void *state, ub_step *step) {
    refining *work = state;
    ub_estimator *estimator = &work->estimator;
    const size_t count = ub_min(++work->steps, RIDGE_STEPS);
    work->objectives[(work->steps - 1) % RIDGE_STEPS] = estimator->lbfgs.objective;
    UB_TRY(ub_estimator_step(estimator, step));
    const double gain =
        estimator->lbfgs.objective - work->objectives[(work->steps - count) % RIDGE_STEPS];
    const double ridge =
        RIDGE_SLACK * sqrt(2 * fmax(gain, 0) / (double)count) / (double)estimator->n;
    step->movement = count < RIDGE_STEPS ? fmax(ridge, RIDGE_SLACK * step->movement) : ridge;
    return UNBRAID_OK;
}

static unbraid_status decide_on_noise(refining *work) {
    const int asked = work->job->settings.noise_correction;
    ub_estimator *estimator = &work->estimator;
    if (asked == 0 || !estimator->unmixes || estimator->n < 2 || work->job->interrupted ||
        work->job->settings.iterations == 0 || (asked == UNBRAID_AUTO && work->draft->timeless)) {
        return UNBRAID_OK;
    }
    work->noise = ub_noise_create(&estimator->arena, &estimator->pairs, &estimator->sweep,
                                  &estimator->unmixing, work->opening->sensors);
    work->step = UB_NEW(&estimator->arena, estimator->lbfgs.size, double);
    if (estimator->arena.failed) {
        return UB_NO_MEMORY(work->job->error);
    }
    const bool measured =
        estimator->measured == EVERYTHING || ub_estimator_jump(estimator, NULL, EVERYTHING);
    const double test = measured ? ub_noise_test(&work->noise) : 0;
    work->model->fit.noise_corrected = asked == 1 || test > UB_SIGNIFICANT;
    if (test > UB_SIGNIFICANT) {
        ub_note(&work->prepared->notes,
                "Corrected for sensor noise, which shows in the sources' scores at %.0f standard "
                "errors.",
                test);
    }
    return UNBRAID_OK;
}

/* Sizes that the user set give the model's own estimate, whatever it is. */
static bool chose_filters(const refining *work, size_t order) {
    const ub_estimator *estimator = &work->estimator;
    return estimator->n > 1 && estimator->unmixes && !estimator->fixed_sources &&
           estimator->sweep.warmup >= order && work->job->settings.order == UNBRAID_AUTO;
}

static unbraid_status conclude(refining *work) {
    const unbraid_settings *settings = &work->job->settings;
    const ub_estimator *estimator = &work->estimator;
    const ub_sharpening fit = {&work->prepared->signal, work->opening->sensors,
                               work->model->fit.noise_corrected ? 1 : settings->noise_correction,
                               work->draft->unmixing, estimator->unmixing.scratch};
    ub_pairs_leakage(&estimator->pairs, &estimator->unmixing, fit.leakage);
    size_t window = 0;
    if (chose_filters(work, RICH_ORDER) && work->trace.outcome == UNBRAID_CONVERGED) {
        UB_TRY(ub_sharpen(work->job, &fit, &window));
    }
    if (window > 0) {
        ub_note(&work->prepared->notes,
                "Sharpened the unmixing on the sources' spectrograms, in frames of %zu samples: "
                "they hold more detail than the states do.",
                window);
    }
    ub_record_leakage(estimator->n, fit.leakage, UB_TOO_GAUSSIAN, work->model,
                      &work->prepared->notes);
    return UNBRAID_OK;
}

static unbraid_status iterate(refining *work) {
    ub_job *job = work->job;
    ub_estimator *estimator = &work->estimator;
    const ub_loop loop = ub_loop_as_asked(
        (ub_loop){"fitting", ITERATION_LIMIT, TOLERANCE, 0, 0.5, 0.85}, &job->settings);
    UB_TRY(ub_draft_begin(job, &work->prepared->signal, work->draft, estimator));
    work->tolerance = loop.tolerance;
    UB_TRY(ub_iterate(job, loop, work->draft->timeless ? climb_ridge : climb, work, &work->trace));
    UB_TRY(decide_on_noise(work));
    if (work->model->fit.noise_corrected) {
        ub_estimator_rest(estimator, false);
        ub_estimator_jump(estimator, NULL, EVERYTHING);
        const ub_loop correction = ub_loop_as_asked(
            (ub_loop){"correcting for noise", work->trace.iterations + 60, 0.25, 0, 0.85, 0.95},
            &job->settings);
        UB_TRY(ub_iterate(job, correction, correct, work, &work->trace));
    }
    ub_estimator_read(estimator, work->draft->sources, work->draft->unmixing);
    return UNBRAID_OK;
}

static unbraid_status estimate(refining *work) {
    ub_job *job = work->job;
    ub_notes *notes = &work->prepared->notes;
    const size_t noted = notes->count;
    UB_TRY(iterate(work));
    bool mislead = false;
    if (chose_filters(work, 1) && !job->interrupted && !work->prepared->given &&
        job->settings.iterations != 0) {
        UB_TRY(ub_filters_mislead(job, work->opening, &work->estimator, &mislead));
    }
    if (mislead) {
        notes->count = noted;
        ub_note(notes, "Used no filters: the sources have one spectrum, and filters followed the "
                       "noise where it is weak.");
        job->settings.order = 0;
        work->trace.iterations = 0;
        ub_estimator_free(&work->estimator);
        ub_release(&work->draft->arena);
        UB_TRY(ub_independent_draft(job, work->prepared, work->opening, work->draft));
        UB_TRY(iterate(work));
    }
    return work->estimator.unmixes ? conclude(work) : UNBRAID_OK;
}

static void note_sizes(const unbraid_model *model, ub_notes *notes) {
    size_t states[2] = {SIZE_MAX, 0};
    size_t orders[2] = {SIZE_MAX, 0};
    for (const unbraid_source *source = model->source; source < model->source + model->sources;
         source++) {
        states[0] = ub_min(states[0], source->chain.states);
        states[1] = ub_max(states[1], source->chain.states);
        orders[0] = ub_min(orders[0], source->order);
        orders[1] = ub_max(orders[1], source->order);
    }
    char texts[2][64];
    (void)snprintf(texts[0], sizeof texts[0], states[0] < states[1] ? "%zu to %zu" : "%zu",
                   states[0], states[1]);
    (void)snprintf(texts[1], sizeof texts[1],
                   orders[1] == 0          ? "no filter"
                   : orders[0] < orders[1] ? "a filter of order %zu to %zu"
                                           : "a filter of order %zu",
                   orders[0], orders[1]);
    ub_note(notes, "Each source has its own chain of %s state%s, and %s.", texts[0],
            states[1] == 1 ? "" : "s", texts[1]);
}

static unbraid_status refine(refining *work) {
    ub_job *job = work->job;
    ub_draft *draft = work->draft;
    unbraid_model *model = work->model;
    const unbraid_status status = estimate(work);
    ub_estimator_free(&work->estimator);
    UB_TRY(status);
    if (draft->timeless && !(job->settings.fix & UNBRAID_FIX_SOURCES) && !job->interrupted &&
        !(work->prepared->given && job->settings.iterations == 0)) {
        UB_TRY(ub_draft_choose(job, &work->opening->subset, UB_SIZES_ADD_CHAIN, NULL, draft, NULL));
    }
    memcpy(model->unmixing, draft->unmixing, model->sources * model->sources * sizeof(double));
    for (size_t i = 0; i < model->sources; i++) {
        model->source[i] = ub_source_copy(ub_model_arena(model), &draft->sources[i].parameters);
    }
    model->fit.algorithm = UNBRAID_ALGORITHM_EM;
    ub_trace_record(&work->trace, model);
    if (ub_model_arena(model)->failed) {
        return UB_NO_MEMORY(job->error);
    }
    note_sizes(model, &work->prepared->notes);
    UB_TRY(ub_independent_likelihood(job, &work->prepared->signal, model));
    UB_TRY(ub_prepared_restore(job, work->prepared, model));
    if (job->settings.state_counts > 1 && job->settings.init == NULL) {
        ub_model_order_by_states(model, job->settings.states);
    }
    return ub_model_arena(model)->failed ? UB_NO_MEMORY(job->error) : UNBRAID_OK;
}

unbraid_status ub_independent_refine(ub_job *job, ub_prepared *prepared, const ub_opening *opening,
                                     ub_draft *draft, unbraid_model **model) {
    const size_t n = prepared->signal.rows;
    refining work = {.job = job, .prepared = prepared, .opening = opening, .draft = draft};
    work.model = ub_model_create(UNBRAID_MODEL_INDEPENDENT, n, n);
    const unbraid_status status = work.model != NULL ? refine(&work) : UB_NO_MEMORY(job->error);
    if (status != UNBRAID_OK) {
        unbraid_model_free(work.model);
        return status;
    }
    *model = work.model;
    return UNBRAID_OK;
}

unbraid_status ub_independent_fit(ub_job *job, const unbraid_data *data, unbraid_model **model) {
    ub_prepared prepared;
    ub_opening opening = {0};
    ub_draft draft = {0};
    unbraid_status status = ub_prepare(job, data, &prepared);
    status = status != UNBRAID_OK ? status : ub_open(job, &prepared, &opening);
    status = status != UNBRAID_OK ? status : ub_independent_draft(job, &prepared, &opening, &draft);
    status = status != UNBRAID_OK ? status
                                  : ub_independent_refine(job, &prepared, &opening, &draft, model);
    ub_release(&draft.arena);
    ub_opening_free(&opening);
    ub_prepared_free(&prepared);
    return status;
}
