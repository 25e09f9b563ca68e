/* Typed fields of a JSON document. The first failure is kept and later reads do nothing, so a
 * caller reads every field and checks once. */
#ifndef UB_JSON_H
#define UB_JSON_H

#include <jansson.h>

#include "base/memory.h"
#include "base/status.h"

/* The version of the model file. */
#define UB_MODEL_FORMAT 1

typedef struct {
    ub_arena *arena; /* holds all that is read */
    unbraid_error *error;
    unbraid_status status;
} ub_json_reader;

/* An object, which may be absent. Reading takes each field out of it. */
typedef struct {
    ub_json_reader *reader;
    json_t *json;
    char path[48]; /* such as "sources[2]." */
} ub_json_object;

/* One dimension of an array. The first field to have it sets it, and later ones must agree. */
typedef struct {
    size_t *size; /* 0 until known */
    size_t limit;
    const char *noun;
    char origin[96]; /* the field that set it */
} ub_json_axis;

static inline ub_json_axis ub_json_axis_of(size_t *size, size_t limit, const char *noun) {
    return (ub_json_axis){.size = size, .limit = limit, .noun = noun};
}

#define UB_JSON_FAIL(reader, code, ...)                                                            \
    do {                                                                                           \
        if ((reader)->status == UNBRAID_OK) {                                                      \
            (reader)->status = UB_FAIL((reader)->error, (code), __VA_ARGS__);                      \
        }                                                                                          \
    } while (0)

/* The field's value, which the caller releases with json_decref; NULL if it is absent or null. */
json_t *ub_json_take(ub_json_object *object, const char *key);

/* Takes over the reference to `json`, which may be NULL. */
ub_json_object ub_json_open(ub_json_reader *reader, json_t *json, const char *name);

/* Fails if a field was not read: a misspelt name must not pass as a part left out. */
void ub_json_close(ub_json_object *object);

/* Sets or checks the axis. False on failure. */
bool ub_json_extent(ub_json_object *object, const char *key, ub_json_axis *axis, size_t size);

/* A field that states the size of an axis. */
void ub_json_size(ub_json_object *object, const char *key, ub_json_axis *axis);

double ub_json_number(ub_json_object *object, const char *key, double absent);
size_t ub_json_count(ub_json_object *object, const char *key);
bool ub_json_flag(ub_json_object *object, const char *key);

/* NULL if absent. */
char *ub_json_text(ub_json_object *object, const char *key);

/* The index of the field's text among name(0), name(1)... up to NULL; 0 if absent. */
unsigned ub_json_choice(ub_json_object *object, const char *key, const char *(*name)(unsigned));

/* These give NULL for an absent field. Nested lists come packed; `axes` ends with NULL. */
double *ub_json_array(ub_json_object *object, const char *key, ub_json_axis *const *axes);
size_t *ub_json_counts(ub_json_object *object, const char *key, ub_json_axis *axis);
char **ub_json_texts(ub_json_object *object, const char *key, ub_json_axis *axis);

#define UB_JSON_ARRAY(object, key, ...)                                                            \
    ub_json_array((object), (key), (ub_json_axis *const[]){__VA_ARGS__, NULL})

#endif
