/* A room to simulate: a box, by the image method of Allen and Berkley (1979). */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/linalg.h"
#include "base/random.h"
#include "convolutive/convolutive.h"
#include "convolutive/talkers.h"
#include "model/model.h"

static const double RATE = 16000, SOUND_SPEED = 343; /* Hz, m/s */

/* A living room: its echoes fall by 60 dB in this time. */
static const double RING_SECONDS = 0.3;

/* Metres. The microphones lie on a circle, and the talkers stand around it. */
static const double ARRAY_RADIUS = 0.1, NEAREST_TALKER = 1, FARTHEST_TALKER = 1.5;

static const double NOISE_DB = -40;

/* The mean lengths of a phrase and of a pause, as in reading aloud. */
static const double PHRASE_SECONDS = 1, PAUSE_SECONDS = 0.4;

/* Samples to either side of an arrival, for its fractional delay. */
enum { SINC_REACH = 8 };

typedef struct {
    double size[3];
    double reflection; /* of the amplitude, at each wall */
    size_t length;
} box;

static void add_arrival(const box *room, double distance, double gain, double *response) {
    const double pi = acos(-1);
    const double delay = distance / SOUND_SPEED * RATE;
    const size_t first = (size_t)delay + 1 - SINC_REACH;
    for (size_t t = first; t < ub_min(first + 2 * SINC_REACH, room->length); t++) {
        const double offset = (double)t - delay;
        const double taper = 1 - offset * offset / (SINC_REACH * SINC_REACH);
        response[t] +=
            gain / distance * taper * taper * (offset == 0 ? 1 : sin(pi * offset) / (pi * offset));
    }
}

/* Image i along an axis has met |i| walls, and is mirrored if i is odd. */
static double image_offset(const box *room, size_t axis, int index, const double *from,
                           const double *to) {
    const double size = room->size[axis];
    return index * size + (index % 2 == 0 ? from[axis] : size - from[axis]) - to[axis];
}

static void respond(const box *room, const double *from, const double *to, double *response) {
    const double reach = (double)room->length / RATE * SOUND_SPEED;
    const int most[3] = {(int)(reach / room->size[0]) + 1, (int)(reach / room->size[1]) + 1,
                         (int)(reach / room->size[2]) + 1};
    for (int i = -most[0]; i <= most[0]; i++) {
        for (int j = -most[1]; j <= most[1]; j++) {
            const double across =
                hypot(image_offset(room, 0, i, from, to), image_offset(room, 1, j, from, to));
            for (int k = -most[2]; across < reach && k <= most[2]; k++) {
                const double distance = hypot(across, image_offset(room, 2, k, from, to));
                if (distance < reach) {
                    add_arrival(room, distance, pow(room->reflection, abs(i) + abs(j) + abs(k)),
                                response);
                }
            }
        }
    }
}

static void place(const double *centre, double radius, double angle, double rise, double *point) {
    point[0] = centre[0] + radius * cos(angle);
    point[1] = centre[1] + radius * sin(angle);
    point[2] = centre[2] + rise;
}

/* Each talker's response at the first microphone has unit energy. */
static void fill_responses(const unbraid_model *model, ub_random *random) {
    const double pi = acos(-1);
    box room = {
        {4.5 + 2 * ub_uniform(random), 4 + ub_uniform(random), 2.5 + ub_uniform(random) / 2},
        .length = model->room->response_length};
    const double *size = room.size;
    /* Sound meets a wall every 4 V / S metres. A negative sign keeps the echoes free of offset. */
    const double free_path = 2 / (1 / size[0] + 1 / size[1] + 1 / size[2]);
    room.reflection = -pow(1e-3, free_path / (SOUND_SPEED * RING_SECONDS));
    const double centre[3] = {size[0] * 0.47, size[1] * 0.52, 1.1};
    /* Two microphones cannot tell front from back, so their talkers keep to one side. */
    const double arc = (model->channels > 2 ? 2 : 1) * pi / (double)model->sources;
    for (size_t j = 0; j < model->sources; j++) {
        double *responses = model->room->responses + j * model->channels * room.length;
        double talker[3];
        const double distance =
            NEAREST_TALKER + (FARTHEST_TALKER - NEAREST_TALKER) * ub_uniform(random);
        place(centre, distance, arc * ((double)j + 0.25 + ub_uniform(random) / 2), 0.3, talker);
        for (size_t c = 0; c < model->channels; c++) {
            double microphone[3];
            place(centre, ARRAY_RADIUS, 2 * pi * (double)c / (double)model->channels, 0,
                  microphone);
            respond(&room, talker, microphone, responses + c * room.length);
        }
        ub_scale(model->channels * room.length, 1 / sqrt(ub_dot(room.length, responses, responses)),
                 responses);
    }
}

unbraid_status ub_room_preset(unbraid_model *model, ub_random *random, unbraid_error *error) {
    const size_t n = model->sources;
    const size_t m = model->channels;
    if (n > UB_MAX_ROWS || m > UB_MAX_ROWS) {
        return UB_FAIL(error, UNBRAID_BAD_SETTING, "a room has up to %d sources and channels",
                       UB_MAX_ROWS);
    }
    ub_arena *arena = ub_model_arena(model);
    const size_t length = (size_t)(RING_SECONDS * RATE);
    const struct unbraid_room room = {.step = ub_chain_step(RATE),
                                      .response_length = length,
                                      .responses = UB_NEW(arena, n * m * length, double)};
    model->rate = RATE;
    model->mixing = model->unmixing = NULL;
    model->room = UB_COPY(arena, &room, 1, struct unbraid_room);
    model->noise_covariance = UB_NEW(arena, m * m, double);
    for (size_t j = 0; j < n; j++) {
        ub_talker_create(arena, &model->source[j]);
    }
    if (arena->failed) {
        return UB_NO_MEMORY(error);
    }
    const double begins = (double)room.step / (PAUSE_SECONDS * RATE);
    const double ends = (double)room.step / (PHRASE_SECONDS * RATE);
    for (size_t j = 0; j < n; j++) {
        memcpy(model->source[j].chain.transitions, (double[]){1 - begins, begins, ends, 1 - ends},
               sizeof(double[4]));
    }
    fill_responses(model, random);
    for (size_t c = 0; c < m; c++) {
        model->noise_covariance[c * m + c] =
            (double)n * UB_VOICE_LEVEL * UB_VOICE_LEVEL * pow(10, NOISE_DB / 10);
    }
    return UNBRAID_OK;
}
