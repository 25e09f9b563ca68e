#include "prepare/nuisance.h"

#include <math.h>
#include <string.h>

#include "base/linalg.h"
#include "prepare/lines.h"
#include "prepare/symptoms.h"

/* Samples that a local mean looks back and ahead. Taking it off twice halves the power at a period
 * of about 40 samples, and leaves a white source nine tenths of its own. */
static const float SLOW_SPAN = 16;

/* The same for the local power, which even two rows then measure to a quarter. */
static const float POWER_SPAN = 8;

/* Below this share of the mean power, a stretch is more likely noise than a faint copy of the rest.
 */
static const float SILENCE = 0.1F;

enum { TRIMMINGS = 3 };

typedef struct {
    ub_signal *signal;
    size_t width;
    float *past_weights, *future_weights; /* what a row of ones sums to */
    float *powers, *gains;                /* a row each */
    float *scratch;                       /* per worker: two rows */
} cleaner;

/* Exponentially weighted sums of each lane's past and future, within its segment. Both include the
 * sample itself. */
static void sum_both_ways(const cleaner *self, float span, const float *restrict values,
                          float *restrict past, float *restrict future) {
    const size_t last = self->width - UB_LANES;
    const float *age = self->signal->timeline.age;
    const float kept = 1 - 1 / span;
    memcpy(past, values, UB_LANES * sizeof *past);
    for (size_t t = UB_LANES; t < self->width; t++) {
        past[t] = values[t] + kept * (float)(age[t] >= 1) * past[t - UB_LANES];
    }
    memcpy(future + last, values + last, UB_LANES * sizeof *future);
    for (size_t next = last; next > 0; next -= UB_LANES) {
        float sums[UB_LANES];
        for (size_t lane = 0; lane < UB_LANES; lane++) {
            sums[lane] = kept * (float)(age[next + lane] >= 1) * future[next + lane];
        }
        for (size_t lane = 0; lane < UB_LANES; lane++) {
            future[next - UB_LANES + lane] = values[next - UB_LANES + lane] + sums[lane];
        }
    }
}

static void find_weights(const cleaner *self, float span) {
    for (size_t t = 0; t < self->width; t++) {
        self->gains[t] = 1;
    }
    sum_both_ways(self, span, self->gains, self->past_weights, self->future_weights);
}

static void remove_local_mean(void *context, size_t row, size_t worker) {
    const cleaner *self = context;
    float *restrict values = ub_signal_row(self->signal, row);
    float *past = self->scratch + worker * 2 * self->width;
    float *future = past + self->width;
    for (size_t round = 0; round < 2; round++) {
        sum_both_ways(self, SLOW_SPAN, values, past, future);
        for (size_t t = 0; t < self->width; t++) {
            values[t] -= (past[t] + future[t] - values[t]) /
                         (self->past_weights[t] + self->future_weights[t] - 1);
        }
    }
}

/* Adds the mean of the rows' squares to the powers, times `factor`. */
static void add_powers(const cleaner *self, float factor) {
    const float weight = factor / (float)self->signal->rows;
    for (size_t row = 0; row < self->signal->rows; row++) {
        const float *values = ub_signal_row(self->signal, row);
        for (size_t t = 0; t < self->width; t++) {
            self->powers[t] += weight * values[t] * values[t];
        }
    }
}

/* Leaves the powers' local means over the past and over the future in the scratch rows. */
static void smooth_powers(const cleaner *self) {
    float *future = self->scratch + self->width;
    find_weights(self, POWER_SPAN);
    sum_both_ways(self, POWER_SPAN, self->powers, self->scratch, future);
    for (size_t t = 0; t < self->width; t++) {
        self->scratch[t] /= self->past_weights[t];
        future[t] /= self->future_weights[t];
    }
}

/* A gain of 0 takes the sample off the timeline. */
static void apply_gains(const cleaner *self) {
    ub_timeline *timeline = &self->signal->timeline;
    timeline->samples = 0;
    for (size_t t = 0; t < self->width; t++) {
        const float unbroken = t >= UB_LANES ? floorf(timeline->age[t - UB_LANES] + 1) : 0;
        timeline->age[t] = self->gains[t] > 0 ? fminf(timeline->age[t], unbroken) : -1;
        timeline->samples += timeline->age[t] >= 0;
    }
    for (size_t row = 0; row < self->signal->rows; row++) {
        ub_row_kernels_for(ub_best_isa())
            ->product(ub_signal_row(self->signal, row), self->gains, self->width,
                      ub_signal_row(self->signal, row));
    }
}

/* The louder side sets the gain, and the quieter tells silence, so a burst keeps its edges. No
 * gain is above 1, so rounding and noise are at most what they were. */
static void level_envelope(const cleaner *self) {
    add_powers(self, 1);
    smooth_powers(self);
    for (size_t t = 0; t < self->width; t++) {
        const float before = self->scratch[t];
        const float after = self->scratch[self->width + t];
        self->gains[t] = fminf(before, after) > SILENCE ? sqrtf(SILENCE / fmaxf(before, after)) : 0;
    }
    apply_gains(self);
}

/* A slow event that begins at once leaves its onset behind. So stretches go altogether where the
 * slow part outweighs the rest by more than the mean power. */
static void remove_drift(cleaner *self, ub_pool *pool) {
    add_powers(self, 1);
    find_weights(self, SLOW_SPAN);
    ub_parallel(pool, self->signal->rows, remove_local_mean, self);
    add_powers(self, -2);
    smooth_powers(self);
    for (size_t t = 0; t < self->width; t++) {
        self->gains[t] = (float)(fmaxf(self->scratch[t], self->scratch[self->width + t]) < 1);
    }
    apply_gains(self);
}

static void cut_ends(const cleaner *self, const ub_timeline *whole) {
    for (size_t t = 0; t < self->width; t++) {
        self->gains[t] = 1;
    }
    for (const ub_segment *own = whole->segment; own < whole->segment + whole->segments; own++) {
        for (size_t t = 0; t < own->length / UB_END_PARTS; t++) {
            self->gains[ub_place_in(whole, own, false, t)] = 0;
            self->gains[ub_place_in(whole, own, true, t)] = 0;
        }
    }
    apply_gains(self);
}

/* Outliers widen the measure that they are judged by, so the rest is judged again by its own. */
static unbraid_status trim(ub_job *job, const cleaner *self, double *sphere, ub_arena *arena) {
    const size_t n = self->signal->rows;
    const float limit = (float)ub_outlying_power(n);
    double *own = UB_NEW(arena, n * n, double);
    double *before = UB_NEW(arena, n * n, double);
    for (size_t round = 0;
         round < TRIMMINGS && self->signal->timeline.samples > 0 && !arena->failed; round++) {
        memset(self->powers, 0, self->width * sizeof *self->powers);
        add_powers(self, 1);
        for (size_t t = 0; t < self->width; t++) {
            self->gains[t] = (float)(self->powers[t] < limit);
        }
        apply_gains(self);
        UB_TRY(ub_signal_whiten(job, self->signal, own));
        memcpy(before, sphere, n * n * sizeof *sphere);
        ub_multiply(UB_NN, n, n, n, own, before, sphere);
    }
    return arena->failed ? UB_NO_MEMORY(job->error) : UNBRAID_OK;
}

static unbraid_status clean(ub_job *job, const ub_signal *signal, ub_nuisance nuisance,
                            ub_signal *copy, double *sphere, ub_arena *arena) {
    const size_t width = ub_timeline_width(&copy->timeline);
    cleaner self = {.signal = copy,
                    .width = width,
                    .past_weights = UB_NEW(arena, width, float),
                    .future_weights = UB_NEW(arena, width, float),
                    .powers = UB_NEW(arena, width, float),
                    .gains = UB_NEW(arena, width, float),
                    .scratch = UB_NEW(arena, ub_pool_size(job->pool) * 2 * width, float)};
    /* Lanes are smoothed apart, so none may run on into the next. */
    size_t origins[UB_LANES];
    for (size_t lane = 0; lane < UB_LANES; lane++) {
        origins[lane] = lane;
    }
    const ub_timeline whole = copy->timeline;
    copy->timeline =
        ub_timeline_of_stretches(&copy->arena, &copy->timeline, origins, 1, copy->timeline.steps);
    if (arena->failed || copy->arena.failed) {
        return UB_NO_MEMORY(job->error);
    }
    if (nuisance == UB_OUTLIERS) {
        return trim(job, &self, sphere, arena);
    }
    if (nuisance == UB_SLOW_NUISANCE) {
        remove_drift(&self, job->pool);
    } else if (ub_is_periodic(nuisance)) {
        UB_TRY(ub_remove_lines(job, signal, nuisance == UB_CYCLES, copy, self.gains));
        apply_gains(&self);
    } else if (nuisance == UB_LOUD_ENDS) {
        cut_ends(&self, &whole);
    } else {
        level_envelope(&self);
    }
    return ub_signal_whiten(job, copy, sphere);
}

unbraid_status ub_remove_nuisance(ub_job *job, const ub_signal *signal, ub_nuisance nuisance,
                                  ub_signal *copy, double *sphere) {
    ub_identity(signal->rows, sphere);
    UB_TRY(ub_signal_mix(job, signal, sphere, signal->rows, copy));
    ub_arena arena = {0};
    const unbraid_status status = clean(job, signal, nuisance, copy, sphere, &arena);
    ub_release(&arena);
    return status;
}
