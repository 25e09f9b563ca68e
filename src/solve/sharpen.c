#include "solve/sharpen.h"

#include <math.h>
#include <string.h>

#include "base/linalg.h"
#include "base/loop.h"
#include "solve/tiles.h"
#include "solve/traits.h"

/* From 16 ms at 16 kHz to 85 ms at 48 kHz. */
enum { SHORTEST_WINDOW = 256, LONGEST_WINDOW = 4096 };

/* Coefficients of a source that a window is judged on. */
enum { TRIAL_COEFFICIENTS = 65536 };

static const float LEAST_POWER = 1e-8F;

/* Tiles that hold only noise differ by chance, which the correction cannot allow for. This share of
 * a source's quietest level is added to them. */
static const double NOISE_FLOOR = 0.15;

/* Overlapping frames count each sample twice, so the usual bound on chance is too low. */
static const double CLEAR_NOISE = M_SQRT2 * UB_SIGNIFICANT;

/* Below this, chance and noise make much of the difference between two sources' tiles. */
static const double LEAST_DIVERSITY = 6;

/* The mean gain, in dB, that makes it worth the passes. */
static const double LEAST_GAIN = 0.8;

typedef struct {
    const ub_sharpening *fit;
    ub_tiles tiles;
    ub_noise noise;
    bool noisy;
    double *leakage;      /* n x n: of the spectrogram's estimate */
    double *step, *moved; /* n x n: the latter is the sum of the steps so far */
} sharpener;

static unsigned extra_sums(const sharpener *self) {
    return self->noisy ? UB_SWEEP_NOISE : 0;
}

/* Sweeps, and fills the step to the spectrogram's estimate. */
static void measure(sharpener *self, const double *step) {
    ub_tiles *tiles = &self->tiles;
    ub_tiles_try(tiles, step, extra_sums(self));
    ub_tiles_accept(tiles);
    if (self->noisy) {
        ub_noise_step(&self->noise, self->step);
    } else {
        ub_unmixing_gradient(&tiles->unmixing, tiles->sweep.score_source, self->step);
        ub_unmixing_precondition(&tiles->unmixing, self->step);
    }
}

/* Fills the leakage that `samples` samples would leave, and returns its mean gain in dB. */
static double predict(const sharpener *self, double samples) {
    const ub_tiles *tiles = &self->tiles;
    const size_t n = tiles->unmixing.n;
    ub_pairs_leakage(&tiles->pairs, &tiles->unmixing, self->leakage);
    double gain = 0;
    for (size_t i = 0; i < n; i++) {
        double before = 1e-14;
        double after = 1e-14;
        for (size_t j = 0; j < n; j++) {
            double *own = self->leakage + i * n + j;
            *own = ub_tiles_diversity(tiles, i, j) > LEAST_DIVERSITY
                       ? *own * tiles->unmixing.samples / samples
                       : INFINITY;
            before += fmin(self->fit->leakage[i * n + j], 1);
            after += fmin(fmin(self->fit->leakage[i * n + j], *own), 1);
        }
        gain += 10 * log10(before / after) / (double)n;
    }
    return gain;
}

/* Frames overlap by half, if memory and `most` coefficients allow. */
static size_t count_frames(const ub_signal *signal, size_t window, size_t most) {
    const size_t coefficients = ub_min(most, UB_SPARE_VALUES / signal->rows);
    return ub_min(ub_divide_up(signal->timeline.steps, window / 2),
                  coefficients / (window * UB_LANES));
}

static double samples_seen(const ub_signal *signal, size_t window) {
    const double covered = (double)(count_frames(signal, window, SIZE_MAX) * window * UB_LANES) / 2;
    return fmin(covered, (double)signal->timeline.samples);
}

static unbraid_status begin(ub_job *job, sharpener *self, ub_arena *arena, size_t window,
                            size_t most) {
    const ub_signal *signal = self->fit->signal;
    ub_tiles *tiles = &self->tiles;
    const ub_tiling tiling = {window, count_frames(signal, window, most), LEAST_POWER};
    UB_TRY(ub_tiles_begin(job, arena, signal, tiling, self->fit->unmixing, tiles));
    self->noise =
        ub_noise_create(arena, &tiles->pairs, &tiles->sweep, &tiles->unmixing, self->fit->sensors);
    if (arena->failed) {
        return UB_NO_MEMORY(job->error);
    }
    /* Tiles reach further down than the chains, and may meet noise that those did not. */
    if (self->fit->noise_correction != 0) {
        ub_tiles_try(tiles, NULL, UB_SWEEP_NOISE);
        ub_tiles_accept(tiles);
        self->noisy = self->fit->noise_correction == 1 || ub_noise_test(&self->noise) > CLEAR_NOISE;
    }
    for (size_t i = 0; self->noisy && i < signal->rows; i++) {
        tiles->least[i] += (float)(NOISE_FLOOR / tiles->pairs.mean_slope[i]);
    }
    measure(self, NULL);
    return UNBRAID_OK;
}

/* Lengthens the window while that promises more. */
static unbraid_status choose_window(ub_job *job, sharpener *self, size_t *chosen) {
    const ub_signal *signal = self->fit->signal;
    double best = 0;
    *chosen = 0;
    for (size_t window = SHORTEST_WINDOW;
         window <= ub_min(LONGEST_WINDOW, signal->timeline.steps) &&
         count_frames(signal, window, TRIAL_COEFFICIENTS) > 0;
         window *= 2) {
        ub_arena arena = {0};
        const unbraid_status status = begin(job, self, &arena, window, TRIAL_COEFFICIENTS);
        const double gain = status == UNBRAID_OK ? predict(self, samples_seen(signal, window)) : 0;
        ub_release(&arena);
        UB_TRY(status);
        if (gain < best || (gain == 0 && window > SHORTEST_WINDOW)) {
            break;
        }
        best = gain;
        *chosen = gain > LEAST_GAIN ? window : 0;
    }
    return UNBRAID_OK;
}

/* The two estimates come from the same samples, so the better one should count for more than its
 * precision says. */
static double weight_of(const sharpener *self, size_t entry) {
    const double ratio = self->leakage[entry] / self->fit->leakage[entry];
    return ratio >= 0 ? 1 / (1 + ratio * ratio) : 0;
}

static unbraid_status approach(void *state, ub_step *step) {
    sharpener *self = state;
    const ub_unmixing *unmixing = &self->tiles.unmixing;
    const size_t n = unmixing->n;
    for (size_t i = 0; i < n * n; i++) {
        const double weight = weight_of(self, i);
        self->step[i] = weight * self->step[i] - (1 - weight) * self->moved[i];
        self->moved[i] += self->step[i];
    }
    step->movement = ub_unmixing_movement(unmixing, self->step);
    step->objective = NAN;
    measure(self, self->step);
    return UNBRAID_OK;
}

static unbraid_status sharpen(ub_job *job, sharpener *self, ub_arena *arena, size_t *window) {
    const ub_sharpening *fit = self->fit;
    const size_t n = fit->signal->rows;
    ub_trace *trace = UB_NEW(arena, 1, ub_trace);
    UB_TRY(arena->failed ? UB_NO_MEMORY(job->error) : choose_window(job, self, window));
    if (*window == 0) {
        return UNBRAID_OK;
    }
    UB_TRY(begin(job, self, arena, *window, SIZE_MAX));
    predict(self, samples_seen(fit->signal, *window));
    UB_TRY(ub_iterate(job, (ub_loop){"sharpening", 12, 1, 0, 0.95, 0.98}, approach, self, trace));
    if (trace->outcome != UNBRAID_CONVERGED) {
        *window = 0;
        return UNBRAID_OK;
    }
    memcpy(fit->unmixing, self->tiles.unmixing.matrix, n * n * sizeof(double));
    for (size_t i = 0; i < n * n; i++) {
        fit->leakage[i] = fmin(fit->leakage[i], self->leakage[i]);
    }
    return UNBRAID_OK;
}

unbraid_status ub_sharpen(ub_job *job, const ub_sharpening *fit, size_t *window) {
    const size_t n = fit->signal->rows;
    ub_arena arena = {0};
    sharpener self = {.fit = fit,
                      .leakage = UB_NEW(&arena, n * n, double),
                      .step = UB_NEW(&arena, n * n, double),
                      .moved = UB_NEW(&arena, n * n, double)};
    const unbraid_status status = sharpen(job, &self, &arena, window);
    ub_release(&arena);
    return status;
}
