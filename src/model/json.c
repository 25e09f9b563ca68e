#include "model/json.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#define BAD(object, key, format, ...)                                                              \
    UB_JSON_FAIL((object)->reader, UNBRAID_BAD_MODEL, "%s%s " format, (object)->path, (key),       \
                 __VA_ARGS__)

enum { NAME_BYTES = 96 };

static bool sound(const ub_json_object *object) {
    return object->reader->status == UNBRAID_OK;
}

static void *allocate(ub_json_object *object, size_t count, size_t size) {
    void *memory = sound(object) ? ub_allocate(object->reader->arena, count, size) : NULL;
    if (memory == NULL) {
        UB_JSON_FAIL(object->reader, UNBRAID_NO_MEMORY, "out of memory");
    }
    return memory;
}

json_t *ub_json_take(ub_json_object *object, const char *key) {
    json_t *value = json_object_get(object->json, key);
    value = sound(object) && !json_is_null(value) ? json_incref(value) : NULL;
    json_object_del(object->json, key);
    return value;
}

ub_json_object ub_json_open(ub_json_reader *reader, json_t *json, const char *name) {
    ub_json_object object = {.reader = reader, .json = json};
    if (name != NULL) {
        (void)snprintf(object.path, sizeof object.path, "%s.", name);
    }
    if (json != NULL && !json_is_object(json)) {
        UB_JSON_FAIL(reader, UNBRAID_BAD_MODEL, "%s must be an object in { }",
                     name != NULL ? name : "a model file");
    }
    return object;
}

void ub_json_close(ub_json_object *object) {
    json_object_del(object->json, "comment");
    void *unread = json_object_iter(object->json);
    if (unread != NULL) {
        BAD(object, json_object_iter_key(unread), "%s", "is not a field of the model file");
    }
    json_decref(object->json);
    object->json = NULL;
}

bool ub_json_extent(ub_json_object *object, const char *key, ub_json_axis *axis, size_t size) {
    if (size > axis->limit) {
        UB_JSON_FAIL(object->reader, UNBRAID_TOO_LARGE, "%s%s has %zu %s, past the limit of %zu",
                     object->path, key, size, axis->noun, axis->limit);
    } else if (size == 0) {
        BAD(object, key, "has no %s", axis->noun);
    } else if (*axis->size == 0) {
        *axis->size = size;
        (void)snprintf(axis->origin, sizeof axis->origin, "%s%.40s", object->path, key);
    } else if (*axis->size != size) {
        BAD(object, key, "has the wrong shape: %zu %s, where %s has %zu", size, axis->noun,
            axis->origin, *axis->size);
    }
    return sound(object);
}

/* JSON has no spelling for what is not finite: NaN is null, and the infinities are text. */
static double to_number(ub_json_object *object, const char *key, const json_t *value) {
    const char *text = json_string_value(value);
    if (text != NULL && strcmp(text + (text[0] == '-'), "inf") == 0) {
        return text[0] == '-' ? -INFINITY : INFINITY;
    }
    if (!json_is_number(value) && !json_is_null(value)) {
        BAD(object, key, "has %s where a number belongs",
            json_is_array(value) ? "a list" : "something else");
    }
    return json_is_number(value) ? json_number_value(value) : NAN;
}

static size_t to_count(ub_json_object *object, const char *key, double value) {
    if (value >= 0 && value <= 0x1p53 && value == floor(value)) {
        return (size_t)value;
    }
    BAD(object, key, "must be a whole number from 0 up, not %g", value);
    return 0;
}

double ub_json_number(ub_json_object *object, const char *key, double absent) {
    json_t *value = ub_json_take(object, key);
    const double number = value != NULL ? to_number(object, key, value) : absent;
    json_decref(value);
    return number;
}

size_t ub_json_count(ub_json_object *object, const char *key) {
    return to_count(object, key, ub_json_number(object, key, 0));
}

void ub_json_size(ub_json_object *object, const char *key, ub_json_axis *axis) {
    const size_t size = ub_json_count(object, key);
    if (size > 0) {
        ub_json_extent(object, key, axis, size);
    }
}

bool ub_json_flag(ub_json_object *object, const char *key) {
    json_t *value = ub_json_take(object, key);
    if (value != NULL && !json_is_boolean(value)) {
        BAD(object, key, "must be %s", "true or false");
    }
    const bool flag = json_is_true(value);
    json_decref(value);
    return flag;
}

static char *copy_text(ub_json_object *object, const json_t *text) {
    char *copy = allocate(object, json_string_length(text) + 1, 1);
    if (copy != NULL) {
        memcpy(copy, json_string_value(text), json_string_length(text));
    }
    return copy;
}

char *ub_json_text(ub_json_object *object, const char *key) {
    json_t *value = ub_json_take(object, key);
    if (value != NULL && !json_is_string(value)) {
        BAD(object, key, "must be %s", "text in quotes");
    }
    char *text = value != NULL ? copy_text(object, value) : NULL;
    json_decref(value);
    return text;
}

unsigned ub_json_choice(ub_json_object *object, const char *key, const char *(*name)(unsigned)) {
    json_t *value = ub_json_take(object, key);
    const char *text = json_is_string(value) ? json_string_value(value) : "";
    char choices[NAME_BYTES] = "";
    unsigned index = 0;
    while (value != NULL && name(index) != NULL && strcasecmp(text, name(index)) != 0) {
        const size_t used = strlen(choices);
        (void)snprintf(choices + used, sizeof choices - used, ", %s", name(index++));
    }
    if (name(index) == NULL) {
        BAD(object, key, "must be one of: %s", choices + 2);
        index = 0;
    }
    json_decref(value);
    return index;
}

/* Walks nested lists. With no `next` it only checks their shape, which sets the axes. */
/* NOLINTNEXTLINE(misc-no-recursion): as deep as the axes, three at most */
static void walk(ub_json_object *object, const char *name, const json_t *list,
                 ub_json_axis *const *axes, double **next) {
    if (!json_is_array(list)) {
        BAD(object, name, "must be a list over the %s", axes[0]->noun);
        return;
    }
    ub_json_extent(object, name, axes[0], json_array_size(list));
    for (size_t i = 0; sound(object) && i < json_array_size(list); i++) {
        if (axes[1] != NULL) {
            char inner[NAME_BYTES];
            (void)snprintf(inner, sizeof inner, "%.64s[%zu]", name, i);
            walk(object, inner, json_array_get(list, i), axes + 1, next);
        } else if (next != NULL) {
            *(*next)++ = to_number(object, name, json_array_get(list, i));
        }
    }
}

/* An empty list says no more than an absent one. */
static json_t *take_list(ub_json_object *object, const char *key) {
    json_t *list = ub_json_take(object, key);
    if (json_is_array(list) && json_array_size(list) == 0) {
        json_decref(list);
        return NULL;
    }
    return list;
}

double *ub_json_array(ub_json_object *object, const char *key, ub_json_axis *const *axes) {
    json_t *list = take_list(object, key);
    if (list == NULL) {
        return NULL;
    }
    walk(object, key, list, axes, NULL);
    size_t count = 1;
    for (size_t i = 0; axes[i] != NULL; i++) {
        count *= *axes[i]->size;
    }
    double *values = allocate(object, count, sizeof *values);
    if (values != NULL) {
        double *next = values;
        walk(object, key, list, axes, &next);
    }
    json_decref(list);
    return values;
}

size_t *ub_json_counts(ub_json_object *object, const char *key, ub_json_axis *axis) {
    const double *values = UB_JSON_ARRAY(object, key, axis);
    size_t *counts = values != NULL ? allocate(object, *axis->size, sizeof *counts) : NULL;
    for (size_t i = 0; counts != NULL && i < *axis->size; i++) {
        counts[i] = to_count(object, key, values[i]);
    }
    return counts;
}

char **ub_json_texts(ub_json_object *object, const char *key, ub_json_axis *axis) {
    json_t *list = take_list(object, key);
    if (list == NULL) {
        return NULL;
    }
    walk(object, key, list, (ub_json_axis *const[]){axis, NULL}, NULL);
    char **texts = allocate(object, *axis->size, sizeof *texts);
    for (size_t i = 0; texts != NULL && sound(object) && i < *axis->size; i++) {
        const json_t *text = json_array_get(list, i);
        if (!json_is_string(text)) {
            BAD(object, key, "must hold text in quotes, also at [%zu]", i);
        }
        texts[i] = copy_text(object, text);
    }
    json_decref(list);
    return texts;
}
