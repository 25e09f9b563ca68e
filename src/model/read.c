/* Reading the model file. docs/model-file.md describes it. */
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/linalg.h"
#include "model/check.h"
#include "model/model.h"
#include "model/type.h"

/* The size of a model at the limits on channels and sources, with room to spare. */
#define MAX_FILE_BYTES ((size_t)1 << 31U)

/* What rounding to three digits can lose, as in 0.333, 0.333, 0.333. */
#define ROUNDING 2.5e-3

static const char *kind_name(unsigned value) {
    return unbraid_kind_name(value);
}

static const char *algorithm_name(unsigned value) {
    return unbraid_algorithm_name(value);
}

static const char *outcome_name(unsigned value) {
    return unbraid_outcome_name(value);
}

static const char *label_name(unsigned value) {
    return unbraid_label_name(value);
}

static const char *form_name(unsigned value) {
    return unbraid_form_name(value);
}

static ub_json_object open_part(ub_model_file *file, const char *key) {
    return ub_json_open(file->top.reader, ub_json_take(&file->top, key), key);
}

static ub_json_object open_item(ub_model_file *file, json_t *list, const char *key, size_t index) {
    char name[40];
    (void)snprintf(name, sizeof name, "%s[%zu]", key, index);
    return ub_json_open(file->top.reader, json_incref(json_array_get(list, index)), name);
}

static void undo_rounding(double *probabilities, size_t rows, size_t states) {
    for (size_t row = 0; probabilities != NULL && row < rows; row++) {
        double *values = probabilities + row * states;
        double sum = 0;
        for (size_t k = 0; k < states; k++) {
            sum += values[k];
        }
        const bool rounded = fabs(sum - 1) > UB_SUM_TOLERANCE && fabs(sum - 1) < ROUNDING;
        for (size_t k = 0; rounded && k < states; k++) {
            values[k] /= sum;
        }
    }
}

static ub_json_axis read_chain(ub_json_object *object, unbraid_chain *chain) {
    ub_json_axis states = ub_json_axis_of(&chain->states, UNBRAID_MAX_STATES, "states");
    ub_json_size(object, "states", &states);
    chain->initial = UB_JSON_ARRAY(object, "initial", &states);
    chain->transitions = UB_JSON_ARRAY(object, "transitions", &states, &states);
    undo_rounding(chain->initial, 1, chain->states);
    undo_rounding(chain->transitions, chain->states, chain->states);
    return states;
}

static void read_source(ub_json_object *object, unbraid_source *source) {
    ub_json_axis states = read_chain(object, &source->chain);
    ub_json_axis lags = ub_json_axis_of(&source->order, UNBRAID_MAX_ORDER, "lags");
    source->means = UB_JSON_ARRAY(object, "means", &states);
    source->variances = UB_JSON_ARRAY(object, "variances", &states);
    source->onset_means = UB_JSON_ARRAY(object, "onset_means", &states);
    source->onset_variances = UB_JSON_ARRAY(object, "onset_variances", &states);
    source->never_negative = ub_json_flag(object, "never_negative");
    source->name = ub_json_text(object, "name");
    ub_json_size(object, "order", &lags);
    source->filters = UB_JSON_ARRAY(object, "filters", &states, &lags);
    source->shared_filter = source->filters == NULL;
    const double *shared = UB_JSON_ARRAY(object, "filter", &lags);
    if (shared == NULL) {
        return;
    }
    if (!source->shared_filter) {
        UB_JSON_FAIL(object->reader, UNBRAID_BAD_MODEL, "%sfilter and %sfilters exclude each other",
                     object->path, object->path);
    }
    source->chain.states = ub_max(source->chain.states, 1);
    const size_t count = source->chain.states * source->order;
    source->filters = UB_NEW(object->reader->arena, count, double);
    for (size_t i = 0; source->filters != NULL && i < count; i++) {
        source->filters[i] = shared[i % source->order];
    }
}

static void read_sources(ub_model_file *file) {
    if (!json_is_array(json_object_get(file->top.json, "sources"))) {
        ub_json_size(&file->top, "sources", &file->sources);
        return;
    }
    unbraid_model *model = file->model;
    json_t *list = ub_json_take(&file->top, "sources");
    if (ub_json_extent(&file->top, "sources", &file->sources, json_array_size(list))) {
        model->source = UB_NEW(ub_model_arena(model), model->sources, unbraid_source);
    }
    for (size_t i = 0; model->source != NULL && i < model->sources; i++) {
        ub_json_object object = open_item(file, list, "sources", i);
        read_source(&object, &model->source[i]);
        ub_json_close(&object);
    }
    json_decref(list);
}

static void read_prior(ub_model_file *file) {
    unbraid_model *model = file->model;
    ub_json_object prior = open_part(file, "mixing_prior");
    model->mixing_prior_mean = UB_JSON_ARRAY(&prior, "mean", &file->channels, &file->sources);
    if (json_is_number(json_object_get(prior.json, "variance"))) {
        const double variance = ub_json_number(&prior, "variance", NAN);
        const size_t count = model->channels * model->sources;
        model->mixing_prior_variance = UB_NEW(ub_model_arena(model), count, double);
        for (size_t i = 0; model->mixing_prior_variance != NULL && i < count; i++) {
            model->mixing_prior_variance[i] = variance;
        }
    } else {
        model->mixing_prior_variance =
            UB_JSON_ARRAY(&prior, "variance", &file->channels, &file->sources);
    }
    ub_json_close(&prior);
}

static void read_coupling(ub_model_file *file) {
    unbraid_model *model = file->model;
    ub_json_object chain = open_part(file, "shared_chain");
    ub_json_axis states = read_chain(&chain, &model->shared_chain);
    /* These follow from the transitions, and are written for people. */
    json_object_del(chain.json, "dwell_samples");
    json_object_del(chain.json, "dwell_seconds");
    ub_json_close(&chain);
    model->innovations = ub_json_choice(&file->top, "innovations", form_name);
    model->shared_means = UB_JSON_ARRAY(&file->top, "shared_means", &states, &file->sources);
    model->covariances =
        UB_JSON_ARRAY(&file->top, "covariances", &states, &file->sources, &file->sources);
}

static void read_mixture(ub_model_file *file) {
    unbraid_model *model = file->model;
    read_sources(file);
    model->mixing = UB_JSON_ARRAY(&file->top, "mixing", &file->channels, &file->sources);
    model->unmixing = UB_JSON_ARRAY(&file->top, "unmixing", &file->sources, &file->channels);
    model->noise_covariance =
        UB_JSON_ARRAY(&file->top, "noise_covariance", &file->channels, &file->channels);
    read_prior(file);
    read_coupling(file);
}

static void read_label(ub_json_object *object, unbraid_label *label) {
    enum { MOST_BANDS = 64 };
    unbraid_activity *activity = &label->activity;
    label->kind = ub_json_choice(object, "label", label_name);
    label->confidence = ub_json_number(object, "confidence", 1);
    label->reason = ub_json_text(object, "reason");
    label->event = ub_json_text(object, "event");
    label->steady = ub_json_flag(object, "steady");
    activity->rate = ub_json_number(object, "rate", 0);
    ub_json_axis states = read_chain(object, &activity->chain);
    ub_json_axis bands = ub_json_axis_of(&activity->bands, MOST_BANDS, "bands");
    activity->variances = UB_JSON_ARRAY(object, "variances", &states, &bands);
}

static void read_labels(ub_model_file *file) {
    unbraid_model *model = file->model;
    json_t *list = ub_json_take(&file->top, "labels");
    if (list != NULL &&
        ub_json_extent(&file->top, "labels", &file->sources, json_array_size(list))) {
        model->labels = UB_NEW(ub_model_arena(model), model->sources, unbraid_label);
    }
    for (size_t i = 0; model->labels != NULL && i < model->sources; i++) {
        ub_json_object object = open_item(file, list, "labels", i);
        read_label(&object, &model->labels[i]);
        ub_json_close(&object);
    }
    json_decref(list);
}

static void read_fit(ub_model_file *file) {
    unbraid_fit_info *fit = &file->model->fit;
    ub_json_object object = open_part(file, "fit");
    ub_json_axis notes = ub_json_axis_of(&fit->note_count, SIZE_MAX, "notes");
    ub_json_axis glitches = ub_json_axis_of(&fit->glitch_count, SIZE_MAX, "glitches");
    ub_json_axis history = ub_json_axis_of(&fit->history_length, SIZE_MAX, "iterations");
    fit->outcome = ub_json_choice(&object, "status", outcome_name);
    fit->algorithm = ub_json_choice(&object, "algorithm", algorithm_name);
    fit->iterations = ub_json_count(&object, "iterations");
    fit->samples = ub_json_count(&object, "samples");
    fit->log_likelihood = ub_json_number(&object, "log_likelihood", NAN);
    fit->noise_corrected = ub_json_flag(&object, "noise_corrected");
    fit->notes = ub_json_texts(&object, "notes", &notes);
    fit->glitches = ub_json_counts(&object, "glitches", &glitches);
    fit->history = UB_JSON_ARRAY(&object, "history", &history);
    fit->predicted_sir = UB_JSON_ARRAY(&object, "predicted_sir", &file->sources);
    fit->groups = ub_json_counts(&object, "groups", &file->sources);
    fit->variance_share = UB_JSON_ARRAY(&object, "variance_share", &file->sources);
    ub_json_close(&object);
}

static unbraid_status read_model(json_t *json, unbraid_model *model, unbraid_error *error) {
    ub_json_reader reader = {.arena = ub_model_arena(model), .error = error};
    ub_model_file file = {model, ub_json_open(&reader, json, NULL),
                          ub_json_axis_of(&model->channels, UNBRAID_MAX_CHANNELS, "channels"),
                          ub_json_axis_of(&model->sources, UNBRAID_MAX_SOURCES, "sources")};
    ub_json_object *top = &file.top;
    const double format = ub_json_number(top, "format", UB_MODEL_FORMAT);
    if (format != UB_MODEL_FORMAT) {
        UB_JSON_FAIL(&reader, UNBRAID_BAD_MODEL, "format is %g, but unbraid %s reads format %d",
                     format, unbraid_version(), UB_MODEL_FORMAT);
    }
    model->kind = ub_json_choice(top, "model", kind_name);
    ub_json_size(top, "channels", &file.channels);
    model->channel_names = ub_json_texts(top, "channel_names", &file.channels);
    model->channel_units = ub_json_texts(top, "channel_units", &file.channels);
    ub_json_axis space = {&(size_t){3}, 3, "coordinates", "a position"};
    model->channel_positions = UB_JSON_ARRAY(top, "channel_positions", &file.channels, &space);
    model->rate = ub_json_number(top, "rate", 0);
    model->highpass = ub_json_number(top, "highpass", 0);
    model->own_baselines = ub_json_flag(top, "own_baselines");
    model->mean = UB_JSON_ARRAY(top, "mean", &file.channels);
    const ub_own_fields *own = ub_model_type_of(model->kind)->own_fields;
    if (own != NULL) {
        read_sources(&file);
        own->read(&file);
    } else {
        read_mixture(&file);
    }
    read_labels(&file);
    read_fit(&file);
    ub_json_close(top);
    if (reader.arena->failed) {
        return UB_NO_MEMORY(error);
    }
    UB_TRY(reader.status);
    UB_TRY(ub_blas_enter(error));
    unbraid_status status = ub_model_check(model, false, error);
    if (status == UNBRAID_OK) {
        status = ub_model_derive_inverse(model, error);
    }
    ub_blas_leave();
    return status;
}

unbraid_status unbraid_model_from_json(const char *text, size_t length, unbraid_model **model,
                                       unbraid_error *error) {
    *model = NULL;
    if (length > MAX_FILE_BYTES) {
        return UB_FAIL(error, UNBRAID_TOO_LARGE, "a model file may hold 2 GiB at most");
    }
    const size_t mark = length >= 3 && memcmp(text, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0;
    json_error_t problem;
    errno = 0;
    json_t *json = json_loadb(text + mark, length - mark,
                              JSON_REJECT_DUPLICATES | JSON_DECODE_INT_AS_REAL, &problem);
    if (json == NULL) {
        /* jansson reports most failed allocations as syntax errors. */
        return errno == ENOMEM
                   ? UB_NO_MEMORY(error)
                   : UB_FAIL(error, UNBRAID_BAD_MODEL, "not valid JSON at line %d, column %d: %s",
                             problem.line, problem.column, problem.text);
    }
    unbraid_model *read = ub_model_empty(UNBRAID_MODEL_AUTO);
    if (read == NULL) {
        json_decref(json);
        return UB_NO_MEMORY(error);
    }
    const unbraid_status status = read_model(json, read, error);
    if (status == UNBRAID_OK) {
        *model = read;
    } else {
        unbraid_model_free(read);
    }
    return status;
}
