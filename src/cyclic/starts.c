#include "cyclic/starts.h"

#include <string.h>

#include "base/linalg.h"
#include "cyclic/phase.h"

/* Evidence is that for a peak of this many standard deviations, and no more than so many nats. */
#define PEAK_HEIGHT 2.0F
#define MOST_EVIDENCE 8.0F

/* Where beats tower over the noise, a deviation counts as this part of the root mean square, so
 * that the lesser waves do not reach the limit too. */
#define LEAST_UNIT 0.7F

/* Periods are sought in bins of this length, which is wider than a rhythm's jitter. */
#define BIN_SECONDS 0.016

/* Each series offers its best period on either side of this: a foetus's, and an adult's. */
#define DIVIDING_PERIOD 0.56

enum { MOST_COMPONENTS = 32, ROTATIONS = 10, MOST_LAGS = 256 };

/* The leads as they are show the strongest heart best. The evidence for an impulse shows a faint
 * QRS complex that is one peak, and the scores one of another shape. */
typedef enum { PLAIN, IMPULSES, SCORES } origin;

/* `width` is half of the triangular window that smooths them, in seconds. */
static const struct {
    origin origin;
    double width;
} VIEWS[] = {{PLAIN, 0.008}, {IMPULSES, 0.012}, {IMPULSES, 0.024}, {SCORES, 0.008}};

static void add_point(ub_starts *starts, ub_start_point point) {
    size_t place = starts->count;
    starts->count += starts->count < UB_MOST_STARTS;
    for (; place > 0 && starts->points[place - 1].promise < point.promise; place--) {
        if (place < UB_MOST_STARTS) {
            starts->points[place] = starts->points[place - 1];
        }
    }
    if (place < UB_MOST_STARTS) {
        starts->points[place] = point;
    }
}

/* In place. The series is first turned so that its peaks point upwards, unless it is `upright`. */
static void to_evidence(size_t count, bool upright, float *series) {
    const float deviation = (float)(ub_median_magnitude(count, series) / 0.6745);
    float power = 0, skew = 0;
    for (size_t t = 0; t < count; t++) {
        power += series[t] * series[t];
        skew += series[t] * series[t] * series[t];
    }
    const float unit = fmaxf(deviation, LEAST_UNIT * sqrtf(power / (float)count)) + 1e-20F;
    const float height = PEAK_HEIGHT, most = MOST_EVIDENCE,
                slope = (upright || skew >= 0 ? height : -height) / unit;
    for (size_t t = 0; t < count; t++) {
        const float evidence = slope * series[t] - height * height / 2;
        series[t] = evidence < most ? evidence : most;
    }
}

/* Of the peaks above one deviation, in bins. Returns the bins' length in seconds. */
static double autocorrelate(const ub_leads *work, const float *evidence, float *correlation) {
    const size_t width = ub_samples_in(work, BIN_SECONDS), bins = work->samples / width;
    float *binned = ub_lead(work, 0), *smooth = ub_lead(work, 1), *trend = ub_lead(work, 2);
    const float floor = PEAK_HEIGHT - PEAK_HEIGHT * PEAK_HEIGHT / 2;
    ub_leads_clear(work);
    for (size_t b = 0; b < bins; b++) {
        for (size_t t = b * width; t < (b + 1) * width; t++) {
            binned[b] += evidence[t] > floor ? evidence[t] - floor : 0;
        }
    }
    ub_smooth_row(work->kernels, bins, binned, 1, smooth);
    ub_smooth_row(work->kernels, bins, binned, 12, trend);
    work->kernels->filter(bins, trend, 1, &(float){-1}, smooth);
    const double seconds = (double)width / work->rate;
    const float power = work->kernels->dot(bins, smooth, smooth) + 1e-20F;
    for (size_t lag = 0; lag < MOST_LAGS && (double)lag < UB_LONGEST_PERIOD / seconds + 2; lag++) {
        correlation[lag] = work->kernels->dot(bins, smooth, smooth + lag) / power;
    }
    return seconds;
}

/* A steady rhythm is as alike after two periods as after one, so longer lags count for a little
 * less. */
static void add_periods(const ub_leads *work, const float *evidence, ub_starts *starts) {
    float correlation[MOST_LAGS] = {0};
    const double seconds = autocorrelate(work, evidence, correlation);
    ub_start_point best[2] = {0};
    for (size_t lag = (size_t)ceil(UB_SHORTEST_PERIOD / seconds); lag + 1 < MOST_LAGS; lag++) {
        const double period = (double)lag * seconds, promise = correlation[lag] / sqrt(period);
        const bool peak = correlation[lag] >= fmaxf(correlation[lag - 1], correlation[lag + 1]);
        ub_start_point *side = &best[period > DIVIDING_PERIOD];
        if (peak && period <= UB_LONGEST_PERIOD && promise > side->promise) {
            *side = (ub_start_point){evidence, period, promise};
        }
    }
    for (size_t i = 0; i < 2; i++) {
        if (best[i].promise > 0) {
            add_point(starts, best[i]);
        }
    }
}

typedef struct {
    ub_leads smooth, white, cubes;
    float *matrix;             /* leads x leads */
    double *rotation, *values; /* leads x leads; leads */
} pursuit;

/* out = matrix (out->rows x in->rows) x in. */
static void mix(const pursuit *self, const double *matrix, const ub_leads *in,
                const ub_leads *out) {
    ub_to_float(out->rows * in->rows, matrix, self->matrix);
    ub_sgemm(UB_NN, out->rows, in->samples, in->rows, 1, self->matrix, in->rows, ub_lead(in, 0),
             in->stride, 0, ub_lead(out, 0), out->stride);
}

/* matrix = the mean of a b'. */
static void mean_product(const pursuit *self, const ub_leads *a, const ub_leads *b) {
    ub_sgemm(UB_NT, a->rows, b->rows, a->samples, 1 / (float)a->samples, ub_lead(a, 0), a->stride,
             ub_lead(b, 0), b->stride, 0, self->matrix, b->rows);
}

static unbraid_status sphere(const pursuit *self) {
    const size_t m = self->smooth.rows;
    mean_product(self, &self->smooth, &self->smooth);
    for (size_t i = 0; i < m * m; i++) {
        self->rotation[i] = self->matrix[i];
    }
    UB_TRY(ub_eigen_symmetric(m, self->rotation, self->values, NULL));
    for (size_t i = 0; i < self->white.rows; i++) {
        ub_scale(m, 1 / sqrt(fmax(self->values[i], 1e-4 * self->values[0] + 1e-30)),
                 self->rotation + i * m);
    }
    mix(self, self->rotation, &self->smooth, &self->white);
    return UNBRAID_OK;
}

/* The fixed-point iteration for kurtosis (Hyvarinen and Oja 1997). It need not converge: the
 * template that follows finds the best direction. */
static void pursue_peaks(const pursuit *self, const ub_leads *series) {
    const size_t n = series->rows;
    ub_identity(n, self->rotation);
    mix(self, self->rotation, &self->white, series);
    for (size_t step = 0; n > 1 && step < ROTATIONS; step++) {
        for (size_t row = 0; row < n; row++) {
            const float *values = ub_lead(series, row);
            float *cubes = ub_lead(&self->cubes, row);
            for (size_t t = 0; t < series->samples; t++) {
                cubes[t] = values[t] * values[t] * values[t];
            }
        }
        mean_product(self, &self->cubes, &self->white);
        /* 2.9 for the 3 of the Gaussian: a Gaussian direction stays, where it would be undefined.
         */
        for (size_t i = 0; i < n * n; i++) {
            self->rotation[i] = self->matrix[i] - 2.9 * self->rotation[i];
        }
        ub_log_volume(n, n, self->rotation);
        mix(self, self->rotation, &self->white, series);
    }
}

/* Slow errors of other sources hardly show in the whitened leads, and stand out once smoothed. */
static void discount_others(const ub_background *background, const ub_leads *series, size_t row,
                            const ub_leads *work, float *weights) {
    for (size_t k = 0; k < background->other_count; k++) {
        for (size_t t = 0; t < series->samples; t++) {
            weights[t] = 1;
        }
        ub_discount_by_phase(series, row, 1, background->others[k], work, weights);
        for (size_t t = 0; t < series->samples; t++) {
            ub_lead(series, row)[t] *= weights[t];
        }
    }
}

static unbraid_status add_blind(ub_arena *arena, ub_arena *scratch, const ub_background *background,
                                ub_starts *starts) {
    const ub_leads *scores = &background->scores;
    const size_t m = scores->rows, n = ub_min(m, MOST_COMPONENTS);
    const pursuit work = {.smooth = ub_leads_like(scratch, scores, m),
                          .white = ub_leads_like(scratch, scores, n),
                          .cubes = ub_leads_like(scratch, scores, n),
                          .matrix = UB_NEW(scratch, m * m, float),
                          .rotation = UB_NEW(scratch, m * m, double),
                          .values = UB_NEW(scratch, m, double)};
    const ub_leads bins = ub_leads_like(scratch, scores, UB_PHASE_ROWS);
    const ub_leads impulses = ub_leads_like(scratch, scores, m);
    if (scratch->failed) {
        return UNBRAID_NO_MEMORY;
    }
    ub_whitening_transposed(&background->whitening, scores, &work.smooth, &impulses);
    const ub_leads *const origins[] = {
        [PLAIN] = background->signal, [IMPULSES] = &impulses, [SCORES] = scores};
    for (size_t v = 0; v < sizeof VIEWS / sizeof *VIEWS; v++) {
        const ub_leads series = ub_leads_like(arena, scores, n);
        if (arena->failed) {
            return UNBRAID_NO_MEMORY;
        }
        for (size_t row = 0; row < m; row++) {
            ub_smooth_row(scores->kernels, scores->samples, ub_lead(origins[VIEWS[v].origin], row),
                          (size_t)round(VIEWS[v].width * scores->rate), ub_lead(&work.smooth, row));
        }
        UB_TRY(sphere(&work));
        pursue_peaks(&work, &series);
        for (size_t row = 0; row < n; row++) {
            discount_others(background, &series, row, &bins, ub_lead(&work.cubes, 0));
            to_evidence(series.samples, false, ub_lead(&series, row));
            add_periods(&bins, ub_lead(&series, row), starts);
        }
    }
    return UNBRAID_OK;
}

unbraid_status ub_add_blind_starts(ub_arena *arena, const ub_background *background,
                                   ub_starts *starts) {
    ub_arena scratch = {0};
    const unbraid_status status = add_blind(arena, &scratch, background, starts);
    ub_release(&scratch);
    return status;
}

unbraid_status ub_add_known_starts(ub_arena *arena, const ub_background *background,
                                   const ub_leads *beat, double period, ub_starts *starts) {
    const ub_leads *scores = &background->scores;
    const ub_leads series = ub_leads_like(arena, scores, 1), bins = ub_leads_like(arena, scores, 3);
    const ub_leads errors = ub_leads_like(arena, beat, beat->rows),
                   white = ub_leads_like(arena, beat, beat->rows);
    if (arena->failed) {
        return UNBRAID_NO_MEMORY;
    }
    ub_whitening_apply(&background->whitening, beat, &errors, &white);
    const size_t half = ub_samples_in(scores, 0.08);
    for (size_t row = 0; row < scores->rows; row++) {
        scores->kernels->filter(scores->samples, ub_lead(scores, row) - half, 2 * half + 1,
                                ub_lead(&white, row) + beat->samples / 2 - half,
                                ub_lead(&series, 0));
    }
    to_evidence(series.samples, true, ub_lead(&series, 0));
    add_point(starts, (ub_start_point){ub_lead(&series, 0), period, INFINITY});
    add_periods(&bins, ub_lead(&series, 0), starts);
    return UNBRAID_OK;
}
