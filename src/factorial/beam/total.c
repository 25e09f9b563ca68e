#include "factorial/beam/meters.h"

#include <math.h>

#include "factorial/beam/learn.h"
#include "factorial/beam/rest.h"
#include "factorial/given.h"
#include "model/model.h"

static bool has_filters(const unbraid_model *model) {
    bool has = false;
    for (size_t j = 0; model->source != NULL && j < model->sources; j++) {
        has |= model->source[j].order > 0 || model->source[j].onset_means != NULL;
    }
    return has;
}

static bool fixes_scales(const unbraid_settings *settings) {
    return (settings->fix & UNBRAID_FIX_MIXING) && (settings->fix & UNBRAID_FIX_MEAN);
}

static bool is_blank(const unbraid_source *source) {
    return source->means == NULL && source->variances == NULL && source->filters == NULL &&
           source->onset_means == NULL && source->chain.transitions == NULL;
}

static bool can_take(const unbraid_model *model) {
    return model->channels == 1 && model->sources <= UNBRAID_MAX_BEAM_SOURCES;
}

/* Whether the settings' init gives the mixing and some sources, and leaves the others blank. `rest`
 * tells whether there are blank ones that may hold and jump. */
static bool can_start(const unbraid_settings *settings, bool *rest) {
    const unbraid_model *init = settings->init;
    *rest = false;
    if (init == NULL || init->mixing == NULL || init->source == NULL || !can_take(init)) {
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

static unbraid_status check_algorithm(const ub_job *job, bool refused) {
    return refused ? UB_FAIL(job->error, UNBRAID_BAD_SETTING,
                             "factorial sources with filters need the algorithm beam, not %s",
                             unbraid_algorithm_name(job->settings.algorithm))
                   : UNBRAID_OK;
}

unbraid_status ub_beam_is_for_fit(const ub_job *job, bool affordable, bool *beam) {
    const unbraid_settings *settings = &job->settings;
    const bool automatic = settings->algorithm == UNBRAID_ALGORITHM_AUTO;
    const bool asked = settings->algorithm == UNBRAID_ALGORITHM_BEAM;
    const bool filters = settings->init != NULL
                             ? has_filters(settings->init) || settings->order == 1
                             : settings->order == 1 && settings->sources != 1;
    bool rest = false;
    const bool possible = can_start(settings, &rest);
    UB_TRY(check_algorithm(job, (filters || settings->order == 1) && !automatic && !asked));
    if ((filters || asked) && !possible) {
        return UB_FAIL(
            job->error, UNBRAID_BAD_SETTING,
            "%s one channel, and a starting model such as combine makes: with the mixing, and up "
            "to %d sources that are whole or, unless the order is 0, blank",
            asked ? "the beam needs" : "filters among several factorial sources need",
            UNBRAID_MAX_BEAM_SOURCES);
    }
    const bool too_many = fixes_scales(settings) && !affordable;
    *beam = filters || asked || (possible && automatic && (rest || too_many));
    return UNBRAID_OK;
}

unbraid_status ub_beam_is_for_model(const ub_job *job, const unbraid_model *model, bool affordable,
                                    bool *beam) {
    const unbraid_algorithm asked = job->settings.algorithm;
    const bool other = asked == UNBRAID_ALGORITHM_EM || asked == UNBRAID_ALGORITHM_MEAN_FIELD;
    UB_TRY(check_algorithm(job, has_filters(model) && other));
    if (asked == UNBRAID_ALGORITHM_BEAM && !can_take(model)) {
        return UB_FAIL(job->error, UNBRAID_BAD_SETTING,
                       "the beam takes one channel, and up to %d sources",
                       UNBRAID_MAX_BEAM_SOURCES);
    }
    *beam = asked == UNBRAID_ALGORITHM_BEAM || has_filters(model) ||
            (!other && !affordable && can_take(model));
    return UNBRAID_OK;
}

/* Copies the init, and gives its blank sources their start. Check the arena. */
static void take_over(const unbraid_settings *settings, ub_total_sizes sizes,
                      unbraid_model *model) {
    const unbraid_model *init = settings->init;
    const double trace = UB_NOISE_FLOOR * sizes.quiet * sizes.quiet;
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
                init->mixing[j] > 0 && sizes.least - model->mean[0] > -UB_NOISE_FLOOR * sizes.quiet;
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
        arena.failed ? UB_NO_MEMORY(job->error) : ub_beam_preview(job, observed, model, sources);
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

unbraid_status ub_fit_by_beam(ub_job *job, const ub_observed *observed, ub_notes *notes,
                              unbraid_model **model) {
    const unbraid_settings *settings = &job->settings;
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
    if (!fixes_scales(settings)) {
        ub_note(notes, "Kept the mixing and the mean: on one channel they trade with the sources.");
    }
    ub_note(notes, "Used a beam of the %zu likeliest paths.", ub_beam_width(made));
    const ub_beam_constraints constraints = {.observed = observed,
                                             .held = held,
                                             .hold_noise =
                                                 rest || (settings->fix & UNBRAID_FIX_NOISE)};
    ub_trace trace = {0};
    UB_TRY(ub_beam_learn(job, &constraints, made, &trace));
    made->fit.algorithm = UNBRAID_ALGORITHM_BEAM;
    ub_trace_record(&trace, made);
    return UNBRAID_OK;
}
