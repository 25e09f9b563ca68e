#include "cyclic/waveform.h"

#include <string.h>

#include "base/linalg.h"
#include "base/order.h"
#include "base/random.h"
#include "cyclic/shrink.h"

/* A beat fills one period, from before its P wave to after its T wave. Those come no earlier and
 * no later than these seconds, however slow the heart. */
#define BEFORE_PERIODS 0.36
#define MOST_BEFORE_SECONDS 0.32
#define MOST_AFTER_SECONDS 0.62

/* Each beat fades into the next over this part of the period. */
#define FADING_PERIODS 0.12

/* The second pass sees each beat without the neighbours that overlap it. */
enum { PASSES = 2, NOISE_DRAWS = 4, NOISE_SHAPES = 2 * NOISE_DRAWS, FLAT_PARTS = 7 };

ub_beat_extent ub_extent_of(double period, double rate) {
    const double overlap = FADING_PERIODS * period / 2;
    const size_t before =
        (size_t)round((fmin(BEFORE_PERIODS * period, MOST_BEFORE_SECONDS) + overlap) * rate);
    const size_t after =
        (size_t)round((fmin((1 - BEFORE_PERIODS) * period, MOST_AFTER_SECONDS) + overlap) * rate);
    return (ub_beat_extent){
        .before = before, .length = before + after, .fading = (size_t)ceil(2 * overlap * rate)};
}

/* One worker's memory. */
typedef struct {
    float *beats, *fitted;     /* beats x length */
    float *shapes;             /* (factors + NOISE_SHAPES) x length */
    float *analysis;           /* (factors + NOISE_SHAPES) x beats: gives the shapes */
    float *synthesis;          /* factors x beats */
    double *weights, *scratch; /* beats */
    double *basis;             /* factors x beats: orthonormal under the weights */
    ub_shrinker shrinker;
} regression;

typedef struct {
    const ub_waveform_task *task;
    ub_beat_extent extent;
    regression *workers;
} work;

static double first_position(const work *self, size_t beat) {
    return self->task->track->beats[beat].time * self->task->residual->rate -
           (double)self->extent.before;
}

static double seen_share(const work *self, size_t row, size_t beat) {
    const ub_leads *seen = self->task->seen;
    const double ratio = seen->rate / self->task->residual->rate;
    const size_t count = (size_t)ceil((double)self->extent.length * ratio);
    const float *marks = ub_lead(seen, row) + lround(first_position(self, beat) * ratio);
    return seen->kernels->dot(count, marks, marks) / (double)count;
}

/* Inverse variances, held at that of the median beat; and next to nothing for a beat with a gap.
 * Ectopic beats are too few to tell their noise from their shape. */
static void gather_beats(const work *self, const regression *fit, size_t row) {
    const ub_leads *residual = self->task->residual;
    const size_t n = self->task->track->count, length = self->extent.length;
    for (size_t j = 0; j < n; j++) {
        float *beat = fit->beats + j * length;
        ub_lead_gather(residual, row, first_position(self, j), length, beat);
        fit->scratch[j] = residual->kernels->dot(length, beat, beat);
        fit->weights[j] = self->task->track->beats[j].shape == 0 ? fit->scratch[j] : 0;
        residual->kernels->filter(length, fit->fitted + j * length, 1, &(float){1}, beat);
    }
    const double median = ub_median(n, fit->scratch) + 1e-20;
    for (size_t j = 0; j < n; j++) {
        fit->weights[j] =
            (pow(seen_share(self, row, j), 16) + 1e-6) * median / fmax(fit->weights[j], median);
    }
}

static double weighted_dot(size_t n, const double *weights, const double *a, const double *b) {
    double sum = 0;
    for (size_t j = 0; j < n; j++) {
        sum += weights[j] * a[j] * b[j];
    }
    return sum;
}

/* Gram-Schmidt, which zeroes a factor that adds nothing. Every shape then has the same noise. */
static void orthonormalise(const ub_factors *factors, size_t n, const regression *fit) {
    memcpy(fit->basis, factors->values, factors->count * n * sizeof(double));
    for (size_t k = 0; k < factors->count; k++) {
        double *factor = fit->basis + k * n;
        const double whole = weighted_dot(n, fit->weights, factor, factor);
        for (const double *other = fit->basis; other < factor; other += n) {
            ub_add_scaled(n, -weighted_dot(n, fit->weights, factor, other), other, factor);
        }
        const double left = weighted_dot(n, fit->weights, factor, factor);
        ub_scale(n, left > 1e-6 * whole ? 1 / sqrt(left) : 0, factor);
        for (size_t j = 0; j < n; j++) {
            fit->synthesis[k * n + j] = (float)factor[j];
            fit->analysis[k * n + j] = (float)(factor[j] * fit->weights[j]);
        }
    }
}

/* Factors that are made orthogonal to the real ones give shapes of noise alone. Slow waves pick up
 * the noise that a mean does, which is that near the harmonics of the rhythm. Random signs pick up
 * what the other factors do. */
static void add_noise_factors(size_t factors, size_t n, const regression *fit) {
    ub_random random = ub_random_stream(0, 0);
    for (size_t k = factors; k < factors + NOISE_SHAPES; k++) {
        double *signs = fit->scratch;
        for (size_t j = 0; j < n; j++) {
            const double wave =
                cos(M_PI * (double)(k - factors + 3) * ((double)j + 0.5) / (double)n);
            signs[j] =
                k < factors + NOISE_DRAWS ? wave : (double)(ub_random_bits(&random) & 2U) - 1;
        }
        for (const double *other = fit->basis; other < fit->basis + factors * n; other += n) {
            ub_add_scaled(n, -weighted_dot(n, fit->weights, signs, other), other, signs);
        }
        const double norm = sqrt(weighted_dot(n, fit->weights, signs, signs)) + 1e-9;
        for (size_t j = 0; j < n; j++) {
            fit->analysis[k * n + j] = (float)(signs[j] * fit->weights[j] / norm);
        }
    }
}

/* A heart is silent where its shape is flattest, so that is the zero that the high-pass took away.
 */
static void level(size_t length, float *shape) {
    const size_t width = ub_max(length / FLAT_PARTS, 2);
    double least = INFINITY, zero = 0;
    for (size_t first = 0; first + width <= length; first += ub_divide_up(width, 4)) {
        double sum = 0, squares = 0;
        for (size_t l = first; l < first + width; l++) {
            sum += shape[l];
            squares += (double)shape[l] * shape[l];
        }
        const double spread = squares - sum * sum / (double)width;
        zero = spread < least ? sum / (double)width : zero;
        least = fmin(least, spread);
    }
    for (size_t l = 0; l < length; l++) {
        shape[l] -= (float)zero;
    }
}

/* Neighbours a period apart sum to one where they overlap. */
static void fade(ub_beat_extent extent, const float *beat, float *faded) {
    memcpy(faded, beat, extent.length * sizeof *beat);
    for (size_t l = 0; l < extent.fading; l++) {
        const float share = ((float)l + 0.5F) / (float)extent.fading;
        faded[l] *= share;
        faded[extent.length - 1 - l] *= share;
    }
}

static void regress(const work *self, regression *fit) {
    const size_t n = self->task->track->count, length = self->extent.length,
                 count = self->task->factors->count;
    orthonormalise(self->task->factors, n, fit);
    add_noise_factors(count, n, fit);
    ub_sgemm(UB_NN, count + NOISE_SHAPES, length, n, 1, fit->analysis, n, fit->beats, length, 0,
             fit->shapes, length);
    for (size_t k = 0; k < count; k++) {
        if (k < 2) {
            ub_shrinker_learn(&fit->shrinker, NOISE_DRAWS,
                              fit->shapes + (count + k * NOISE_DRAWS) * length);
        }
        ub_shrink(&fit->shrinker, fit->shapes + k * length);
        if (self->task->has_baseline) {
            level(length, fit->shapes + k * length);
        }
    }
    ub_sgemm(UB_TN, n, length, count, 1, fit->synthesis, n, fit->shapes, length, 0, fit->fitted,
             length);
}

static void fit_lead(void *context, size_t row, size_t worker) {
    const work *self = context;
    const ub_waveform_task *task = self->task;
    regression *fit = &self->workers[worker];
    const size_t n = task->track->count, length = self->extent.length,
                 samples = task->residual->samples;
    float *waveform = ub_lead(task->waveform, row), *residual = ub_lead(task->residual, row);
    memset(fit->fitted, 0, n * length * sizeof(float));
    for (size_t pass = 0; pass < PASSES; pass++) {
        gather_beats(self, fit, row);
        regress(self, fit);
        task->residual->kernels->filter(pass > 0 ? samples : 0, waveform, 1, &(float){1}, residual);
        memset(waveform - task->waveform->margin, 0, task->waveform->stride * sizeof(float));
        for (size_t j = 0; j < n; j++) {
            fade(self->extent, fit->fitted + j * length, fit->beats);
            ub_lead_scatter(task->waveform, row, first_position(self, j), length, fit->beats);
        }
        task->residual->kernels->filter(samples, waveform, 1, &(float){-1}, residual);
    }
    float height = 0;
    for (size_t j = 0; j < n; j++) {
        height = fmaxf(height, fit->synthesis[j]);
    }
    fade(self->extent, fit->shapes, fit->beats);
    for (size_t l = 0; task->mean != NULL && l < length; l++) {
        task->mean[row * length + l] = height * fit->beats[l];
    }
}

static regression regression_create(ub_arena *arena, size_t n, size_t length) {
    return (regression){.beats = UB_NEW(arena, n * length, float),
                        .fitted = UB_NEW(arena, n * length, float),
                        .shapes = UB_NEW(arena, (UB_MOST_FACTORS + NOISE_SHAPES) * length, float),
                        .analysis = UB_NEW(arena, (UB_MOST_FACTORS + NOISE_SHAPES) * n, float),
                        .synthesis = UB_NEW(arena, UB_MOST_FACTORS * n, float),
                        .weights = UB_NEW(arena, n, double),
                        .scratch = UB_NEW(arena, n, double),
                        .basis = UB_NEW(arena, UB_MOST_FACTORS * n, double),
                        .shrinker = ub_shrinker_create(arena, length)};
}

unbraid_status ub_fit_waveform(ub_pool *pool, const ub_waveform_task *task) {
    if (task->track->count == 0) {
        ub_leads_clear(task->waveform);
        return UNBRAID_OK;
    }
    ub_arena arena = {0};
    work self = {.task = task,
                 .extent = ub_extent_of(task->track->rhythm.period, task->residual->rate),
                 .workers = UB_NEW(&arena, ub_pool_size(pool), regression)};
    for (size_t w = 0; self.workers != NULL && w < ub_pool_size(pool); w++) {
        self.workers[w] = regression_create(&arena, task->track->count, self.extent.length);
    }
    const bool failed = arena.failed;
    if (!failed) {
        ub_parallel(pool, task->residual->rows, fit_lead, &self);
    }
    ub_release(&arena);
    return failed ? UNBRAID_NO_MEMORY : UNBRAID_OK;
}
