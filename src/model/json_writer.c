#include "model/json_writer.h"

#include <errno.h>
#include <jansson.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/decimal.h"

static void put(ub_json_writer *out, const char *text) {
    out->failed |= fputs(text, out->stream) < 0;
}

static void put_value(ub_json_writer *out, json_t *value) {
    out->failed |= json_dumpf(value, out->stream, JSON_ENCODE_ANY) != 0;
    json_decref(value);
}

/* Returns the end, at most UB_NUMBER_BYTES on. A whole number gets ".0", for readers that would
 * make it an integer. */
static char *spell_number(char *text, double value) {
    if (!isfinite(value)) {
        const char *word = isnan(value) ? "null" : value > 0 ? "\"inf\"" : "\"-inf\"";
        return text + snprintf(text, UB_NUMBER_BYTES, "%s", word);
    }
    char *end = ub_print_number(text, value, false, '.');
    if (value == trunc(value) && memchr(text, 'e', (size_t)(end - text)) == NULL) {
        *end++ = '.';
        *end++ = '0';
    }
    return end;
}

/* With commas between. They gather in a buffer, as a stream's call costs more than a number. */
static void put_numbers(ub_json_writer *out, const double *values, size_t count) {
    char text[64 * UB_NUMBER_BYTES];
    for (size_t i = 0; i < count;) {
        char *end = text;
        for (; i < count && end + 2 + UB_NUMBER_BYTES <= text + sizeof text; i++) {
            if (i > 0) {
                *end++ = ',';
                *end++ = ' ';
            }
            end = spell_number(end, values[i]);
        }
        out->failed |= fwrite(text, (size_t)(end - text), 1, out->stream) != 1;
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
    put_value(out, value);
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
    put_value(out, json_integer((json_int_t)count));
}

void ub_json_write_number(ub_json_writer *out, const char *key, double value) {
    start(out, key);
    put_numbers(out, &value, 1);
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
    put(out, "[");
    if (type == UB_JSON_NUMBERS) {
        put_numbers(out, items, count);
    }
    for (size_t i = 0; type != UB_JSON_NUMBERS && i < count; i++) {
        put(out, i == 0 ? "" : ", ");
        if (type == UB_JSON_COUNTS) {
            put_value(out, json_integer((json_int_t)((const size_t *)items)[i]));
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
