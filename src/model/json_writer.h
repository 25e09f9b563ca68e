/* Writing JSON. jansson spells the texts, and this lays them out a matrix row to a line, where
 * jansson would give each number a line. A NULL key makes an item of a list. */
#ifndef UB_JSON_WRITER_H
#define UB_JSON_WRITER_H

#include <stdbool.h>
#include <stdio.h>

typedef struct {
    FILE *stream;
    int depth;
    bool first; /* nothing is written yet in the open object or list */
    bool failed;
} ub_json_writer;

/* Open and close an object or a list. */
void ub_json_begin(ub_json_writer *out, const char *key, const char *bracket);
void ub_json_end(ub_json_writer *out, const char *bracket);

void ub_json_write_text(ub_json_writer *out, const char *key, const char *text);
void ub_json_write_count(ub_json_writer *out, const char *key, size_t count);
void ub_json_write_number(ub_json_writer *out, const char *key, double value);
void ub_json_write_flag(ub_json_writer *out, const char *key, bool value);

/* Of double, size_t and char *. */
typedef enum { UB_JSON_NUMBERS, UB_JSON_COUNTS, UB_JSON_TEXTS } ub_json_item;

/* A list takes one line. These two write nothing for an absent array. */
void ub_json_write_list(ub_json_writer *out, const char *key, ub_json_item type, const void *items,
                        size_t count);
void ub_json_write_matrix(ub_json_writer *out, const char *key, const double *values, size_t rows,
                          size_t columns);

#endif
