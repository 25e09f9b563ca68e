#include "model/json_writer.h"

#include <errno.h>
#include <jansson.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static void put(ub_json_writer *out, const char *text) {
    out->failed |= fputs(text, out->stream) < 0;
}

static void put_value(ub_json_writer *out, json_t *value, size_t flags) {
    out->failed |= json_dumpf(value, out->stream, flags | JSON_ENCODE_ANY) != 0;
    json_decref(value);
}

static void put_number(ub_json_writer *out, double value) {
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
static void put_text(ub_json_writer *out, const char *text) {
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

static void new_line(ub_json_writer *out) {
    out->failed |= fprintf(out->stream, "\n%*s", 2 * out->depth, "") < 0;
}

/* Starts a field, or with no key an item of a list. */
static void start(ub_json_writer *out, const char *key) {
    put(out, out->first ? "" : ",");
    out->first = false;
    new_line(out);
    if (key != NULL) {
        out->failed |= fprintf(out->stream, "\"%s\": ", key) < 0;
    }
}

void ub_json_begin(ub_json_writer *out, const char *key, const char *bracket) {
    if (out->depth > 0) {
        start(out, key);
    }
    put(out, bracket);
    out->depth++;
    out->first = true;
}

void ub_json_end(ub_json_writer *out, const char *bracket) {
    out->depth--;
    if (!out->first) {
        new_line(out);
    }
    put(out, bracket);
    out->first = false;
}

void ub_json_write_text(ub_json_writer *out, const char *key, const char *text) {
    start(out, key);
    put_text(out, text);
}

void ub_json_write_count(ub_json_writer *out, const char *key, size_t count) {
    start(out, key);
    put_value(out, json_integer((json_int_t)count), 0);
}

void ub_json_write_number(ub_json_writer *out, const char *key, double value) {
    start(out, key);
    put_number(out, value);
}

void ub_json_write_flag(ub_json_writer *out, const char *key, bool value) {
    start(out, key);
    put(out, value ? "true" : "false");
}

void ub_json_write_list(ub_json_writer *out, const char *key, ub_json_item type, const void *items,
                        size_t count) {
    if (items == NULL || count == 0) {
        return;
    }
    start(out, key);
    for (size_t i = 0; i < count; i++) {
        put(out, i == 0 ? "[" : ", ");
        if (type == UB_JSON_NUMBERS) {
            put_number(out, ((const double *)items)[i]);
        } else if (type == UB_JSON_COUNTS) {
            put_value(out, json_integer((json_int_t)((const size_t *)items)[i]), 0);
        } else {
            put_text(out, ((char *const *)items)[i]);
        }
    }
    put(out, "]");
}

void ub_json_write_matrix(ub_json_writer *out, const char *key, const double *values, size_t rows,
                          size_t columns) {
    if (values == NULL || rows * columns == 0) {
        return;
    }
    ub_json_begin(out, key, "[");
    for (size_t row = 0; row < rows; row++) {
        ub_json_write_list(out, NULL, UB_JSON_NUMBERS, values + row * columns, columns);
    }
    ub_json_end(out, "]");
}
