#include "factorial/beam/filtered.h"

#include <math.h>

#include "chain/chain.h"
#include "factorial/beam/learn.h"
#include "factorial/beam/rest.h"
#include "factorial/search.h"

/* The beam's own error moves the likelihood by more than a finer tolerance would allow. */
static const ub_loop LEARNING = {.stage = "fitting", .limit = 50, .tolerance = 1, .to = 1};

/* On one channel, noise cannot be told from the sources' own. It must be positive all the same, so
 * it is kept at this share of a variance that matters. */
static const double TRACE = 1e-2;

bool ub_has_filters(const unbraid_model *model) {
    bool has = false;
    for (size_t j = 0; model->source != NULL && j < model->sources; j++) {
        has |= model->source[j].order > 0 || model->source[j].onset_means != NULL;
    }
    return has;
}

static bool is_blank(const unbraid_source *source) {
    return source->means == NULL && source->variances == NULL && source->filters == NULL &&
           source->onset_means == NULL && source->chain.transitions == NULL;
}

bool ub_beam_can_start(const unbraid_settings *settings, bool *rest) {
    const unbraid_model *init = settings->init;
    *rest = false;
    if (init == NULL || init->mixing == NULL || init->source == NULL || !ub_beam_can_take(init)) {
        return false;
    }
    size_t blank = 0;
    size_t given = 0;
    for (size_t j = 0; j < init->sources; j++) {
        const unbraid_source *source = &init->source[j];
        blank += is_blank(source) && init->mixing[j] != 0;
        given += source->variances != NULL &&
                 (source->order == 0 || (source->order == 1 && source->filters != NULL)) &&
                 (source->chain.transitions != NULL || source->chain.states == 1);
    }
    *rest = blank > 0 && settings->order != 0;
    return given > 0 && given + (*rest ? blank : 0) == init->sources;
}

/* Copies the init, and gives its blank sources their start. Check the arena. */
static void take_over(const unbraid_settings *settings, ub_total_sizes sizes,
                      unbraid_model *model) {
    const unbraid_model *init = settings->init;
    const double trace = TRACE * sizes.quiet * sizes.quiet;
    ub_arena *arena = ub_model_arena(model);
    model->mean[0] = init->mean != NULL ? init->mean[0] : 0;
    model->noise_covariance =
        UB_COPY(arena, init->noise_covariance != NULL ? init->noise_covariance : &trace, 1, double);
    for (size_t j = 0; j < init->sources; j++) {
        unbraid_source *source = &model->source[j];
        model->mixing[j] = init->mixing[j];
        model->unmixing[j] = init->unmixing != NULL ? init->unmixing[j] : 0;
        *source = ub_source_copy(arena, &init->source[j]);
        if (is_blank(&init->source[j])) {
            source->chain.states = ub_states_asked(settings, j);
            /* Standardising in single precision can leave a reading of 0 just below it. */
            source->never_negative |=
                init->mixing[j] > 0 && sizes.least - model->mean[0] > -TRACE * sizes.quiet;
            ub_make_rest(arena, sizes, init->mixing[j], source);
        }
    }
}

/* Decodes the total once, and gives a rest whose states are open the levels that it shows. */
static unbraid_status find_levels(ub_job *job, const ub_observed *observed, ub_total_sizes sizes,
                                  size_t rest, unbraid_model *model) {
    ub_arena arena = {0};
    float *sources = UB_NEW(&arena, observed->samples * model->sources, float);
    double *values = UB_NEW(&arena, observed->samples, double);
    const unbraid_status status =
        arena.failed ? UB_NO_MEMORY(job->error) : ub_beam_glance(job, observed, model, sources);
    size_t count = 0;
    for (size_t t = 0; status == UNBRAID_OK && t < observed->samples; t++) {
        values[count] = sources[t * model->sources + rest];
        count += values[count] != 0;
    }
    ub_add_levels(ub_model_arena(model), sizes.quiet / fabs(model->mixing[rest]), count, values,
                  &model->source[rest]);
    ub_release(&arena);
    return status == UNBRAID_OK && ub_model_arena(model)->failed ? UB_NO_MEMORY(job->error)
                                                                 : status;
}

static unbraid_status learn(ub_job *job, const ub_beam_rules *rules, unbraid_model *model,
                            ub_trace *trace) {
    ub_loop loop = ub_loop_as_asked(LEARNING, &job->settings);
    loop.from = job->fraction;
    return ub_beam_learn(job, rules, loop, model, trace);
}

unbraid_status ub_fit_by_beam(ub_job *job, const ub_observed *observed, ub_notes *notes,
                              unbraid_model **model) {
    const unbraid_settings *settings = &job->settings;
    const unsigned scales = UNBRAID_FIX_MIXING | UNBRAID_FIX_MEAN;
    ub_total_sizes sizes;
    UB_TRY(ub_measure_total(observed, &sizes, job->error));
    unbraid_model *made = *model =
        ub_model_create(UNBRAID_MODEL_FACTORIAL, 1, settings->init->sources);
    if (made == NULL) {
        return UB_NO_MEMORY(job->error);
    }
    unbraid_source held[UNBRAID_MAX_BEAM_SOURCES] = {0};
    take_over(settings, sizes, made);
    UB_TRY(ub_model_arena(made)->failed ? UB_NO_MEMORY(job->error)
                                        : unbraid_model_complete(made, job->error));
    bool rest = false;
    for (size_t j = 0; j < made->sources; j++) {
        const unbraid_source *source = &made->source[j];
        if (is_blank(&settings->init->source[j])) {
            UB_TRY(ub_states_asked(settings, j) == 0 ? find_levels(job, observed, sizes, j, made)
                                                     : UNBRAID_OK);
            held[j] = (unbraid_source){.chain.initial = source->chain.initial,
                                       .filters = source->filters};
            rest = true;
        } else if (settings->fix & UNBRAID_FIX_SOURCES) {
            held[j] = settings->init->source[j];
        }
    }
    if (rest) {
        ub_note(notes, "Fitted the rest of the total as a level that holds and jumps.");
    }
    if ((settings->fix & scales) != scales) {
        ub_note(notes, "Kept the mixing and the mean: on one channel they trade with the sources.");
    }
    ub_note(notes, "Used a beam of the %zu likeliest paths.", ub_beam_width(made));
    const ub_beam_rules rules = {.observed = observed,
                                 .held = held,
                                 .hold_noise = rest || (settings->fix & UNBRAID_FIX_NOISE)};
    ub_trace trace = {0};
    UB_TRY(learn(job, &rules, made, &trace));
    made->fit.algorithm = UNBRAID_ALGORITHM_BEAM;
    ub_trace_record(&trace, made);
    return UNBRAID_OK;
}

/* Moves the noise into the states, but for what the readings' rounding explains: no state gets
 * sharper than that, or than the sharpest was. Returns the noise that is left. */
static double absorb_noise(const unbraid_model *model, double quiet, const unbraid_source *source) {
    const double power = pow(model->mixing[0], 2);
    double noise = quiet * quiet / 12;
    for (size_t k = 0; k < source->chain.states; k++) {
        source->variances[k] += model->noise_covariance[0] / power;
        noise = fmin(noise, (1 - TRACE) * power * source->variances[k]);
    }
    for (size_t k = 0; k < source->chain.states; k++) {
        source->variances[k] -= noise / power;
    }
    return noise;
}

/* The most nats that any state's filter gains. An appliance is on so seldom that BIC over all
 * states would overlook the one filter that matters. */
static double largest_gain(const unbraid_source *source, double samples) {
    const size_t states = source->chain.states;
    double shares[UNBRAID_MAX_STATES];
    double largest = 0;
    ub_chain_stationary(&source->chain, shares);
    for (size_t k = 0; k < states; k++) {
        const double held = samples * shares[k] * source->chain.transitions[k * (states + 1)];
        largest = fmax(largest, -held / 2 * log(1 - pow(source->filters[k], 2)));
    }
    return largest;
}

unbraid_status ub_try_filters(ub_job *job, const ub_observed *observed, ub_notes *notes,
                              unbraid_model *model) {
    const size_t states = model->source->chain.states;
    ub_total_sizes sizes;
    UB_TRY(ub_measure_total(observed, &sizes, job->error));
    ub_arena *arena = ub_model_arena(model);
    unbraid_source white = ub_source_copy(arena, model->source);
    double noise = arena->failed ? 0 : absorb_noise(model, sizes.quiet, &white);
    unbraid_source filtered = ub_source_copy(arena, &white);
    filtered.order = 1;
    filtered.filters = UB_NEW(arena, states, double);
    filtered.onset_means = UB_COPY(arena, white.means, states, double);
    filtered.onset_variances = UB_COPY(arena, white.variances, states, double);
    if (arena->failed) {
        return UB_NO_MEMORY(job->error);
    }
    const unbraid_source held = {.chain.initial = white.chain.initial};
    const ub_beam_rules rules = {.observed = observed, .held = &held, .hold_noise = true};
    unbraid_model trials[2] = {*model, *model};
    ub_trace traces[2] = {0};
    for (size_t i = 0; i < 2; i++) {
        trials[i].source = i == 0 ? &white : &filtered;
        trials[i].noise_covariance = &noise;
        UB_TRY(learn(job, &rules, &trials[i], &traces[i]));
    }
    /* Each state gains a filter, and an onset's mean and variance. One filter alone must pay twice
     * BIC's price, which chance does once in 50,000 states on a week of minutes. */
    const double samples = (double)observed->samples;
    const double price = 3 * (double)states / 2 * log(samples);
    const bool asked = job->settings.order == 1;
    const bool filters = asked || largest_gain(&filtered, samples) > log(samples) ||
                         trials[1].fit.log_likelihood - price > trials[0].fit.log_likelihood;
    if (job->interrupted) {
        model->fit.outcome = UNBRAID_INTERRUPTED;
    } else if (filters || trials[0].fit.log_likelihood > model->fit.log_likelihood + 1) {
        *model->source = *trials[filters].source;
        model->noise_covariance[0] = noise;
        model->fit.log_likelihood = trials[filters].fit.log_likelihood;
        model->fit.algorithm = UNBRAID_ALGORITHM_BEAM;
        ub_trace_record(&traces[filters], model);
    }
    if (model->source->order > 0) {
        ub_note(notes, "Gave each state a filter and an onset%s.", asked ? "" : ", by BIC");
    }
    return UNBRAID_OK;
}
