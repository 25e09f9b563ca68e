/* A room in the model file. docs/model-file.md describes it. Filters have up to millions of values,
 * which nobody reads, so they are stored as base64. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/base64.h"
#include "convolutive/convolutive.h"
#include "convolutive/room.h"
#include "model/check.h"

/* Frames of a second at the highest rate, and responses of several. */
enum { LONGEST_FRAME = 1 << 19, MOST_TAPS = 64, LONGEST_RESPONSE = 1 << 20 };

#define BAD(error, ...) UB_FAIL((error), UNBRAID_BAD_MODEL, __VA_ARGS__)

static size_t bytes_of(const ub_bank *bank, size_t frame) {
    return ub_grid_of(frame, 0).bins * ub_bank_values(bank) * 2 * sizeof(float);
}

/* Copies between the bank and little-endian complex floats, bin after bin. */
static void transfer(const ub_bank *bank, size_t frame, uint8_t *bytes, bool to_bank) {
    for (size_t bin = 0; bin < ub_grid_of(frame, 0).bins; bin++) {
        ub_complex *values = ub_bank_row(bank, bin / UB_LANES, 0);
        for (size_t i = 0; i < 2 * ub_bank_values(bank); i++, bytes += sizeof(float)) {
            float *value = (i % 2 == 0 ? values[i / 2].re : values[i / 2].im) + bin % UB_LANES;
            memcpy(to_bank ? (void *)value : bytes, to_bank ? (void *)bytes : value, sizeof *value);
        }
    }
}

static void write_bank(ub_json_writer *out, const char *key, const ub_bank *bank, size_t frame) {
    const size_t count = bytes_of(bank, frame);
    ub_arena arena = {0};
    uint8_t *bytes = UB_NEW(&arena, count, uint8_t);
    char *text = UB_NEW(&arena, ub_base64_length(count) + 1, char);
    out->failed |= arena.failed;
    if (!arena.failed && bank->rows != NULL) {
        transfer(bank, frame, bytes, false);
        ub_base64_encode(bytes, count, text);
        ub_json_begin(out, key, "{");
        ub_json_write_count(out, "taps", bank->taps);
        ub_json_write_count(out, "delay", bank->delay);
        ub_json_write_text(out, "values", text);
        ub_json_end(out, "}");
    }
    ub_release(&arena);
}

static void write_layer(ub_json_writer *out, const char *key, const ub_layer *layer) {
    ub_json_begin(out, key, "{");
    ub_json_write_count(out, "frame", layer->frame);
    write_bank(out, layer->remix.rows != NULL ? "demix" : "shapes", &layer->demix, layer->frame);
    write_bank(out, "remix", &layer->remix, layer->frame);
    ub_json_end(out, "}");
}

static void write_room(ub_json_writer *out, const unbraid_model *model) {
    const struct unbraid_room *room = model->room;
    if (room == NULL) {
        return;
    }
    ub_json_write_count(out, "step", room->step);
    if (room->responses != NULL) {
        ub_json_begin(out, "responses", "[");
        for (size_t j = 0; j < model->sources; j++) {
            ub_json_write_matrix(out, NULL,
                                 room->responses + j * model->channels * room->response_length,
                                 model->channels, room->response_length);
        }
        ub_json_end(out, "]");
    }
    if (room->microphones > 0) {
        ub_json_write_list(out, "microphones", UB_JSON_COUNTS, room->used, room->microphones);
        ub_json_write_matrix(out, "spread", room->spread, model->channels, room->microphones);
        ub_json_write_number(out, "scale", room->scale);
        ub_json_write_list(out, "levels", UB_JSON_NUMBERS, room->levels, model->sources);
        write_layer(out, "separation", &room->separation);
    }
    if (room->echoes != NULL) {
        ub_json_begin(out, "echoes", "[");
        for (size_t j = 0; j < model->sources; j++) {
            write_layer(out, NULL, &room->echoes[j]);
        }
        ub_json_end(out, "]");
    }
}

static bool is_frame(size_t samples) {
    return samples <= LONGEST_FRAME && ub_frame_length((double)samples) == samples;
}

static bool all_finite(const ub_bank *bank, size_t frame) {
    const float *values = (const float *)bank->rows;
    bool finite = true;
    for (size_t i = 0; i < ub_grid_of(frame, 0).groups * ub_bank_values(bank) * 2 * UB_LANES; i++) {
        finite &= isfinite(values[i]) != 0;
    }
    return finite;
}

/* The lanes past the last bin get ones, which keep a shape there solvable. */
static bool decode_bank(ub_json_reader *reader, const char *text, size_t frame, ub_bank *bank) {
    const ub_grid grid = ub_grid_of(frame, 0);
    ub_arena arena = {0};
    uint8_t *bytes = UB_NEW(&arena, bytes_of(bank, frame), uint8_t);
    *bank = ub_bank_create(reader->arena, grid, *bank);
    reader->arena->failed |= arena.failed;
    bool sound = true;
    if (!reader->arena->failed) {
        for (size_t i = 0; i < ub_bank_values(bank); i++) {
            ub_bank_row(bank, grid.groups - 1, 0)[i] = ub_one();
        }
        sound = ub_base64_decode(text, bytes_of(bank, frame), bytes);
        transfer(bank, frame, bytes, true);
        sound = sound && all_finite(bank, frame);
    }
    ub_release(&arena);
    return sound;
}

/* `bank` has its outputs and inputs. */
static void read_bank(ub_json_object *layer, const char *key, size_t frame, ub_bank *bank) {
    char name[80];
    (void)snprintf(name, sizeof name, "%s%s", layer->path, key);
    ub_json_object object = ub_json_open(layer->reader, ub_json_take(layer, key), name);
    bank->taps = ub_json_count(&object, "taps");
    bank->delay = ub_json_count(&object, "delay");
    json_t *text = ub_json_take(&object, "values");
    if (bank->taps > MOST_TAPS || bank->delay > MOST_TAPS) {
        UB_JSON_FAIL(layer->reader, UNBRAID_BAD_MODEL, "%s may have a delay and taps of %d at most",
                     name, MOST_TAPS);
    }
    if (layer->reader->status == UNBRAID_OK &&
        (json_string_length(text) != ub_base64_length(bytes_of(bank, frame)) ||
         !decode_bank(layer->reader, json_string_value(text), frame, bank))) {
        UB_JSON_FAIL(layer->reader, UNBRAID_BAD_MODEL,
                     "%s.values must be %zu finite complex floats, in base64", name,
                     bytes_of(bank, frame) / (2 * sizeof(float)));
    }
    json_decref(text);
    ub_json_close(&object);
}

/* Takes over `json`. The layer's banks have their outputs and inputs; without a remix, the first
 * holds shapes. */
static void read_layer(ub_json_reader *reader, json_t *json, const char *name, ub_layer *layer) {
    ub_json_object object = ub_json_open(reader, json, name);
    layer->frame = ub_json_count(&object, "frame");
    if (!is_frame(layer->frame)) {
        UB_JSON_FAIL(reader, UNBRAID_BAD_MODEL,
                     "%s.frame must be 1, 3 or 5 times a power of 2, from 16 to %d", name,
                     LONGEST_FRAME);
    }
    const bool masks = layer->remix.outputs == 0;
    read_bank(&object, masks ? "shapes" : "demix", layer->frame, &layer->demix);
    if (!masks) {
        read_bank(&object, "remix", layer->frame, &layer->remix);
    } else if (layer->demix.taps > 0) {
        UB_JSON_FAIL(reader, UNBRAID_BAD_MODEL, "%s.shapes can have no taps", name);
    }
    ub_json_close(&object);
}

static void read_filters(ub_model_file *file, struct unbraid_room *room) {
    ub_json_reader *reader = file->top.reader;
    const size_t n = file->model->sources;
    const size_t m = room->microphones;
    room->separation = n > m ? (ub_layer){.demix = {.outputs = n * m, .inputs = m}}
                             : (ub_layer){.demix = {.outputs = n, .inputs = m},
                                          .remix = {.outputs = m, .inputs = n}};
    read_layer(reader, ub_json_take(&file->top, "separation"), "separation", &room->separation);
    json_t *list = ub_json_take(&file->top, "echoes");
    if (list != NULL &&
        ub_json_extent(&file->top, "echoes", &file->sources, json_array_size(list))) {
        room->echoes = UB_NEW(reader->arena, n, ub_layer);
    }
    for (size_t j = 0; room->echoes != NULL && j < n; j++) {
        char name[32];
        (void)snprintf(name, sizeof name, "echoes[%zu]", j);
        room->echoes[j] =
            (ub_layer){.demix = {.outputs = 1, .inputs = ub_min(m, UB_ECHO_MICROPHONES)},
                       .remix = {.outputs = 1, .inputs = 1}};
        read_layer(reader, json_incref(json_array_get(list, j)), name, &room->echoes[j]);
    }
    json_decref(list);
}

static void read_room(ub_model_file *file) {
    ub_json_object *top = &file->top;
    struct unbraid_room *room = UB_NEW(top->reader->arena, 1, struct unbraid_room);
    file->model->room = room;
    if (room == NULL) {
        return;
    }
    ub_json_axis lags = ub_json_axis_of(&room->response_length, LONGEST_RESPONSE, "lags");
    ub_json_axis microphones = ub_json_axis_of(&room->microphones, UB_MAX_ROWS, "microphones");
    room->step = ub_json_count(top, "step");
    room->responses = UB_JSON_ARRAY(top, "responses", &file->sources, &file->channels, &lags);
    file->model->noise_covariance =
        UB_JSON_ARRAY(top, "noise_covariance", &file->channels, &file->channels);
    room->used = ub_json_counts(top, "microphones", &microphones);
    room->spread = UB_JSON_ARRAY(top, "spread", &file->channels, &microphones);
    room->scale = ub_json_number(top, "scale", 1);
    room->levels = UB_JSON_ARRAY(top, "levels", &file->sources);
    if (room->microphones > 0 && file->model->sources > 0) {
        read_filters(file, room);
    }
}

static unbraid_status check_fitted(const unbraid_model *model, unbraid_error *error) {
    const struct unbraid_room *room = model->room;
    for (size_t i = 0; i < room->microphones; i++) {
        if (room->used == NULL || room->used[i] >= model->channels) {
            return BAD(error, "microphones must list channels below %zu", model->channels);
        }
    }
    for (size_t j = 0; room->echoes != NULL && j < model->sources; j++) {
        if (room->echoes[j].frame != room->echoes->frame) {
            return BAD(error, "all echoes must have the same frame");
        }
    }
    if (!(room->scale > 0 && isfinite(room->scale))) {
        return BAD(error, "scale must be positive, not %g", room->scale);
    }
    UB_TRY(ub_check_values(
        (ub_named_array){"", "spread", room->spread, model->channels, room->microphones},
        UB_ANY_SIGN, true, error));
    return ub_check_values((ub_named_array){"", "levels", room->levels, 0, model->sources},
                           UB_POSITIVE, true, error);
}

static unbraid_status check_room(const unbraid_model *model, bool complete, unbraid_error *error) {
    const struct unbraid_room *room = model->room;
    if (room == NULL || model->source == NULL || (complete && model->mean == NULL) ||
        (room->responses == NULL && room->microphones == 0)) {
        return BAD(error, "a convolutive model needs a mean, sources, and responses or filters");
    }
    if (model->channels > UB_MAX_ROWS || model->sources > UB_MAX_ROWS) {
        return BAD(error, "a convolutive model has up to %d channels and sources", UB_MAX_ROWS);
    }
    if (model->rate < UB_LOWEST_RATE || model->rate > UB_HIGHEST_RATE) {
        return BAD(error, "rate must be from %g to %g Hz", UB_LOWEST_RATE, UB_HIGHEST_RATE);
    }
    if (!is_frame(room->step)) {
        return BAD(error, "step must be 1, 3 or 5 times a power of 2, from 16 to %d",
                   LONGEST_FRAME);
    }
    for (size_t j = 0; j < model->sources; j++) {
        if (model->source[j].chain.states != 2 || model->source[j].order > 0) {
            return BAD(error, "sources[%zu] must have 2 states, silent and speaking, and no filter",
                       j);
        }
    }
    const size_t rows = model->sources * model->channels;
    UB_TRY(ub_check_values(
        (ub_named_array){"", "responses", room->responses, rows, room->response_length},
        UB_ANY_SIGN, false, error));
    UB_TRY(ub_check_values((ub_named_array){"", "noise_covariance", model->noise_covariance,
                                            model->channels, model->channels},
                           UB_ANY_SIGN, false, error));
    return room->microphones > 0 ? check_fitted(model, error) : UNBRAID_OK;
}

const ub_own_fields ub_room_fields = {read_room, write_room, check_room};
