/* Writing the model file. jansson spells the values, and this file lays them out a matrix row to a
 * line, where jansson would give each number a line. */
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "model/json.h"

typedef struct {
    FILE *stream;
    int depth;
    bool first; /* nothing is written yet in the open object or list */
    bool failed;
} writer;

static void put(writer *out, const char *text) {
    out->failed |= fputs(text, out->stream) < 0;
}

static void put_value(writer *out, json_t *value, size_t flags) {
    out->failed |= json_dumpf(value, out->stream, flags | JSON_ENCODE_ANY) != 0;
    json_decref(value);
}

static void put_number(writer *out, double value) {
    if (isfinite(value)) {
        /* 17 digits are always exact, but would turn 0.1 into 0.10000000000000001. */
        const bool short_decimal = fabs(value) < 1e6 && round(value * 1e9) / 1e9 == value;
        put_value(out, json_real(value), JSON_REAL_PRECISION(short_decimal ? 15U : 17U));
    } else if (isnan(value)) {
        put(out, "null");
    } else {
        put(out, value > 0 ? "\"inf\"" : "\"-inf\"");
    }
}

/* A name that is not UTF-8 must not cost the user a fit, so it keeps its ASCII. */
static void put_text(writer *out, const char *text) {
    errno = 0;
    json_t *value = json_string(text);
    char *ascii = value == NULL && errno != ENOMEM ? strdup(text) : NULL;
    if (ascii != NULL) {
        for (char *c = ascii; *c != '\0'; c++) {
            if ((unsigned char)*c >= 0x80) {
                *c = '?';
            }
        }
        value = json_string(ascii);
        free(ascii);
    }
    put_value(out, value, 0);
}

static void new_line(writer *out) {
    out->failed |= fprintf(out->stream, "\n%*s", 2 * out->depth, "") < 0;
}

/* Starts a field, or with no key an item of a list. */
static void start(writer *out, const char *key) {
    put(out, out->first ? "" : ",");
    out->first = false;
    new_line(out);
    if (key != NULL) {
        out->failed |= fprintf(out->stream, "\"%s\": ", key) < 0;
    }
}

static void begin(writer *out, const char *key, const char *bracket) {
    if (out->depth > 0) {
        start(out, key);
    }
    put(out, bracket);
    out->depth++;
    out->first = true;
}

static void end(writer *out, const char *bracket) {
    out->depth--;
    if (!out->first) {
        new_line(out);
    }
    put(out, bracket);
    out->first = false;
}

static void write_text(writer *out, const char *key, const char *text) {
    start(out, key);
    put_text(out, text);
}

static void write_count(writer *out, const char *key, size_t count) {
    start(out, key);
    put_value(out, json_integer((json_int_t)count), 0);
}

static void write_number(writer *out, const char *key, double value) {
    start(out, key);
    put_number(out, value);
}

typedef enum { NUMBERS, COUNTS, TEXTS } item_type;

/* A list on one line; nothing for an absent array. */
static void write_list(writer *out, const char *key, item_type type, const void *items,
                       size_t count) {
    if (items == NULL || count == 0) {
        return;
    }
    start(out, key);
    for (size_t i = 0; i < count; i++) {
        put(out, i == 0 ? "[" : ", ");
        if (type == NUMBERS) {
            put_number(out, ((const double *)items)[i]);
        } else if (type == COUNTS) {
            put_value(out, json_integer((json_int_t)((const size_t *)items)[i]), 0);
        } else {
            put_text(out, ((char *const *)items)[i]);
        }
    }
    put(out, "]");
}

static void write_matrix(writer *out, const char *key, const double *values, size_t rows,
                         size_t columns) {
    if (values == NULL || rows * columns == 0) {
        return;
    }
    begin(out, key, "[");
    for (size_t row = 0; row < rows; row++) {
        write_list(out, NULL, NUMBERS, values + row * columns, columns);
    }
    end(out, "]");
}

static void write_chain(writer *out, const unbraid_chain *chain) {
    if (chain->states > 0 && chain->transitions == NULL) {
        write_count(out, "states", chain->states);
    }
    write_list(out, "initial", NUMBERS, chain->initial, chain->states);
    write_matrix(out, "transitions", chain->transitions, chain->states, chain->states);
}

static void write_source(writer *out, const unbraid_source *source) {
    const size_t states = source->chain.states;
    begin(out, NULL, "{");
    write_chain(out, &source->chain);
    write_list(out, "means", NUMBERS, source->means, states);
    write_list(out, "variances", NUMBERS, source->variances, states);
    if (source->order > 0 && (source->filters == NULL || states == 0)) {
        write_count(out, "order", source->order);
    } else if (source->shared_filter) {
        write_list(out, "filter", NUMBERS, source->filters, source->order);
    } else {
        write_matrix(out, "filters", source->filters, states, source->order);
    }
    end(out, "}");
}

/* The mean length of a stay in each state, in units of `samples_per_unit` samples. */
static void write_dwell(writer *out, const char *key, const unbraid_chain *chain,
                        double samples_per_unit) {
    if (chain->transitions == NULL || chain->states > UNBRAID_MAX_STATES || samples_per_unit <= 0) {
        return;
    }
    double dwell[UNBRAID_MAX_STATES];
    for (size_t k = 0; k < chain->states; k++) {
        dwell[k] = 1 / fmax(1 - chain->transitions[k * chain->states + k], 0) / samples_per_unit;
    }
    write_list(out, key, NUMBERS, dwell, chain->states);
}

static void write_coupling(writer *out, const unbraid_model *model) {
    const unbraid_chain *chain = &model->shared_chain;
    const size_t n = model->sources;
    if (chain->states > 0) {
        begin(out, "shared_chain", "{");
        write_chain(out, chain);
        write_dwell(out, "dwell_samples", chain, 1);
        write_dwell(out, "dwell_seconds", chain, model->rate);
        end(out, "}");
    }
    if (model->innovations != UNBRAID_FORM_AUTO) {
        write_text(out, "innovations", unbraid_form_name(model->innovations));
    }
    if (model->covariances != NULL) {
        begin(out, "covariances", "[");
        for (size_t k = 0; k < chain->states; k++) {
            write_matrix(out, NULL, model->covariances + k * n * n, n, n);
        }
        end(out, "]");
    }
}

static void write_fit(writer *out, const unbraid_fit_info *fit, size_t sources) {
    begin(out, "fit", "{");
    write_text(out, "status", unbraid_outcome_name(fit->outcome));
    write_text(out, "algorithm", unbraid_algorithm_name(fit->algorithm));
    write_count(out, "iterations", fit->iterations);
    write_count(out, "samples", fit->samples);
    write_number(out, "log_likelihood", fit->log_likelihood);
    start(out, "noise_corrected");
    put(out, fit->noise_corrected ? "true" : "false");
    begin(out, "notes", "[");
    for (size_t i = 0; i < fit->note_count; i++) {
        write_text(out, NULL, fit->notes[i]);
    }
    end(out, "]");
    write_list(out, "variance_share", NUMBERS, fit->variance_share, sources);
    write_list(out, "predicted_sir", NUMBERS, fit->predicted_sir, sources);
    write_list(out, "groups", COUNTS, fit->groups, sources);
    write_list(out, "glitches", COUNTS, fit->glitches, fit->glitch_count);
    write_list(out, "history", NUMBERS, fit->history, fit->history_length);
    end(out, "}");
}

static void write_model(writer *out, const unbraid_model *model) {
    const size_t m = model->channels;
    const size_t n = model->sources;
    begin(out, NULL, "{");
    write_count(out, "format", UB_MODEL_FORMAT);
    write_text(out, "model", unbraid_kind_name(model->kind));
    if (m > 0 && model->mean == NULL) {
        write_count(out, "channels", m);
    }
    write_list(out, "channel_names", TEXTS, model->channel_names, m);
    if (model->rate != 0) {
        write_number(out, "rate", model->rate);
    }
    if (model->highpass != 0) {
        write_number(out, "highpass", model->highpass);
    }
    write_list(out, "mean", NUMBERS, model->mean, m);
    write_matrix(out, "mixing", model->mixing, m, n);
    write_matrix(out, "unmixing", model->unmixing, n, m);
    write_matrix(out, "noise_covariance", model->noise_covariance, m, m);
    if (model->mixing_prior_mean != NULL) {
        begin(out, "mixing_prior", "{");
        write_matrix(out, "mean", model->mixing_prior_mean, m, n);
        write_matrix(out, "variance", model->mixing_prior_variance, m, n);
        end(out, "}");
    }
    if (n > 0 && model->source == NULL) {
        write_count(out, "sources", n);
    } else if (n > 0) {
        begin(out, "sources", "[");
        for (size_t i = 0; i < n; i++) {
            write_source(out, &model->source[i]);
        }
        end(out, "]");
    }
    write_coupling(out, model);
    write_fit(out, &model->fit, n);
    end(out, "}\n");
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
    size_t length = 0;
    writer out = {.stream = open_memstream(text, &length)};
    if (out.stream == NULL) {
        return UB_NO_MEMORY(error);
    }
    write_model(&out, model);
    if (fclose(out.stream) != 0 || out.failed || *text == NULL) {
        free(*text);
        *text = NULL;
        return UB_NO_MEMORY(error);
    }
    return UNBRAID_OK;
}
