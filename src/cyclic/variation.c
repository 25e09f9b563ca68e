#include "cyclic/variation.h"

#include <string.h>

#include "base/linalg.h"
#include "base/order.h"
#include "base/random.h"

/* The components are those of the QRS complex, which this covers on either side. */
#define CORE_SECONDS 0.08

/* A component must be this far above the largest that white noise gives (Marchenko and Pastur).
 * Nearer to that edge its direction is mostly noise (Gavish and Donoho 2014 derive 4/3). */
#define EDGE_MARGIN 1.4

/* The median of a hundred scores gives their variance to about a quarter. */
#define ROBUST_MARGIN 1.25

/* A score further out than this is an artefact's. */
#define MOST_DEVIATIONS 4.0

/* Each factor needs so many beats, or its shape would be little more than their noise. */
enum { BEATS_PER_FACTOR = 4, POWER_STEPS = 6 };

void ub_shape_factors(const ub_beat_track *track, ub_factors *factors) {
    factors->count = 1;
    for (size_t j = 0; j < track->count; j++) {
        factors->count = ub_max(factors->count, track->beats[j].shape + 1);
    }
    for (size_t i = 0; i < factors->count * track->count; i++) {
        factors->values[i] = track->beats[i % track->count].shape == i / track->count;
    }
}

typedef struct {
    size_t beats, size, modes;
    float *segment;
    double *cores;  /* beats x size */
    double *noise;  /* beats: the power beside each, over the median and at least 1 */
    double *gains;  /* beats: what each core was scaled by */
    double *sorted; /* beats: scratch */
    double *shapes; /* modes x size */
    double *scores; /* modes x beats */
} components;

static void relative_to_median(size_t count, double *values, double *scratch) {
    memcpy(scratch, values, count * sizeof *values);
    const double median = ub_median(count, scratch) + 1e-30;
    for (size_t j = 0; j < count; j++) {
        values[j] = fmax(values[j] / median, 1);
    }
}

/* No core is left with more than twice the median power, so no artefact makes a component. */
static void gather_cores(const components *self, const ub_leads *errors,
                         const ub_beat_track *track) {
    const size_t length = self->size / errors->rows;
    for (size_t j = 0; j < self->beats; j++) {
        const double first = track->beats[j].time * errors->rate - (double)(length - 1) / 2;
        double *core = self->cores + j * self->size;
        for (size_t row = 0; track->beats[j].shape == 0 && row < errors->rows; row++) {
            ub_lead_gather(errors, row, first - (double)length, 3 * length, self->segment);
            const float *after = self->segment + 2 * length;
            self->noise[j] += errors->kernels->dot(length, self->segment, self->segment) +
                              errors->kernels->dot(length, after, after);
            for (size_t l = 0; l < length; l++) {
                core[row * length + l] = self->segment[length + l];
            }
        }
        self->gains[j] = ub_dot(self->size, core, core) / 2;
    }
    relative_to_median(self->beats, self->noise, self->sorted);
    relative_to_median(self->beats, self->gains, self->sorted);
    for (size_t j = 0; j < self->beats; j++) {
        self->gains[j] = 1 / sqrt(fmax(self->gains[j] / 4, self->noise[j]));
        ub_scale(self->size, self->gains[j], self->cores + j * self->size);
    }
}

/* Subspace iteration. */
static void find_components(const components *self) {
    ub_random random = ub_random_stream(0, 0);
    for (size_t i = 0; i < self->modes * self->beats; i++) {
        self->scores[i] = ub_uniform(&random) - 0.5;
    }
    for (size_t step = 0; step < POWER_STEPS; step++) {
        ub_multiply(UB_NN, self->modes, self->size, self->beats, self->scores, self->cores,
                    self->shapes);
        ub_log_volume(self->modes, self->size, self->shapes);
        ub_multiply(UB_NT, self->modes, self->beats, self->size, self->shapes, self->cores,
                    self->scores);
    }
}

static void add_components(const components *self, ub_factors *factors) {
    const double beats = (double)self->beats, size = (double)self->size,
                 modes = (double)self->modes;
    const double rest = ub_dot(self->beats * self->size, self->cores, self->cores) -
                        ub_dot(self->modes * self->beats, self->scores, self->scores);
    const double variance = rest / ((beats - modes) * (size - modes));
    for (size_t k = 0; k < self->modes; k++) {
        const double *scores = self->scores + k * self->beats;
        /* From the median, so that a few artefacts of one shape do not pass as a variation. */
        for (size_t j = 0; j < self->beats; j++) {
            self->sorted[j] = fabs(scores[j]);
        }
        const double power =
            fmin(ub_dot(self->beats, scores, scores),
                 ROBUST_MARGIN * beats * pow(ub_median(self->beats, self->sorted) / 0.6745, 2));
        if (!(power > EDGE_MARGIN * variance * pow(sqrt(beats) + sqrt(size), 2))) {
            continue;
        }
        double *values = factors->values + factors->count++ * self->beats;
        for (size_t j = 0; j < self->beats; j++) {
            const double trust = power / (power + beats * variance * (self->noise[j] - 1));
            values[j] = fmin(
                fmax(trust * scores[j] / self->gains[j] / sqrt(power / beats), -MOST_DEVIATIONS),
                MOST_DEVIATIONS);
        }
    }
}

/* How much longer than usual the interval before beat j is; 0 if there is none. */
static double lengthening(const ub_beat_track *track, size_t j) {
    const bool inside = j > 0 && j < track->count;
    const double periods =
        inside ? (track->beats[j].time - track->beats[j - 1].time) / track->rhythm.period : 1;
    return periods < 2 ? periods - 1 : 0;
}

static void add_timing(const ub_beat_track *track, ub_factors *factors) {
    const size_t n = track->count;
    double *values = factors->values + factors->count * n;
    for (size_t j = 0; j < n; j++) {
        const bool usual = track->beats[j].shape == 0;
        values[j] = usual ? lengthening(track, j) : 0;
        values[n + j] = usual ? lengthening(track, j + 1) : 0;
        values[2 * n + j] = usual ? (double)j / (double)n : 0;
    }
    factors->count += UB_TIMING_FACTORS;
}

static unbraid_status add_modes(ub_arena *arena, const ub_leads *residual, const ub_leads *seen,
                                const ub_beat_track *track, ub_factors *factors) {
    ub_whitening whitening;
    UB_TRY(ub_whiten_leads(arena, residual, seen, &whitening));
    const size_t length = 2 * ub_samples_in(residual, CORE_SECONDS) + 1, n = track->count;
    const size_t size = residual->rows * length;
    const size_t modes = ub_min(ub_min(UB_MOST_MODES, size / 2), n / BEATS_PER_FACTOR - 1);
    const components self = {.beats = n,
                             .size = size,
                             .modes = modes,
                             .segment = UB_NEW(arena, 3 * length, float),
                             .cores = UB_NEW(arena, n * size, double),
                             .noise = UB_NEW(arena, n, double),
                             .gains = UB_NEW(arena, n, double),
                             .sorted = UB_NEW(arena, n, double),
                             .shapes = UB_NEW(arena, modes * size, double),
                             .scores = UB_NEW(arena, modes * n, double)};
    if (arena->failed) {
        return UNBRAID_NO_MEMORY;
    }
    gather_cores(&self, &whitening.innovations, track);
    find_components(&self);
    add_components(&self, factors);
    return UNBRAID_OK;
}

unbraid_status ub_add_variation(const ub_leads *residual, const ub_leads *seen,
                                const ub_beat_track *track, ub_factors *factors) {
    if (track->count < 2 * BEATS_PER_FACTOR) {
        return UNBRAID_OK;
    }
    ub_arena arena = {0};
    const unbraid_status status = add_modes(&arena, residual, seen, track, factors);
    ub_release(&arena);
    if (track->count >= (factors->count + UB_TIMING_FACTORS) * BEATS_PER_FACTOR) {
        add_timing(track, factors);
    }
    return status;
}
