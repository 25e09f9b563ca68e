/* One factorial model of a total, from the models of its parts. */
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/linalg.h"
#include "chain/chain.h"
#include "model/check.h"
#include "model/model.h"
#include "model/source.h"

static unbraid_status check_part(const unbraid_model *part, size_t index,
                                 const unbraid_model *first, unbraid_error *error) {
    unbraid_error cause;
    const unbraid_status status = ub_model_check(part, true, &cause);
    if (status != UNBRAID_OK) {
        return UB_FAIL(error, status, "part %zu: %.480s", index, cause.message);
    }
    if (part->channels != 1) {
        return UB_FAIL(error, UNBRAID_BAD_MODEL,
                       "part %zu has %zu channels, but a part must have one", index,
                       part->channels);
    }
    bool filtered = part->kind == UNBRAID_MODEL_COUPLED || part->highpass > 0;
    for (size_t j = 0; j < part->sources; j++) {
        filtered |= part->kind != UNBRAID_MODEL_FACTORIAL && part->source[j].order > 0;
    }
    if (filtered) {
        return UB_FAIL(error, UNBRAID_BAD_MODEL,
                       "part %zu has a high-pass or another model's filters: fit it as a factorial "
                       "model, with no high-pass",
                       index);
    }
    if (part->rate > 0 && first->rate > 0 && fabs(part->rate / first->rate - 1) > 1e-3) {
        return UB_FAIL(
            error, UNBRAID_BAD_MODEL,
            "part %zu was fitted at %g Hz and part 0 at %g Hz, so their chains do not agree", index,
            part->rate, first->rate);
    }
    return UNBRAID_OK;
}

static double least_of(size_t count, const double *values) {
    double least = values[0];
    for (size_t i = 1; i < count; i++) {
        least = fmin(least, values[i]);
    }
    return least;
}

/* The sources go into the channel's units. The first takes the part's mean and noise, and the
 * others rest at 0. Returns the first one's least variance. */
static double add_part(const unbraid_model *part, ub_arena *arena, unbraid_source *sources) {
    const double noise = part->kind == UNBRAID_MODEL_FACTORIAL ? part->noise_covariance[0] : 0;
    double offset = part->mean[0];
    for (size_t j = part->sources; j-- > 0;) {
        unbraid_source *source = &sources[j];
        const size_t states = part->source[j].chain.states;
        *source = ub_source_copy(arena, &part->source[j]);
        if (arena->failed) {
            return 0;
        }
        ub_source_transform(source, part->mixing[j], j == 0 ? offset : 0);
        const double rest = j > 0
                                ? least_of(states, source->onset_means != NULL ? source->onset_means
                                                                               : source->means)
                                : 0;
        ub_source_transform(source, 1, -rest);
        offset += rest;
        source->never_negative = true;
        for (size_t k = 0; k < states; k++) {
            source->variances[k] = fmax(source->variances[k] + (j == 0 ? noise : 0), DBL_MIN);
            if (source->onset_means != NULL) {
                source->onset_variances[k] =
                    fmax(source->onset_variances[k] + (j == 0 ? noise : 0), DBL_MIN);
            }
            source->never_negative &= ub_source_level(source, k) > -sqrt(source->variances[k]);
        }
        /* Where the part's own recording began says nothing about the total. */
        ub_chain_stationary(&source->chain, source->chain.initial);
    }
    return least_of(sources->chain.states, sources->variances);
}

/* A name that is taken gets the source's number. */
static void name_source(unbraid_model *model, size_t index, const char *name) {
    bool taken = false;
    for (size_t j = 0; j < index; j++) {
        taken |= model->source[j].name != NULL && strcmp(model->source[j].name, name) == 0;
    }
    const size_t bytes = strlen(name) + sizeof " 4096";
    char *own = model->source[index].name = UB_NEW(ub_model_arena(model), bytes, char);
    if (own != NULL) {
        (void)snprintf(own, bytes, taken ? "%s %zu" : "%s", name, index);
    }
}

/* The total's noise must be positive, so it starts as a trace. */
static void fill(const unbraid_model *const *parts, size_t count, unbraid_model *model) {
    ub_arena *arena = ub_model_arena(model);
    double quietest = INFINITY;
    size_t filled = 0;
    for (size_t i = 0; i < count; i++) {
        quietest = fmin(quietest, add_part(parts[i], arena, model->source + filled));
        filled += parts[i]->sources;
        model->rate = fmax(model->rate, parts[i]->rate);
    }
    model->noise_covariance = UB_COPY(arena, &(double){0.01 * quietest}, 1, double);
    for (size_t j = 0; j < model->sources; j++) {
        const char *name = j < filled ? model->source[j].name : "rest";
        if (name != NULL) {
            name_source(model, j, name);
        }
        model->mixing[j] = 1;
        model->unmixing[j] = 1 / (double)model->sources;
    }
}

static unbraid_status combine(const unbraid_model *const *parts, size_t count, bool residual,
                              unbraid_model **model, unbraid_error *error) {
    if (count == 0) {
        return UB_FAIL(error, UNBRAID_BAD_SETTING, "there are no models to combine");
    }
    size_t sources = residual;
    for (size_t i = 0; i < count; i++) {
        UB_TRY(check_part(parts[i], i, parts[0], error));
        sources += parts[i]->sources;
    }
    if (sources > UNBRAID_MAX_SOURCES) {
        return UB_FAIL(error, UNBRAID_TOO_LARGE, "%zu sources are past the limit of %d", sources,
                       UNBRAID_MAX_SOURCES);
    }
    unbraid_model *combined = ub_model_create(UNBRAID_MODEL_FACTORIAL, 1, sources);
    if (combined != NULL) {
        fill(parts, count, combined);
    }
    if (combined == NULL || ub_model_arena(combined)->failed) {
        unbraid_model_free(combined);
        return UB_NO_MEMORY(error);
    }
    const unbraid_status status = ub_model_check(combined, false, error);
    if (status != UNBRAID_OK) {
        unbraid_model_free(combined);
        return status;
    }
    *model = combined;
    return UNBRAID_OK;
}

unbraid_status unbraid_model_combine(const unbraid_model *const *parts, size_t count, bool residual,
                                     unbraid_model **model, unbraid_error *error) {
    *model = NULL;
    UB_TRY(ub_blas_enter(error));
    const unbraid_status status = combine(parts, count, residual, model, error);
    ub_blas_leave();
    return status;
}
