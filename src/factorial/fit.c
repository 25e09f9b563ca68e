#include <math.h>
#include <string.h>

#include "base/linalg.h"
#include "factorial/beam/filtered.h"
#include "factorial/cost.h"
#include "factorial/factorial.h"
#include "factorial/form.h"
#include "factorial/recording.h"
#include "factorial/search.h"
#include "model/finish.h"

/* The tolerance is in standard errors, so it adds 0.04% to the estimate's variance. */
static const ub_loop FITTING = {
    .stage = "fitting", .limit = 500, .tolerance = 0.02, .patience = 1, .to = 1};

/* The search sees so many samples, within these limits, that a pass takes this much work: 10 ms. */
enum { FEWEST_SEARCHED = 4000, MOST_SEARCHED = 40000 };
static const double SEARCH_PASS = 2e8;

typedef struct {
    ub_arena arena;
    ub_job *job;
    const unbraid_model *init; /* never NULL */
    uint8_t *skipped;          /* the recording's samples: a ub_reason each */
    ub_observed observed, subset;

    ub_estimate sizes; /* as far as they are known beforehand */
    ub_rules rules;
    ub_candidate best;
    ub_notes notes;
    ub_trace trace;
} fitting;

static unbraid_status check_request(const fitting *work) {
    const unbraid_settings *settings = &work->job->settings;
    const unbraid_model *init = work->init;
    size_t open = 0;
    size_t clash = SIZE_MAX;
    for (size_t j = 0; init->source != NULL && j < init->sources; j++) {
        const size_t states = init->source[j].chain.states;
        open += states == 0;
        if (states > 0 && settings->states != NULL &&
            states != (size_t)settings->states[j % settings->state_counts]) {
            clash = j;
        }
    }
    /* One count for all is meant for the sources that the starting model leaves open. */
    if (clash != SIZE_MAX && (settings->state_counts > 1 || open == 0)) {
        return UB_FAIL(work->job->error, UNBRAID_BAD_SETTING,
                       "%d states were asked for, but sources[%zu] of the starting model has %zu",
                       settings->states[clash % settings->state_counts], clash,
                       init->source[clash].chain.states);
    }
    return UNBRAID_OK;
}

static unbraid_status set_rules(fitting *work) {
    const unbraid_settings *settings = &work->job->settings;
    const unbraid_model *init = work->init;
    const size_t m = work->observed.channels;
    const size_t entries = init->mixing_prior_mean != NULL ? m * init->sources : 0;
    const double *unit = work->observed.unit;
    double *metric = UB_COPY(&work->arena, work->observed.covariance, m * m, double);
    double *prior_mean = UB_NEW(&work->arena, entries, double);
    double *prior_precision = UB_NEW(&work->arena, entries, double);

    if (work->arena.failed) {
        return UB_NO_MEMORY(work->job->error);
    }

    if (!ub_invert_symmetric(m, metric, NULL)) {
        ub_identity(m, metric);
    }
    for (size_t i = 0; i < entries; i++) {
        prior_mean[i] = init->mixing_prior_mean[i] / unit[i / init->sources];
        prior_precision[i] = pow(unit[i / init->sources], 2) / init->mixing_prior_variance[i];
    }
    work->rules = (ub_rules){
        .form = settings->noise != UNBRAID_FORM_AUTO ? settings->noise : UNBRAID_FORM_FULL,
        .hold_mixing = settings->fix & UNBRAID_FIX_MIXING,
        .hold_noise = settings->fix & UNBRAID_FIX_NOISE,
        .hold_mean = settings->fix & UNBRAID_FIX_MEAN,
        .held = settings->fix & UNBRAID_FIX_SOURCES ? init->source : NULL,
        .unit = unit,
        .metric = metric,
        .prior_mean = entries > 0 ? prior_mean : NULL,
        .prior_precision = entries > 0 ? prior_precision : NULL,
    };
    return UNBRAID_OK;
}

/* A source whose states are open counts as the least it may be, with two. */
static unbraid_status find_sizes(fitting *work) {
    const unbraid_settings *settings = &work->job->settings;
    const size_t m = work->observed.channels;
    const size_t n = settings->sources != UNBRAID_AUTO ? (size_t)settings->sources : m;
    size_t states[UNBRAID_MAX_SOURCES];
    for (size_t j = 0; j < n; j++) {
        states[j] = ub_states_asked(settings, j) > 0 ? ub_states_asked(settings, j) : 2;
    }
    work->sizes = ub_estimate_create(&work->arena, m, n, states);
    return work->arena.failed ? UB_NO_MEMORY(work->job->error) : UNBRAID_OK;
}

/* Filters need the beam. It also takes a total whose known sources are too many for exact EM. */
static unbraid_status choose_beam(const fitting *work, bool *beam) {
    const unbraid_settings *settings = &work->job->settings;
    const unsigned scales = UNBRAID_FIX_MIXING | UNBRAID_FIX_MEAN;
    const bool automatic = settings->algorithm == UNBRAID_ALGORITHM_AUTO;
    const bool asked = settings->algorithm == UNBRAID_ALGORITHM_BEAM;
    const bool filters =
        ub_has_filters(work->init) ||
        (settings->order == 1 && (settings->sources != 1 || settings->init != NULL));
    bool rest = false;
    const bool possible = ub_beam_can_start(settings, &rest);
    if ((filters || settings->order == 1) && !automatic && !asked) {
        return UB_FAIL(work->job->error, UNBRAID_BAD_SETTING,
                       "factorial sources with filters need the algorithm beam, not %s",
                       unbraid_algorithm_name(settings->algorithm));
    }
    if ((filters || asked) && !possible) {
        return UB_FAIL(
            work->job->error, UNBRAID_BAD_SETTING,
            "%s one channel, and a starting model such as combine makes: with the mixing, and up "
            "to %d sources that are whole or, unless the order is 0, blank",
            asked ? "the beam needs" : "filters among several factorial sources need",
            UNBRAID_MAX_BEAM_SOURCES);
    }
    const bool too_many = (settings->fix & scales) == scales &&
                          !ub_joint_is_affordable(&work->observed, &work->sizes, true);
    *beam = filters || asked || (possible && automatic && (rest || too_many));
    return UNBRAID_OK;
}

/* Refuses what cannot be done, and sizes the subset. */
static unbraid_status plan_search(fitting *work, size_t *samples) {
    const unbraid_settings *settings = &work->job->settings;
    const size_t m = work->observed.channels;
    if (settings->algorithm == UNBRAID_ALGORITHM_EM && settings->sources != UNBRAID_AUTO) {
        UB_TRY(ub_check_exact(&work->observed, &work->sizes, work->job->error));
    }
    const ub_cost cost = ub_cost_of(&work->observed, &work->sizes);
    const double pass = ub_joint_is_affordable(&work->observed, &work->sizes, true)
                            ? cost.joint_work
                            : cost.field_work;
    *samples =
        ub_max((size_t)fmin(fmax(SEARCH_PASS / pass, FEWEST_SEARCHED), MOST_SEARCHED), 50 * m);
    return UNBRAID_OK;
}

static bool form_is_free(const fitting *work) {
    const unbraid_settings *settings = &work->job->settings;
    return settings->noise == UNBRAID_FORM_AUTO && work->init->noise_covariance == NULL &&
           work->observed.channels > 1 && settings->iterations != 0;
}

static unbraid_status search(fitting *work) {
    size_t samples = 0;
    UB_TRY(plan_search(work, &samples));
    UB_TRY(ub_observed_subset(&work->observed, samples, &work->subset, work->job->error));
    /* The subset's segments begin anywhere, so the search takes no given initial probabilities. */
    unbraid_model given = *work->init;
    ub_rules rules = work->rules;
    given.source = UB_COPY(&work->arena, given.source, given.sources, unbraid_source);
    if (work->arena.failed) {
        return UB_NO_MEMORY(work->job->error);
    }
    for (size_t j = 0; given.source != NULL && j < given.sources; j++) {
        given.source[j].chain.initial = NULL;
    }
    rules.held = rules.held != NULL ? given.source : NULL;
    ub_search searching = {.job = work->job, .problem = {&work->subset, &rules, &given}};
    searching.notes = &work->notes;
    searching.free_form = form_is_free(work);
    const size_t notes = work->notes.count;
    UB_TRY(ub_search_sizes(&searching, &work->best));
    for (size_t j = 0; given.source != NULL && j < given.sources; j++) {
        const unbraid_source source = ub_estimate_source(&work->best.estimate, j);
        ub_source_overlay(&source,
                          &(unbraid_source){.chain.initial = work->init->source[j].chain.initial});
    }
    work->rules.form = work->best.form;
    if (work->best.starts > 1) {
        ub_note(&work->notes, "Took the likeliest of %zu starts, ranked by %s.", work->best.starts,
                work->best.joint ? "exact EM" : "mean field");
    }
    if (work->notes.count > notes && work->subset.samples < work->observed.samples) {
        ub_note(&work->notes, "Made these choices on %zu of the samples.", work->subset.samples);
    }
    return UNBRAID_OK;
}

static unbraid_status choose_method(fitting *work, ub_method *method) {
    ub_job *job = work->job;
    const ub_estimate *estimate = &work->best.estimate;
    const unbraid_algorithm asked = job->settings.algorithm;
    const bool affordable =
        ub_joint_is_affordable(&work->observed, estimate, job->settings.iterations != 0);
    const double states = ub_cost_of(&work->observed, estimate).joint_states;
    *method = (ub_method){.observed = &work->observed,
                          .rules = &work->rules,
                          .algorithm = asked,
                          .joint = affordable,
                          .anneal = job->settings.anneal,
                          .seed = job->settings.seed,
                          .pool = job->pool,
                          .error = job->error};
    if (asked == UNBRAID_ALGORITHM_AUTO) {
        method->algorithm = affordable ? UNBRAID_ALGORITHM_EM : UNBRAID_ALGORITHM_MEAN_FIELD;
        ub_note(&work->notes,
                affordable ? "Used exact EM: the %.7g joint states are affordable."
                           : "Used mean field: %.7g joint states are too many for exact EM.",
                states);
        if (!affordable && estimate->sources > estimate->channels) {
            ub_note(&work->notes,
                    "Mean field is unreliable with more sources than channels: prefer the "
                    "algorithm em, if it is within its limits, or fewer states.");
        }
    } else if (asked == UNBRAID_ALGORITHM_EM || asked == UNBRAID_ALGORITHM_MEAN_FIELD) {
        method->joint = asked == UNBRAID_ALGORITHM_EM;
        return method->joint ? ub_check_exact(&work->observed, estimate, job->error) : UNBRAID_OK;
    } else if (!affordable) {
        ub_note(&work->notes,
                "%s one source's path at a time: %.7g joint states are too many to sweep.",
                asked == UNBRAID_ALGORITHM_VITERBI ? "Decoded" : "Drew", states);
    }
    return UNBRAID_OK;
}

/* A path's likelihood is not the data's, and a bound is the last resort. */
static unbraid_status find_likelihood(fitting *work, ub_method method, double *log_likelihood) {
    if (method.algorithm == UNBRAID_ALGORITHM_EM) {
        return UNBRAID_OK;
    }
    const bool bounded =
        method.algorithm == UNBRAID_ALGORITHM_MEAN_FIELD && work->trace.iterations > 0;
    method.joint = ub_joint_is_affordable(&work->observed, &work->best.estimate, true);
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

static void keep_if(bool held, double *to, const double *from, size_t count) {
    if (held && from != NULL) {
        memcpy(to, from, count * sizeof *to);
    }
}

/* Fixed parts come back to the last digit. Sources that nothing pins down are centred. */
static unbraid_status finish(fitting *work, unbraid_model *model) {
    const size_t m = model->channels;
    const size_t n = model->sources;
    const unbraid_model *init = work->init;
    const bool as_given =
        init->mixing != NULL || init->source != NULL || init->mixing_prior_mean != NULL;
    double *deviations = UB_NEW(&work->arena, n + m, double);
    if (deviations == NULL) {
        return UB_NO_MEMORY(work->job->error);
    }
    UB_TRY(ub_estimate_linear(&work->best.estimate, model->unmixing, work->job->error));
    keep_if(work->rules.hold_mixing, model->mixing, init->mixing, m * n);
    keep_if(work->rules.hold_noise, model->noise_covariance, init->noise_covariance, m * m);
    keep_if(work->rules.hold_mean, model->mean, init->mean, m);
    for (size_t j = 0; j < n; j++) {
        const ub_source_moments moments = ub_moments_of(&model->source[j]);
        deviations[j] = sqrt(moments.variance);
        const double shift = as_given || work->rules.hold_mean ? 0 : moments.mean;
        ub_source_transform(&model->source[j], 1, -shift);
        for (size_t c = 0; c < m; c++) {
            model->mean[c] += shift * model->mixing[c * n + j];
            model->unmixing[j * m + c] /= work->observed.unit[c];
            deviations[n + c] =
                work->observed.covariance[c * m + c] > 1e-6 ? work->observed.unit[c] : 0;
        }
    }
    ub_arena *arena = ub_model_arena(model);
    model->mixing_prior_mean = UB_COPY(arena, init->mixing_prior_mean, m * n, double);
    model->mixing_prior_variance = UB_COPY(arena, init->mixing_prior_variance, m * n, double);
    for (size_t j = 0; init->source != NULL && j < n; j++) {
        const unbraid_source label = {.name = init->source[j].name};
        model->source[j].name = ub_source_copy(arena, &label).name;
        model->source[j].never_negative = init->source[j].never_negative;
    }
    ub_trace_record(&work->trace, model);
    return ub_model_finish(model, deviations, deviations + n, as_given, work->job->error);
}

/* A search by mean field leaves the form of the noise open. */
static unbraid_status settle_form(fitting *work) {
    return form_is_free(work) && !work->best.joint && !work->job->interrupted
               ? ub_simplify_noise(&work->rules, &work->best.estimate, work->observed.samples,
                                   work->job->error)
               : UNBRAID_OK;
}

/* The algorithm that was asked for, on the whole recording. */
static unbraid_status run(fitting *work, const ub_method *method, double *log_likelihood) {
    ub_job *job = work->job;
    ub_loop loop = ub_loop_as_asked(FITTING, &job->settings);
    loop.from = job->fraction;
    ub_merit merit = {0};
    const bool exact =
        method->joint || ub_joint_is_affordable(&work->observed, &work->best.estimate, true);
    UB_TRY(exact ? settle_form(work) : UNBRAID_OK);
    UB_TRY(ub_run(job, method, loop, &work->best.estimate, &work->trace, &merit));
    if (job->interrupted) {
        work->trace.outcome = UNBRAID_INTERRUPTED;
    } else if (!isfinite(merit.objective)) {
        return UB_FAIL(job->error, UNBRAID_NUMERICAL,
                       "the starting model gives the data no likelihood");
    }
    *log_likelihood = merit.log_likelihood;
    UB_TRY(find_likelihood(work, *method, log_likelihood));
    UB_TRY(exact ? UNBRAID_OK : settle_form(work));
    if (form_is_free(work) && !job->interrupted) {
        ub_note(&work->notes, "Chose %s noise by BIC%s.", unbraid_form_name(work->rules.form),
                exact || work->rules.form == UNBRAID_FORM_FULL ? "" : ", after finding that bound");
    }
    return UNBRAID_OK;
}

static unbraid_status fit_without_filters(fitting *work, unbraid_model **model) {
    ub_job *job = work->job;
    UB_TRY(set_rules(work));
    UB_TRY(search(work));
    ub_method method;
    UB_TRY(choose_method(work, &method));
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
    return finish(work, *model);
}

static unbraid_status fit(fitting *work, const unbraid_data *data, unbraid_model **model) {
    ub_job *job = work->job;
    const unbraid_settings *settings = &job->settings;
    bool beam = false;
    UB_TRY(check_request(work));
    work->skipped = UB_NEW(&work->arena, data->samples, uint8_t);
    if (work->skipped == NULL) {
        return UB_NO_MEMORY(job->error);
    }
    UB_TRY(ub_factorial_read(job, data, work->skipped, &work->notes, &work->observed));
    UB_TRY(find_sizes(work));
    UB_TRY(choose_beam(work, &beam));
    UB_TRY(beam ? ub_fit_by_beam(job, &work->observed, &work->notes, model)
                : fit_without_filters(work, model));
    const bool alone = data->channels == 1 && (*model)->sources == 1 && settings->init == NULL;
    if (alone && settings->order != 0 && settings->algorithm == UNBRAID_ALGORITHM_AUTO &&
        !job->interrupted) {
        UB_TRY(ub_try_filters(job, &work->observed, &work->notes, *model));
    }
    (*model)->highpass = settings->highpass;
    (*model)->fit.samples = work->observed.samples - work->observed.bridged;
    ub_record_glitches(work->skipped, data->samples, *model);
    ub_model_set_notes(*model, &work->notes);
    return UNBRAID_OK;
}

unbraid_status ub_factorial_fit(ub_job *job, const unbraid_data *data, unbraid_model **model) {
    static const unbraid_model nothing = {0};
    fitting work = {.job = job, .init = job->settings.init != NULL ? job->settings.init : &nothing};
    const unbraid_status status = fit(&work, data, model);
    ub_release(&work.best.arena);
    ub_release(&work.subset.arena);
    ub_release(&work.observed.arena);
    ub_release(&work.arena);
    return status;
}
