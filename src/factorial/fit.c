#include <math.h>

#include "factorial/beam/meters.h"
#include "factorial/convert.h"
#include "factorial/factorial.h"
#include "factorial/form.h"
#include "factorial/infer.h"
#include "factorial/recording.h"
#include "factorial/search/search.h"

/* The tolerance is in standard errors, so it adds 0.04% to the estimate's variance. */
static const ub_loop FITTING = {
    .stage = "fitting", .limit = 500, .tolerance = 0.02, .patience = 1, .to = 1};

typedef struct {
    ub_arena arena;
    ub_job *job;
    ub_observed observed;
    ub_estimate least; /* only its sizes count */
    ub_constraints constraints;
    ub_factorial_problem problem; /* of those, and the settings' init */
    ub_candidate best;
    ub_notes notes;
    ub_trace trace;
} fitting;

/* A source whose states are open counts as the least it may be, with two. */
static unbraid_status find_least_sizes(fitting *work) {
    const unbraid_settings *settings = &work->job->settings;
    const size_t m = work->observed.channels;
    const size_t n = settings->sources != UNBRAID_AUTO ? (size_t)settings->sources : m;
    size_t states[UNBRAID_MAX_SOURCES];
    for (size_t j = 0; j < n; j++) {
        states[j] = ub_states_asked(settings, j) > 0 ? ub_states_asked(settings, j) : 2;
    }
    work->least = ub_estimate_create(&work->arena, m, n, states);
    return work->arena.failed ? UB_NO_MEMORY(work->job->error) : UNBRAID_OK;
}

static void note_method(fitting *work, const ub_method *method) {
    const ub_estimate *estimate = &work->best.estimate;
    const unbraid_algorithm asked = work->job->settings.algorithm;
    const double states = ub_cost_of(&work->observed, estimate).joint_states;
    if (asked == UNBRAID_ALGORITHM_AUTO) {
        ub_note(&work->notes,
                method->joint ? "Used exact EM: the %.7g joint states are affordable."
                              : "Used mean field: %.7g joint states are too many for exact EM.",
                states);
        if (!method->joint && estimate->sources > estimate->channels) {
            ub_note(&work->notes,
                    "Mean field is unreliable with more sources than channels: prefer the "
                    "algorithm em, if it is within its limits, or fewer states.");
        }
    } else if (!method->joint && asked != UNBRAID_ALGORITHM_MEAN_FIELD) {
        ub_note(&work->notes,
                "%s one source's path at a time: %.7g joint states are too many to sweep.",
                asked == UNBRAID_ALGORITHM_VITERBI ? "Decoded" : "Drew", states);
    }
}

/* A path's likelihood is not the data's, and a bound is the last resort. */
static unbraid_status find_likelihood(fitting *work, ub_method method, double *log_likelihood) {
    if (method.algorithm == UNBRAID_ALGORITHM_EM) {
        return UNBRAID_OK;
    }
    const bool bounded =
        method.algorithm == UNBRAID_ALGORITHM_MEAN_FIELD && work->trace.iterations > 0;
    method.joint = ub_cost_of(&work->observed, &work->best.estimate).suits_fit;
    if (method.joint) {
        return ub_infer(NULL, &method, &work->best.estimate, (ub_decoded){0}, log_likelihood);
    }
    ub_note(&work->notes, "The log-likelihood is the mean-field lower bound.");
    if (bounded) {
        return UNBRAID_OK;
    }
    /* An interrupted fit keeps its model, and does without. */
    *log_likelihood = NAN;
    ub_job *job = work->job;
    const unbraid_status status = job->interrupted ? UNBRAID_OK
                                                   : ub_infer(job, &method, &work->best.estimate,
                                                              (ub_decoded){0}, log_likelihood);
    return status == UNBRAID_CANCELLED ? UNBRAID_OK : status;
}

/* A search by mean field leaves the form of the noise open. */
static unbraid_status settle_form(fitting *work) {
    return ub_form_is_free(&work->job->settings, work->problem) && !work->best.joint &&
                   !work->job->interrupted
               ? ub_simplify_noise(&work->constraints, &work->best.estimate, work->observed.samples,
                                   work->job->error)
               : UNBRAID_OK;
}

/* The algorithm that was asked for, on the whole recording. */
static unbraid_status run(fitting *work, const ub_method *method, double *log_likelihood) {
    ub_job *job = work->job;
    ub_loop loop = ub_loop_as_asked(FITTING, &job->settings);
    loop.from = job->fraction;
    ub_run_result result = {0};
    const bool exact = method->joint || ub_cost_of(&work->observed, &work->best.estimate).suits_fit;
    UB_TRY(exact ? settle_form(work) : UNBRAID_OK);
    UB_TRY(ub_run(job, method, loop, &work->best.estimate, &work->trace, &result));
    if (job->interrupted) {
        work->trace.outcome = UNBRAID_INTERRUPTED;
    } else if (!isfinite(result.objective)) {
        return UB_FAIL(job->error, UNBRAID_NUMERICAL,
                       "the starting model gives the data no likelihood");
    }
    *log_likelihood = result.log_likelihood;
    UB_TRY(find_likelihood(work, *method, log_likelihood));
    UB_TRY(exact ? UNBRAID_OK : settle_form(work));
    if (ub_form_is_free(&work->job->settings, work->problem) && !job->interrupted) {
        ub_note(&work->notes, "Chose %s noise by BIC%s.", unbraid_form_name(work->constraints.form),
                exact || work->constraints.form == UNBRAID_FORM_FULL
                    ? ""
                    : ", after finding that bound");
    }
    return UNBRAID_OK;
}

static unbraid_status fit_without_filters(fitting *work, unbraid_model **model) {
    ub_job *job = work->job;
    ub_method method;
    if (job->settings.sources != UNBRAID_AUTO) {
        /* What cannot be done is refused before the search. */
        UB_TRY(ub_choose_method(job, &work->observed, &work->least, true, &method));
    }
    work->constraints =
        ub_constraints_create(&work->arena, &job->settings, work->problem.given, &work->observed);
    UB_TRY(work->arena.failed
               ? UB_NO_MEMORY(job->error)
               : ub_search_model(job, work->problem, &work->least, &work->notes, &work->best));
    work->constraints.form = work->best.form;
    UB_TRY(ub_choose_method(job, &work->observed, &work->best.estimate,
                            job->settings.iterations != 0, &method));
    method.constraints = &work->constraints;
    note_method(work, &method);
    double log_likelihood = 0;
    UB_TRY(run(work, &method, &log_likelihood));
    const double log_scale = ub_observed_log_scale(&work->observed);
    for (size_t i = 0; i < ub_min(work->trace.iterations, UB_HISTORY_LIMIT); i++) {
        work->trace.history[i] += log_scale / (double)work->observed.samples;
    }
    *model = ub_estimate_export(&work->best.estimate, &work->observed);
    if (*model == NULL) {
        return UB_NO_MEMORY(job->error);
    }
    (*model)->fit.algorithm = method.algorithm;
    (*model)->fit.log_likelihood = log_likelihood + log_scale;
    ub_trace_record(&work->trace, *model);
    return ub_estimate_finish(&work->best.estimate, work->problem, *model, job->error);
}

static unbraid_status fit(fitting *work, const unbraid_data *data, unbraid_model **model) {
    ub_job *job = work->job;
    const unbraid_settings *settings = &job->settings;
    bool beam = false;
    UB_TRY(ub_check_states(settings, job->error));
    uint8_t *skipped = UB_NEW(&work->arena, data->samples, uint8_t);
    if (skipped == NULL) {
        return UB_NO_MEMORY(job->error);
    }
    UB_TRY(ub_factorial_read(job, data, skipped, &work->notes, &work->observed));
    UB_TRY(find_least_sizes(work));
    UB_TRY(ub_beam_is_for_fit(job, ub_cost_of(&work->observed, &work->least).suits_fit, &beam));
    UB_TRY(beam ? ub_fit_by_beam(job, &work->observed, &work->notes, model)
                : fit_without_filters(work, model));
    const bool alone = data->channels == 1 && (*model)->sources == 1 && settings->init == NULL;
    if (alone && settings->order != 0 && settings->algorithm == UNBRAID_ALGORITHM_AUTO &&
        !job->interrupted) {
        UB_TRY(ub_try_filters(job, &work->observed, &work->notes, *model));
    }
    (*model)->highpass = settings->highpass;
    (*model)->fit.samples = work->observed.samples - work->observed.bridged;
    ub_record_glitches(skipped, data->samples, *model);
    ub_model_set_notes(*model, &work->notes);
    return UNBRAID_OK;
}

unbraid_status ub_factorial_fit(ub_job *job, const unbraid_data *data, unbraid_model **model) {
    static const unbraid_model nothing = {0};
    const unbraid_model *init = job->settings.init != NULL ? job->settings.init : &nothing;
    fitting work = {.job = job};
    work.problem = (ub_factorial_problem){
        .observed = &work.observed, .constraints = &work.constraints, .given = init};
    const unbraid_status status = fit(&work, data, model);
    ub_release(&work.best.arena);
    ub_release(&work.observed.arena);
    ub_release(&work.arena);
    return status;
}
