/* Writing the model file. docs/model-file.md describes it. */
#include <math.h>
#include <stdlib.h>

#include "model/type.h"

static void write_chain(ub_json_writer *out, const unbraid_chain *chain) {
    if (chain->states > 0 && chain->transitions == NULL) {
        ub_json_write_count(out, "states", chain->states);
    }
    ub_json_write_list(out, "initial", UB_JSON_NUMBERS, chain->initial, chain->states);
    ub_json_write_matrix(out, "transitions", chain->transitions, chain->states, chain->states);
}

static void write_source(ub_json_writer *out, const unbraid_source *source) {
    const size_t states = source->chain.states;
    ub_json_begin(out, NULL, "{");
    if (source->name != NULL) {
        ub_json_write_text(out, "name", source->name);
    }
    write_chain(out, &source->chain);
    ub_json_write_list(out, "means", UB_JSON_NUMBERS, source->means, states);
    ub_json_write_list(out, "variances", UB_JSON_NUMBERS, source->variances, states);
    if (source->order > 0 && (source->filters == NULL || states == 0)) {
        ub_json_write_count(out, "order", source->order);
    } else if (source->shared_filter) {
        ub_json_write_list(out, "filter", UB_JSON_NUMBERS, source->filters, source->order);
    } else {
        ub_json_write_matrix(out, "filters", source->filters, states, source->order);
    }
    ub_json_write_list(out, "onset_means", UB_JSON_NUMBERS, source->onset_means, states);
    ub_json_write_list(out, "onset_variances", UB_JSON_NUMBERS, source->onset_variances, states);
    if (source->never_negative) {
        ub_json_write_flag(out, "never_negative", true);
    }
    ub_json_end(out, "}");
}

/* The mean length of a stay in each state, in units of `samples_per_unit` samples. */
static void write_dwell(ub_json_writer *out, const char *key, const unbraid_chain *chain,
                        double samples_per_unit) {
    if (chain->transitions == NULL || chain->states > UNBRAID_MAX_STATES || samples_per_unit <= 0) {
        return;
    }
    double dwell[UNBRAID_MAX_STATES];
    for (size_t k = 0; k < chain->states; k++) {
        dwell[k] = 1 / fmax(1 - chain->transitions[k * chain->states + k], 0) / samples_per_unit;
    }
    ub_json_write_list(out, key, UB_JSON_NUMBERS, dwell, chain->states);
}

static void write_coupling(ub_json_writer *out, const unbraid_model *model) {
    const unbraid_chain *chain = &model->shared_chain;
    const size_t n = model->sources;
    if (chain->states > 0) {
        ub_json_begin(out, "shared_chain", "{");
        write_chain(out, chain);
        write_dwell(out, "dwell_samples", chain, 1);
        write_dwell(out, "dwell_seconds", chain, model->rate);
        ub_json_end(out, "}");
    }
    if (model->innovations != UNBRAID_FORM_AUTO) {
        ub_json_write_text(out, "innovations", unbraid_form_name(model->innovations));
    }
    ub_json_write_matrix(out, "shared_means", model->shared_means, chain->states, n);
    if (model->covariances != NULL) {
        ub_json_begin(out, "covariances", "[");
        for (size_t k = 0; k < chain->states; k++) {
            ub_json_write_matrix(out, NULL, model->covariances + k * n * n, n, n);
        }
        ub_json_end(out, "]");
    }
}

static void write_label(ub_json_writer *out, const unbraid_label *label) {
    const unbraid_activity *activity = &label->activity;
    ub_json_begin(out, NULL, "{");
    ub_json_write_text(out, "label", unbraid_label_name(label->kind));
    ub_json_write_number(out, "confidence", label->confidence);
    if (label->reason != NULL) {
        ub_json_write_text(out, "reason", label->reason);
    }
    if (label->event != NULL) {
        ub_json_write_text(out, "event", label->event);
    }
    if (label->steady) {
        ub_json_write_flag(out, "steady", true);
    }
    if (activity->chain.states > 0) {
        ub_json_write_number(out, "rate", activity->rate);
        write_chain(out, &activity->chain);
        ub_json_write_matrix(out, "variances", activity->variances, activity->chain.states,
                             activity->bands);
    }
    ub_json_end(out, "}");
}

static void write_fit(ub_json_writer *out, const unbraid_fit_info *fit, size_t sources) {
    ub_json_begin(out, "fit", "{");
    ub_json_write_text(out, "status", unbraid_outcome_name(fit->outcome));
    ub_json_write_text(out, "algorithm", unbraid_algorithm_name(fit->algorithm));
    ub_json_write_count(out, "iterations", fit->iterations);
    ub_json_write_count(out, "samples", fit->samples);
    ub_json_write_number(out, "log_likelihood", fit->log_likelihood);
    ub_json_write_flag(out, "noise_corrected", fit->noise_corrected);
    ub_json_begin(out, "notes", "[");
    for (size_t i = 0; i < fit->note_count; i++) {
        ub_json_write_text(out, NULL, fit->notes[i]);
    }
    ub_json_end(out, "]");
    ub_json_write_list(out, "variance_share", UB_JSON_NUMBERS, fit->variance_share, sources);
    ub_json_write_list(out, "predicted_sir", UB_JSON_NUMBERS, fit->predicted_sir, sources);
    ub_json_write_list(out, "groups", UB_JSON_COUNTS, fit->groups, sources);
    ub_json_write_list(out, "glitches", UB_JSON_COUNTS, fit->glitches, fit->glitch_count);
    ub_json_write_list(out, "history", UB_JSON_NUMBERS, fit->history, fit->history_length);
    ub_json_end(out, "}");
}

static void write_model(ub_json_writer *out, const unbraid_model *model) {
    const size_t m = model->channels;
    const size_t n = model->sources;
    ub_json_begin(out, NULL, "{");
    ub_json_write_count(out, "format", UB_MODEL_FORMAT);
    ub_json_write_text(out, "model", unbraid_kind_name(model->kind));
    if (m > 0 && model->mean == NULL) {
        ub_json_write_count(out, "channels", m);
    }
    ub_json_write_list(out, "channel_names", UB_JSON_TEXTS, model->channel_names, m);
    ub_json_write_list(out, "channel_units", UB_JSON_TEXTS, model->channel_units, m);
    ub_json_write_matrix(out, "channel_positions", model->channel_positions, m, 3);
    if (model->rate != 0) {
        ub_json_write_number(out, "rate", model->rate);
    }
    if (model->highpass != 0) {
        ub_json_write_number(out, "highpass", model->highpass);
    }
    ub_json_write_list(out, "mean", UB_JSON_NUMBERS, model->mean, m);
    if (model->own_baselines) {
        ub_json_write_flag(out, "own_baselines", true);
    }
    ub_json_write_matrix(out, "mixing", model->mixing, m, n);
    ub_json_write_matrix(out, "unmixing", model->unmixing, n, m);
    ub_json_write_matrix(out, "noise_covariance", model->noise_covariance, m, m);
    if (model->mixing_prior_mean != NULL) {
        ub_json_begin(out, "mixing_prior", "{");
        ub_json_write_matrix(out, "mean", model->mixing_prior_mean, m, n);
        ub_json_write_matrix(out, "variance", model->mixing_prior_variance, m, n);
        ub_json_end(out, "}");
    }
    if (n > 0 && model->source == NULL) {
        ub_json_write_count(out, "sources", n);
    } else if (n > 0) {
        ub_json_begin(out, "sources", "[");
        for (size_t i = 0; i < n; i++) {
            write_source(out, &model->source[i]);
        }
        ub_json_end(out, "]");
    }
    write_coupling(out, model);
    const ub_own_fields *own = ub_model_type_of(model->kind)->own_fields;
    if (own != NULL) {
        own->write(out, model);
    }
    if (model->labels != NULL) {
        ub_json_begin(out, "labels", "[");
        for (size_t i = 0; i < n; i++) {
            write_label(out, &model->labels[i]);
        }
        ub_json_end(out, "]");
    }
    write_fit(out, &model->fit, n);
    ub_json_end(out, "}\n");
}

unbraid_status unbraid_model_to_json(const unbraid_model *model, char **text,
                                     unbraid_error *error) {
    *text = NULL;
    if (model == NULL || unbraid_kind_name(model->kind) == NULL ||
        unbraid_form_name(model->innovations) == NULL ||
        unbraid_outcome_name(model->fit.outcome) == NULL ||
        unbraid_algorithm_name(model->fit.algorithm) == NULL) {
        return UB_FAIL(error, UNBRAID_BAD_MODEL, "this is not a model that the library made");
    }
    ub_memory_stream memory;
    if (!ub_os_open_stream(&memory)) {
        return UB_NO_MEMORY(error);
    }
    ub_json_writer out = {.stream = memory.file};
    write_model(&out, model);
    if (!ub_os_close_stream(&memory) || out.failed) {
        free(memory.bytes);
        return UB_NO_MEMORY(error);
    }
    *text = memory.bytes;
    return UNBRAID_OK;
}
