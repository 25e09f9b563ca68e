#include "unmix/sharpen.h"

#include <math.h>
#include <string.h>

#include "base/linalg.h"
#include "base/statistics.h"
#include "chain/priors.h"
#include "scores/contrasts.h"
#include "scores/tiles.h"
#include "unmix/leakage.h"
#include "unmix/optimiser.h"

/* For a start: short enough for quick changes of power, and long enough for 8 bands. */
enum { START_WINDOW = 128 };

/* From 16 ms at 16 kHz to 85 ms at 48 kHz. */
enum { SHORTEST_WINDOW = 256, LONGEST_WINDOW = 4096 };

/* Coefficients of a source that a window is judged on. */
enum { TRIAL_COEFFICIENTS = 65536 };

/* Tiles that hold only noise differ by chance, which the correction cannot allow for. This share of
 * a source's quietest level is added to them: the variance of a tile's power, 2 / 16, and a little.
 */
static const double NOISE_FLOOR = 0.15;

/* A sine window spreads each frequency over this many, so the coefficients' scatter counts that
 * often. */
static const double WINDOW_SPREAD = 1.5;

/* Below this root of h_ij h_ji, chance and noise make much of the difference between two sources.
 */
static const double LEAST_DIVERSITY = 6;

/* The mean gain, in dB, that makes it worth the passes. */
static const double LEAST_GAIN = 0.8;

/* To stand in for the chains it may fall this far short of them, as a subset's error is a rough
 * guide to the whole's. */
static const double MOST_SHORTFALL = 1.5;

unbraid_status ub_start_by_tiles(const ub_problem *problem, double *unmixing) {
    const ub_signal *signal = &problem->subset;
    const size_t n = problem->n;
    ub_job *job = problem->job;
    size_t window = START_WINDOW;
    while (window > signal->timeline.steps) {
        window /= 2;
    }
    if (window < 2 * UB_TILE_BAND) {
        return UNBRAID_OK;
    }
    /* Frames overlap only where samples are few enough for that to matter. */
    const size_t hop = signal->timeline.samples < ub_subset_samples(n) ? window / 2 : window;
    const ub_tiling tiling = {
        .window = window, .frames = ub_divide_up(signal->timeline.steps, hop), .least = 1e-5F};
    const ub_loop loop = {.stage = "starting", .limit = 60, .tolerance = 1, .from = 0.2, .to = 0.3};
    ub_arena arena = {0};
    ub_optimiser optimiser;
    ub_tiles *tiles = ub_tiles_create(&arena, job->pool, signal, tiling);
    unbraid_status status = tiles == NULL ? UB_NO_MEMORY(job->error) : UNBRAID_OK;
    if (status == UNBRAID_OK) {
        const ub_optimiser_plan plan = {.pool = job->pool,
                                        .signal = &tiles->coefficients,
                                        .score = &tiles->score,
                                        .unmixing = unmixing,
                                        .extra = UB_SUM_CURVATURE};
        status = ub_optimiser_begin(&optimiser, &arena, plan, job->error);
    }
    if (status == UNBRAID_OK) {
        status = ub_iterate(job, loop, ub_optimiser_step, &optimiser, NULL);
        for (size_t i = 0; i < n; i++) {
            ub_scale(n, 1 / sqrt(tiles->pairs.variance[i] + tiling.least), unmixing + i * n);
        }
    }
    ub_release(&arena);
    return status;
}

typedef struct {
    const ub_problem *problem;
    const ub_linear_fit *fit;
    ub_tiles *tiles;
    ub_optimiser optimiser;
    ub_noise noise;
    bool noisy;
    double seen; /* the share of the samples that the chains have seen */
    double *unmixing;
    double *leakage;      /* n x n: of the spectrogram's estimate */
    double *better;       /* n: one source's leakage under the better estimate of each pair */
    double *step, *moved; /* n x n: the latter is the sum of the steps so far */
} sharpener;

/* Fills the step to the spectrogram's estimate. */
static void aim(const sharpener *self) {
    if (self->noisy) {
        ub_noise_step(&self->noise, &self->optimiser.sums, self->step);
    } else {
        ub_optimiser_plain_step(&self->optimiser, self->step);
    }
}

/* Frames overlap by half, if memory and `most` coefficients allow. */
static size_t count_frames(const ub_signal *signal, size_t window, size_t most) {
    const size_t coefficients = ub_min(most, UB_SPARE_VALUES / signal->rows);
    return ub_min(ub_divide_up(signal->timeline.steps, window / 2),
                  coefficients / (window * UB_LANES));
}

/* Fills the leakage that the whole spectrogram would leave. Returns its mean gain in dB over chains
 * that have seen all samples, which help it only if they really have. */
static double predict(const sharpener *self, size_t window) {
    const ub_signal *signal = self->problem->signal;
    const ub_pairs *pairs = &self->tiles->pairs;
    const size_t n = pairs->n;
    const double covered = (double)(count_frames(signal, window, SIZE_MAX) * window * UB_LANES) / 2;
    const double share = pairs->samples / fmin(covered, (double)signal->timeline.samples);
    const ub_error_terms terms = {
        .likelihood = true, .scatter_share = 1 / WINDOW_SPREAD, .doubt = self->noise.doubt};
    ub_measure_leakage(pairs, &self->optimiser.sums, terms, self->leakage);
    double gain = 0;
    for (size_t i = 0; i < n; i++) {
        const double *fitted = self->fit->leakage + i * n;
        double *own = self->leakage + i * n;
        for (size_t j = 0; j < n; j++) {
            const double diversity =
                sqrt(pairs->curvature[i * n + j] * pairs->curvature[j * n + i]);
            own[j] = diversity > LEAST_DIVERSITY ? own[j] * share : INFINITY;
            self->better[j] = self->seen < 1 && j != i ? own[j] : fmin(fitted[j], own[j]);
        }
        const double best = ub_interference(n, self->better, 0);
        gain +=
            10 * log10(self->seen * ub_interference(n, self->fit->leakage, i) / best) / (double)n;
    }
    return gain;
}

static unbraid_status begin(sharpener *self, ub_arena *arena, size_t window, size_t most) {
    ub_job *job = self->problem->job;
    const ub_signal *signal = self->problem->signal;
    const size_t n = signal->rows;
    const bool may_be_noisy = job->settings.noise_correction != 0;
    const ub_tiling tiling = {.window = window,
                              .frames = count_frames(signal, window, most),
                              .least = (float)UB_DITHER / 10};
    ub_tiles *tiles = self->tiles = ub_tiles_create(arena, job->pool, signal, tiling);
    if (tiles == NULL) {
        return UB_NO_MEMORY(job->error);
    }
    memcpy(self->unmixing, self->fit->unmixing, n * n * sizeof(double));
    self->noise = ub_noise_create(arena, &tiles->pairs, self->unmixing, self->problem->sensors);
    const ub_optimiser_plan plan = {.pool = job->pool,
                                    .signal = &tiles->coefficients,
                                    .score = &tiles->score,
                                    .unmixing = self->unmixing,
                                    .extra = UB_SUM_SCATTER | (may_be_noisy ? UB_SUM_NOISE : 0U)};
    UB_TRY(ub_optimiser_begin(&self->optimiser, arena, plan, job->error));
    /* Tiles reach further down than the chains, and may meet noise that those did not. Overlapping
     * frames count each sample twice, which raises the bound on chance. */
    self->noisy = self->fit->noise_corrected ||
                  (may_be_noisy &&
                   ub_noise_test(&self->noise, &self->optimiser.sums) > M_SQRT2 * UB_SIGNIFICANT);
    for (size_t i = 0; self->noisy && i < n; i++) {
        tiles->least[i] += (float)(NOISE_FLOOR / tiles->pairs.mean_slope[i]);
    }
    if (self->noisy && !ub_optimiser_jump(&self->optimiser, NULL)) {
        return UB_FAIL(job->error, UNBRAID_NUMERICAL, "the spectrogram's likelihood is not finite");
    }
    self->optimiser.extra = self->noisy ? UB_SUM_NOISE : UB_SUM_CURVATURE;
    aim(self);
    return UNBRAID_OK;
}

static bool allows_window(const ub_signal *signal, size_t window) {
    return window <= ub_min(LONGEST_WINDOW, signal->timeline.steps) &&
           count_frames(signal, window, TRIAL_COEFFICIENTS) > 0;
}

/* Lengthens the window while that promises more. */
static unbraid_status choose_window(sharpener *self, size_t *chosen) {
    const double least = self->seen < 1 ? -MOST_SHORTFALL : LEAST_GAIN;
    double best = -INFINITY;
    for (size_t window = SHORTEST_WINDOW; allows_window(self->problem->signal, window);
         window *= 2) {
        ub_arena arena = {0};
        const unbraid_status status = begin(self, &arena, window, TRIAL_COEFFICIENTS);
        const double gain = status == UNBRAID_OK ? predict(self, window) : 0;
        ub_release(&arena);
        UB_TRY(status);
        if (gain <= best) {
            break;
        }
        best = gain;
        *chosen = gain > least ? window : 0;
    }
    return UNBRAID_OK;
}

static unbraid_status approach(void *state, ub_step *step) {
    sharpener *self = state;
    const size_t n = self->fit->n;
    for (size_t i = 0; i < n * n; i++) {
        /* The two estimates come from the same samples, so the better one should count for more
         * than its precision says. */
        const double ratio = self->leakage[i] / self->fit->leakage[i];
        const double weight = ratio >= 0 ? 1 / (1 + ratio * ratio) : 0;
        self->step[i] = weight * self->step[i] - (1 - weight) * self->moved[i];
        self->moved[i] += self->step[i];
    }
    step->movement = ub_pairs_movement(&self->tiles->pairs, self->step);
    step->objective = NAN;
    step->stalled = !ub_optimiser_jump(&self->optimiser, self->step);
    aim(self);
    return UNBRAID_OK;
}

static unbraid_status sharpen(sharpener *self, ub_arena *arena, size_t window, ub_linear_fit *fit) {
    const size_t n = fit->n;
    const ub_loop loop = {
        .stage = "sharpening", .limit = 12, .tolerance = 1, .from = 0.95, .to = 0.98};
    ub_trace *trace = UB_NEW(arena, 1, ub_trace);
    self->moved = UB_NEW(arena, n * n, double);
    UB_TRY(arena->failed ? UB_NO_MEMORY(self->problem->job->error)
                         : begin(self, arena, window, SIZE_MAX));
    predict(self, window);
    UB_TRY(ub_iterate(self->problem->job, loop, approach, self, trace));
    if (trace->outcome == UNBRAID_CONVERGED) {
        fit->frame = window;
        memcpy(fit->unmixing, self->unmixing, n * n * sizeof(double));
        for (size_t i = 0; i < n * n; i++) {
            fit->leakage[i] = fmin(fit->leakage[i], self->leakage[i]);
        }
    }
    return UNBRAID_OK;
}

unbraid_status ub_sharpen(const ub_problem *problem, double seen, ub_linear_fit *fit) {
    const size_t n = fit->n;
    ub_arena arena = {0};
    sharpener self = {.problem = problem,
                      .fit = fit,
                      .seen = seen,
                      .unmixing = UB_NEW(&arena, n * n, double),
                      .leakage = UB_NEW(&arena, n * n, double),
                      .better = UB_NEW(&arena, n, double),
                      .step = UB_NEW(&arena, n * n, double)};
    size_t chosen = 0;
    unbraid_status status =
        arena.failed ? UB_NO_MEMORY(problem->job->error) : choose_window(&self, &chosen);
    /* Frames of another length err in other ways, so the two together are better than either. */
    for (size_t window = chosen; chosen > 0 && window <= 2 * chosen && status == UNBRAID_OK &&
                                 allows_window(problem->signal, window);
         window *= 2) {
        ub_arena tiles = {0};
        status = sharpen(&self, &tiles, window, fit);
        ub_release(&tiles);
    }
    ub_release(&arena);
    return status;
}
