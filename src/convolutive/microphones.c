/* Dead and copied microphones. Either would make every bin's problem singular, or waste an output.
 */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/linalg.h"
#include "convolutive/excerpt.h"
#include "convolutive/talkers.h"

/* A channel that the earlier ones explain to 50 dB is their copy. Microphones 1 cm apart differ by
 * 30 dB at the pitch of a voice, and rounding a copy to 16 bits leaves less than this. */
static const double COPY_SHARE = 1e-5;

/* A dead microphone gives only its own hiss: it is 20 dB below the loudest, and its level does not
 * follow that one's, as the level of one with a low gain would. */
static const double QUIET_SHARE = 1e-2, LEAST_CORRELATION = 0.3;

enum { SQUARE = UB_MAX_ROWS * UB_MAX_ROWS };

typedef struct {
    size_t channels;
    double products[SQUARE]; /* of the samples: their sums */
    double levels[SQUARE];   /* of the root powers of short blocks: their covariances */
} moments;

static void measure(const ub_waves *waves, size_t block, moments *sums) {
    const size_t n = waves->rows;
    const size_t blocks = waves->samples / block;
    double means[UB_MAX_ROWS] = {0};
    for (size_t b = 0; b < blocks; b++) {
        float products[SQUARE];
        ub_ssyrk(n, block, waves->values + b * block, waves->samples, 0, products);
        for (size_t i = 0; i < n; i++) {
            means[i] += sqrtf(products[i * n + i]) / (double)blocks;
            for (size_t k = 0; k <= i; k++) {
                sums->products[i * n + k] += products[i * n + k];
                sums->levels[i * n + k] +=
                    sqrt((double)products[i * n + i] * products[k * n + k]) / (double)blocks;
            }
        }
    }
    for (size_t i = 0; i < n * n; i++) {
        sums->levels[i] -= means[i / n] * means[i % n];
    }
    ub_mirror_lower(n, sums->products);
    ub_mirror_lower(n, sums->levels);
}

static bool is_dead(const moments *sums, size_t c, size_t loudest) {
    const size_t n = sums->channels;
    const double spread = sqrt(fmax(sums->levels[c * n + c] * sums->levels[loudest * (n + 1)], 0));
    return sums->products[c * n + c] < QUIET_SHARE * sums->products[loudest * (n + 1)] &&
           !(sums->levels[c * n + loudest] > LEAST_CORRELATION * spread && spread > 0);
}

/* Regresses a channel on those that are used. Returns the share of its power that is left. */
static double regress(const moments *sums, const struct unbraid_room *room, size_t c,
                      double *weights) {
    const size_t n = sums->channels;
    const size_t count = room->microphones;
    double gram[SQUARE];
    double cross[UB_MAX_ROWS];
    for (size_t i = 0; i < count; i++) {
        weights[i] = cross[i] = sums->products[c * n + room->used[i]];
        for (size_t k = 0; k < count; k++) {
            gram[i * count + k] = sums->products[room->used[i] * n + room->used[k]];
        }
    }
    if (count == 0 || !ub_cholesky(count, gram)) {
        return count == 0;
    }
    ub_cholesky_solve(count, gram, 1, weights);
    return 1 - ub_dot(count, weights, cross) / sums->products[c * n + c];
}

static void note_left_out(const unbraid_data *data, size_t c, bool dead, ub_notes *notes) {
    char number[24];
    (void)snprintf(number, sizeof number, "%zu", c);
    ub_note(notes, "Channel %.60s is %s, and is left out.",
            data->channel_names != NULL ? data->channel_names[c] : number,
            dead ? "dead" : "a copy or a mixture of those before it");
}

/* Moves the rows that are used to the front, and brings them to a mean power of 1. */
static void pack(const moments *sums, struct unbraid_room *room, ub_waves *waves) {
    double power = 0;
    for (size_t i = 0; i < room->microphones; i++) {
        power += sums->products[room->used[i] * (sums->channels + 1)];
    }
    const float gain = (float)sqrt((double)(room->microphones * waves->samples) / power);
    for (size_t i = 0; i < room->microphones; i++) {
        for (size_t t = 0; t < waves->samples; t++) {
            waves->values[i * waves->samples + t] =
                gain * waves->values[room->used[i] * waves->samples + t];
        }
    }
    waves->rows = room->microphones;
    room->scale /= gain;
}

unbraid_status ub_choose_microphones(ub_job *job, const unbraid_data *data, unbraid_model *model,
                                     ub_notes *notes, ub_waves *waves) {
    const size_t n = waves->rows;
    struct unbraid_room *room = model->room;
    room->used = UB_NEW(ub_model_arena(model), n, size_t);
    room->spread = UB_NEW(ub_model_arena(model), n * n, double);
    if (ub_model_arena(model)->failed) {
        return UB_NO_MEMORY(job->error);
    }
    moments sums = {.channels = n};
    measure(waves, ub_chain_step(data->rate), &sums);
    size_t loudest = 0;
    for (size_t c = 0; c < n; c++) {
        loudest = sums.products[c * (n + 1)] > sums.products[loudest * (n + 1)] ? c : loudest;
    }
    if (!(sums.products[loudest * (n + 1)] > 0)) {
        return UB_FAIL(job->error, UNBRAID_BAD_DATA, "the recording is silent");
    }
    for (size_t c = 0; c < n; c++) {
        const bool dead = is_dead(&sums, c, loudest);
        if (dead || regress(&sums, room, c, (double[UB_MAX_ROWS]){0}) < COPY_SHARE) {
            note_left_out(data, c, dead, notes);
        } else {
            room->used[room->microphones++] = c;
        }
    }
    for (size_t c = 0; c < n; c++) {
        (void)regress(&sums, room, c, room->spread + c * room->microphones);
    }
    pack(&sums, room, waves);
    return UNBRAID_OK;
}
