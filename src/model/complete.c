/* Filling in what a hand-written model leaves out. */
#include <string.h>

#include "base/linalg.h"
#include "model/check.h"
#include "model/model.h"
#include "model/type.h"

/* Elimination is exact whatever the channels' units; least squares serves where it cannot. */
static unbraid_status invert(size_t rows, size_t columns, const double *matrix, double *inverse,
                             unbraid_error *error) {
    if (rows == columns) {
        memcpy(inverse, matrix, rows * rows * sizeof *inverse);
        const unbraid_status status = ub_invert(rows, inverse, error);
        if (status != UNBRAID_NUMERICAL) {
            return status;
        }
    }
    return ub_pseudo_inverse(rows, columns, matrix, inverse, error);
}

unbraid_status ub_model_derive_inverse(unbraid_model *model, unbraid_error *error) {
    if ((model->mixing == NULL) == (model->unmixing == NULL)) {
        return UNBRAID_OK;
    }
    const size_t m = model->channels;
    const size_t n = model->sources;
    double *inverse = UB_NEW(ub_model_arena(model), m * n, double);
    if (inverse == NULL) {
        return UB_NO_MEMORY(error);
    }
    if (model->unmixing == NULL) {
        UB_TRY(invert(m, n, model->mixing, inverse, error));
        model->unmixing = inverse;
    } else {
        UB_TRY(invert(n, m, model->unmixing, inverse, error));
        model->mixing = inverse;
    }
    return UNBRAID_OK;
}

static void fill_if_missing(ub_arena *arena, double **array, size_t count, double value) {
    if (*array == NULL) {
        *array = UB_NEW(arena, count, double);
        for (size_t i = 0; *array != NULL && i < count; i++) {
            (*array)[i] = value;
        }
    }
}

/* The transitions of several states have no natural default, and stay missing. */
static void complete_chain(ub_arena *arena, unbraid_chain *chain) {
    chain->states = ub_max(chain->states, 1);
    fill_if_missing(arena, &chain->initial, chain->states, 1 / (double)chain->states);
    if (chain->states == 1) {
        fill_if_missing(arena, &chain->transitions, 1, 1);
    }
}

/* Under `factorial` the variances shape the sources themselves, so none is made up. */
static void complete_source(ub_arena *arena, unbraid_kind kind, unbraid_source *source) {
    complete_chain(arena, &source->chain);
    fill_if_missing(arena, &source->means, source->chain.states, 0);
    if (source->chain.states == 1 && kind != UNBRAID_MODEL_FACTORIAL) {
        fill_if_missing(arena, &source->variances, 1, 1);
    }
    if (source->order == 0) {
        fill_if_missing(arena, &source->filters, 0, 0);
    }
}

static unbraid_kind implied_kind(const unbraid_model *model) {
    if (model->shared_chain.states > 0) {
        return UNBRAID_MODEL_COUPLED;
    }
    for (size_t i = 0; model->source != NULL && i < model->sources; i++) {
        if (model->source[i].order > 0) {
            return UNBRAID_MODEL_INDEPENDENT;
        }
    }
    const bool noisy = model->noise_covariance != NULL && model->source != NULL;
    return noisy ? UNBRAID_MODEL_FACTORIAL : UNBRAID_MODEL_INDEPENDENT;
}

static unbraid_status complete(unbraid_model *model, unbraid_error *error) {
    UB_TRY(ub_model_check(model, false, error));
    UB_TRY(ub_model_derive_inverse(model, error));
    ub_arena *arena = ub_model_arena(model);
    if (model->kind == UNBRAID_MODEL_AUTO) {
        model->kind = implied_kind(model);
    }
    fill_if_missing(arena, &model->mean, model->channels, 0);
    if (model->source == NULL && ub_model_type_of(model->kind)->own_fields == NULL) {
        model->source = UB_NEW(arena, model->sources, unbraid_source);
    }
    for (size_t i = 0; model->source != NULL && i < model->sources; i++) {
        complete_source(arena, model->kind, &model->source[i]);
    }
    if (model->kind == UNBRAID_MODEL_COUPLED) {
        complete_chain(arena, &model->shared_chain);
        if (model->innovations == UNBRAID_FORM_AUTO) {
            model->innovations = UNBRAID_FORM_FULL;
        }
    }
    return arena->failed ? UB_NO_MEMORY(error) : ub_model_check(model, true, error);
}

unbraid_status unbraid_model_complete(unbraid_model *model, unbraid_error *error) {
    UB_TRY(ub_blas_enter(error));
    const unbraid_status status = complete(model, error);
    ub_blas_leave();
    return status;
}
