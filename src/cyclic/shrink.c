/* The scales are those of the undecimated ("a trous") wavelet transform, whose details sum to the
 * shape less its mean. */
#include "cyclic/shrink.h"

#include <string.h>

/* The local power has few degrees of freedom, so noise alone often reaches twice its mean. */
#define NOISE_MARGIN 2.0F

ub_shrinker ub_shrinker_create(ub_arena *arena, size_t length) {
    ub_shrinker made = {.length = length,
                        .smooth = UB_NEW(arena, length, float),
                        .detail = UB_NEW(arena, length, float),
                        .power = UB_NEW(arena, length, float),
                        .spare = UB_NEW(arena, length, float)};
    while (made.scales < UB_MOST_SCALES && ((size_t)1 << made.scales) <= length) {
        made.scales++;
    }
    return made;
}

/* Weights of 1/4, 1/2 and 1/4, `gap` apart and mirrored at the ends; `gap` is at most half the
 * length. */
static void blur(size_t length, size_t gap, const float *restrict in, float *restrict out) {
    for (size_t t = 0; t < gap; t++) {
        out[t] = 0.5F * in[t] + 0.25F * (in[gap - 1 - t] + in[t + gap]);
        out[length - 1 - t] =
            0.5F * in[length - 1 - t] + 0.25F * (in[length - gap + t] + in[length - 1 - t - gap]);
    }
    for (size_t t = gap; t + gap < length; t++) {
        out[t] = 0.5F * in[t] + 0.25F * (in[t - gap] + in[t + gap]);
    }
}

static void flatten(size_t length, const float *in, float *out) {
    double sum = 0;
    for (size_t t = 0; t < length; t++) {
        sum += in[t];
    }
    for (size_t t = 0; t < length; t++) {
        out[t] = (float)(sum / (double)length);
    }
}

/* Moves one scale from `smooth` to `detail`, and leaves its squares in `power`. */
static void split(const ub_shrinker *self, size_t scale) {
    if (scale + 1 < self->scales) {
        blur(self->length, (size_t)1 << scale, self->smooth, self->spare);
    } else {
        flatten(self->length, self->smooth, self->spare);
    }
    for (size_t t = 0; t < self->length; t++) {
        self->detail[t] = self->smooth[t] - self->spare[t];
        self->power[t] = self->detail[t] * self->detail[t];
    }
    memcpy(self->smooth, self->spare, self->length * sizeof(float));
}

void ub_shrinker_learn(ub_shrinker *shrinker, size_t count, const float *shapes) {
    memset(shrinker->noise, 0, sizeof shrinker->noise);
    for (size_t i = 0; i < count; i++) {
        memcpy(shrinker->smooth, shapes + i * shrinker->length, shrinker->length * sizeof(float));
        for (size_t scale = 0; scale < shrinker->scales; scale++) {
            split(shrinker, scale);
            float sum = 0;
            for (size_t t = 0; t < shrinker->length; t++) {
                sum += shrinker->power[t];
            }
            shrinker->noise[scale] += sum / (float)(count * shrinker->length);
        }
    }
}

void ub_shrink(const ub_shrinker *shrinker, float *shape) {
    const size_t length = shrinker->length;
    memcpy(shrinker->smooth, shape, length * sizeof *shape);
    memset(shape, 0, length * sizeof *shape);
    for (size_t scale = 0; scale < shrinker->scales; scale++) {
        split(shrinker, scale);
        blur(length, ub_min((size_t)1 << scale, length / 2), shrinker->power, shrinker->spare);
        blur(length, ub_min((size_t)2 << scale, length / 2), shrinker->spare, shrinker->power);
        const float noise = NOISE_MARGIN * shrinker->noise[scale] + 1e-30F;
        for (size_t t = 0; t < length; t++) {
            const float power = shrinker->power[t] > noise ? shrinker->power[t] : noise;
            shape[t] += (1 - noise / power) * shrinker->detail[t];
        }
    }
}
