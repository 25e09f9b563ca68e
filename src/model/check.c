#include "model/check.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/linalg.h"
#include "base/memory.h"
#include "model/type.h"

#define BAD(error, ...) UB_FAIL((error), UNBRAID_BAD_MODEL, __VA_ARGS__)

unbraid_status ub_check_values(ub_named_array array, ub_sign_rule rule, bool required,
                               unbraid_error *error) {
    if (array.values == NULL) {
        return required ? BAD(error, "the model lacks %s%s", array.owner, array.name) : UNBRAID_OK;
    }
    for (size_t i = 0; array.columns > 0 && i < ub_max(array.rows, 1) * array.columns; i++) {
        const double value = array.values[i];
        const char *needed = !isfinite(value)                       ? "a finite number"
                             : rule == UB_POSITIVE && value <= 0    ? "above 0"
                             : rule == UB_NOT_NEGATIVE && value < 0 ? "0 or more"
                                                                    : NULL;
        if (needed != NULL) {
            char row[32] = "";
            if (array.rows > 0) {
                (void)snprintf(row, sizeof row, "[%zu]", i / array.columns);
            }
            return BAD(error, "%s%s%s[%zu] must be %s, not %g", array.owner, array.name, row,
                       i % array.columns, needed, value);
        }
    }
    return UNBRAID_OK;
}

static unbraid_status check_probabilities(ub_named_array array, bool required,
                                          unbraid_error *error) {
    UB_TRY(ub_check_values(array, UB_NOT_NEGATIVE, required, error));
    for (size_t row = 0; array.values != NULL && row < ub_max(array.rows, 1); row++) {
        double sum = 0;
        for (size_t k = 0; k < array.columns; k++) {
            sum += array.values[row * array.columns + k];
        }
        if (fabs(sum - 1) > UB_SUM_TOLERANCE) {
            return array.rows == 0
                       ? BAD(error, "%s%s must sum to 1, not %g", array.owner, array.name, sum)
                       : BAD(error, "%s%s: row %zu must sum to 1, not %g", array.owner, array.name,
                             row, sum);
        }
    }
    return UNBRAID_OK;
}

static unbraid_status check_size(const char *owner, const char *what, size_t size, size_t limit,
                                 unbraid_error *error) {
    if (size > limit) {
        return UB_FAIL(error, UNBRAID_TOO_LARGE, "%s%s: %zu is past the limit of %zu", owner, what,
                       size, limit);
    }
    return UNBRAID_OK;
}

static unbraid_status check_chain(const char *owner, const unbraid_chain *chain, bool complete,
                                  unbraid_error *error) {
    const size_t states = chain->states;
    UB_TRY(check_size(owner, "states", states, UNBRAID_MAX_STATES, error));
    UB_TRY(check_probabilities(
        (ub_named_array){owner, "transitions", chain->transitions, states, states}, complete,
        error));
    return check_probabilities((ub_named_array){owner, "initial", chain->initial, 0, states},
                               complete, error);
}

/* What the beam takes: see factorial/beam/. */
static unbraid_status check_factorial_source(const unbraid_model *model,
                                             const unbraid_source *source, const char *owner,
                                             unbraid_error *error) {
    const size_t states = source->chain.states;
    const bool factorial = model->kind == UNBRAID_MODEL_FACTORIAL;
    const bool onsets = source->onset_means != NULL || source->onset_variances != NULL;
    if ((onsets || source->never_negative) && !factorial) {
        return BAD(error, "%s%s needs \"model\": \"factorial\"", owner,
                   onsets ? "onset_means" : "never_negative");
    }
    if (factorial && (source->order > 0 || onsets) &&
        (source->order > 1 || model->channels != 1 || model->sources > UNBRAID_MAX_BEAM_SOURCES)) {
        return BAD(error,
                   "%.*s has a filter, which a factorial model can have only of order 1, on one "
                   "channel and among at most %d sources",
                   (int)strlen(owner) - 1, owner, UNBRAID_MAX_BEAM_SOURCES);
    }
    UB_TRY(ub_check_values((ub_named_array){owner, "onset_means", source->onset_means, 0, states},
                           UB_ANY_SIGN, onsets, error));
    return ub_check_values(
        (ub_named_array){owner, "onset_variances", source->onset_variances, 0, states}, UB_POSITIVE,
        onsets, error);
}

static unbraid_status check_source(const unbraid_model *model, size_t index, bool complete,
                                   unbraid_error *error) {
    const unbraid_source *source = &model->source[index];
    const size_t states = source->chain.states;
    const size_t order = source->order;
    char owner[40];
    (void)snprintf(owner, sizeof owner, "sources[%zu].", index);
    UB_TRY(check_size(owner, "order", order, UNBRAID_MAX_ORDER, error));
    if (model->kind == UNBRAID_MODEL_COUPLED && states > 1) {
        return BAD(error, "sources[%zu] has %zu states, but a coupled model's are in shared_chain",
                   index, states);
    }
    UB_TRY(check_factorial_source(model, source, owner, error));
    UB_TRY(check_chain(owner, &source->chain, complete, error));
    UB_TRY(ub_check_values((ub_named_array){owner, "means", source->means, 0, states}, UB_ANY_SIGN,
                           complete, error));
    UB_TRY(ub_check_values((ub_named_array){owner, "variances", source->variances, 0, states},
                           UB_POSITIVE, complete && model->kind != UNBRAID_MODEL_COUPLED, error));
    UB_TRY(ub_check_values(
        (ub_named_array){owner, "filters", source->filters, states, states > 0 ? order : 0},
        UB_ANY_SIGN, complete && order > 0, error));
    for (size_t k = 1; source->shared_filter && source->filters != NULL && k < states; k++) {
        for (size_t lag = 0; lag < order; lag++) {
            if (source->filters[k * order + lag] != source->filters[lag]) {
                return BAD(error, "%sfilters are marked as shared, but differ", owner);
            }
        }
    }
    return UNBRAID_OK;
}

static unbraid_status check_covariance(const char *name, const double *matrix, size_t n,
                                       bool definite, unbraid_error *error) {
    UB_TRY(ub_check_values((ub_named_array){"", name, matrix, n, n}, UB_ANY_SIGN, true, error));
    for (size_t i = 0; matrix != NULL && i < n; i++) {
        if (matrix[i * n + i] < 0) {
            return BAD(error, "%s is not positive definite: [%zu][%zu] is negative", name, i, i);
        }
        for (size_t j = 0; j < i; j++) {
            const double scale = sqrt(matrix[i * n + i]) * sqrt(matrix[j * n + j]);
            if (fabs(matrix[i * n + j] - matrix[j * n + i]) > 1e-6 * scale) {
                return BAD(error, "%s is not symmetric: [%zu][%zu] differs from [%zu][%zu]", name,
                           i, j, j, i);
            }
        }
    }
    if (!definite) {
        return UNBRAID_OK;
    }
    ub_arena scratch = {0};
    double *factor = UB_COPY(&scratch, matrix, n * n, double);
    if (factor == NULL) {
        return UB_NO_MEMORY(error);
    }
    const bool factored = ub_cholesky(n, factor);
    ub_release(&scratch);
    return factored ? UNBRAID_OK : BAD(error, "%s is not positive definite", name);
}

static unbraid_status check_coupling(const unbraid_model *model, bool complete,
                                     unbraid_error *error) {
    const size_t n = model->sources;
    const bool coupled = model->kind == UNBRAID_MODEL_COUPLED;
    if (model->shared_chain.states > 0 && !coupled && model->kind != UNBRAID_MODEL_AUTO) {
        return BAD(error, "shared_chain and covariances belong to a coupled model, not to \"%s\"",
                   unbraid_kind_name(model->kind));
    }
    if (model->innovations > UNBRAID_FORM_DIAGONAL) {
        return BAD(error, "innovations must be full or diagonal");
    }
    UB_TRY(check_chain("shared_chain.", &model->shared_chain, complete && coupled, error));
    if (model->shared_means != NULL && model->innovations != UNBRAID_FORM_DIAGONAL) {
        return BAD(error, "shared_means needs diagonal innovations");
    }
    UB_TRY(ub_check_values(
        (ub_named_array){"", "shared_means", model->shared_means, model->shared_chain.states, n},
        UB_ANY_SIGN, false, error));
    if (model->covariances == NULL) {
        return complete && coupled ? BAD(error, "the model lacks covariances") : UNBRAID_OK;
    }
    for (size_t k = 0; k < model->shared_chain.states; k++) {
        const double *covariance = model->covariances + k * n * n;
        char name[40];
        (void)snprintf(name, sizeof name, "covariances[%zu]", k);
        UB_TRY(check_covariance(name, covariance, n, true, error));
        for (size_t i = 0; model->innovations == UNBRAID_FORM_DIAGONAL && i < n * n; i++) {
            if (i % (n + 1) != 0 && covariance[i] != 0) {
                return BAD(error, "%s is not diagonal, though innovations says so", name);
            }
        }
    }
    return UNBRAID_OK;
}

/* Cleaning takes away mixing x unmixing x data, which is wrong unless one undoes the other. Each
 * source alone shows an edit to one matrix, and the tolerance admits two written digits. */
static unbraid_status check_inverse(const unbraid_model *model, unbraid_error *error) {
    const size_t n = model->sources;
    if (n > model->channels) {
        return BAD(error,
                   "mixing has more sources (%zu) than channels (%zu), which only a "
                   "factorial model can have",
                   n, model->channels);
    }
    for (size_t i = 0; i < n; i++) {
        double gain = 0;
        for (size_t c = 0; c < model->channels; c++) {
            gain += model->unmixing[i * model->channels + c] * model->mixing[c * n + i];
        }
        if (!(fabs(gain - 1) < 0.05)) {
            return BAD(error,
                       "unmixing does not undo mixing: source %zu has gain %.3g, not 1. "
                       "Give one of the two, of full rank",
                       i, gain);
        }
    }
    return UNBRAID_OK;
}

static unbraid_status check_mixture(const unbraid_model *model, bool complete,
                                    unbraid_error *error) {
    const size_t m = model->channels;
    const size_t n = m > 0 ? model->sources : 0;
    const bool factorial = model->kind == UNBRAID_MODEL_FACTORIAL;
    UB_TRY(ub_check_values((ub_named_array){"", "mixing", model->mixing, m, n}, UB_ANY_SIGN,
                           complete, error));
    UB_TRY(ub_check_values((ub_named_array){"", "unmixing", model->unmixing, n, n > 0 ? m : 0},
                           UB_ANY_SIGN, complete, error));
    UB_TRY(ub_check_values((ub_named_array){"", "mean", model->mean, 0, m}, UB_ANY_SIGN, complete,
                           error));
    const bool prior = model->mixing_prior_mean != NULL || model->mixing_prior_variance != NULL;
    UB_TRY(
        ub_check_values((ub_named_array){"mixing_prior.", "mean", model->mixing_prior_mean, m, n},
                        UB_ANY_SIGN, prior, error));
    UB_TRY(ub_check_values(
        (ub_named_array){"mixing_prior.", "variance", model->mixing_prior_variance, m, n},
        UB_POSITIVE, prior, error));
    if (model->noise_covariance != NULL || (complete && factorial)) {
        /* The other models only record an estimate, which may be singular. */
        UB_TRY(check_covariance("noise_covariance", model->noise_covariance, m,
                                factorial || model->kind == UNBRAID_MODEL_AUTO, error));
    }
    return complete && !factorial ? check_inverse(model, error) : UNBRAID_OK;
}

static unbraid_status check_label(const unbraid_label *label, size_t index, unbraid_error *error) {
    const unbraid_activity *activity = &label->activity;
    const size_t states = activity->chain.states;
    char owner[40];
    (void)snprintf(owner, sizeof owner, "labels[%zu].", index);
    if (unbraid_label_name(label->kind) == NULL) {
        return BAD(error, "%slabel must name a kind of source, such as eyes", owner);
    }
    if (!(label->confidence >= 0 && label->confidence <= 1)) {
        return BAD(error, "%sconfidence must be from 0 to 1, not %g", owner, label->confidence);
    }
    if (states > 0 && !(activity->rate > 0)) {
        return BAD(error, "%srate must be the Hz that its chain holds for", owner);
    }
    UB_TRY(check_chain(owner, &activity->chain, states > 0, error));
    return ub_check_values(
        (ub_named_array){owner, "variances", activity->variances, states, activity->bands},
        UB_POSITIVE, states > 0, error);
}

unbraid_status ub_model_check(const unbraid_model *model, bool complete, unbraid_error *error) {
    if (model == NULL) {
        return BAD(error, "no model was given");
    }
    if (unbraid_kind_name(model->kind) == NULL || (complete && model->kind == UNBRAID_MODEL_AUTO)) {
        return BAD(error, "model must name a kind of model, such as independent");
    }
    UB_TRY(check_size("", "channels", model->channels, UNBRAID_MAX_CHANNELS, error));
    UB_TRY(check_size("", "sources", model->sources, UNBRAID_MAX_SOURCES, error));
    if (!isfinite(model->rate) || model->rate < 0) {
        return BAD(error, "rate must be a number of Hz, not %g", model->rate);
    }
    if (!isfinite(model->highpass) || model->highpass < 0) {
        return BAD(error, "highpass must be a number of Hz, not %g", model->highpass);
    }
    for (size_t i = 0; model->labels != NULL && i < model->sources; i++) {
        UB_TRY(check_label(&model->labels[i], i, error));
    }
    const ub_own_fields *own = ub_model_type_of(model->kind)->own_fields;
    if (own != NULL) {
        UB_TRY(ub_check_values((ub_named_array){"", "mean", model->mean, 0, model->channels},
                               UB_ANY_SIGN, false, error));
        for (size_t i = 0; model->source != NULL && i < model->sources; i++) {
            UB_TRY(check_source(model, i, complete, error));
        }
        return own->check(model, complete, error);
    }
    if (complete && (model->channels == 0 || model->sources == 0)) {
        return BAD(error, "the model lacks mixing");
    }
    UB_TRY(check_mixture(model, complete, error));
    if (complete && model->source == NULL) {
        return BAD(error, "the model lacks sources");
    }
    for (size_t i = 0; model->source != NULL && i < model->sources; i++) {
        UB_TRY(check_source(model, i, complete, error));
    }
    return check_coupling(model, complete, error);
}

unbraid_status ub_model_check_use(const unbraid_model *model, const unbraid_data *data,
                                  unbraid_error *error) {
    UB_TRY(ub_model_check(model, true, error));
    if (model->channels != data->channels) {
        return BAD(error, "the model has %zu channels, but the recording has %zu", model->channels,
                   data->channels);
    }
    return UNBRAID_OK;
}
