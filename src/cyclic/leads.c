#include "cyclic/leads.h"

#include <string.h>

#include "base/order.h"

enum { LOBES = 4, TAPS = 2 * LOBES, MOST_SORTED = 512 };

ub_leads ub_leads_create(ub_arena *arena, size_t rows, size_t samples, double rate) {
    const size_t margin = UB_LANES * ub_divide_up((size_t)rate + UB_MOST_REACH, UB_LANES);
    const size_t stride = UB_LANES * ub_divide_up(samples, UB_LANES) + 2 * margin;
    return (ub_leads){.rows = rows,
                      .samples = samples,
                      .rate = rate,
                      .margin = margin,
                      .stride = stride,
                      .values = UB_NEW(arena, rows * stride, float),
                      .kernels = ub_cyclic_kernels_for(ub_best_isa())};
}

void ub_leads_clear(const ub_leads *leads) {
    memset(leads->values, 0, leads->rows * leads->stride * sizeof *leads->values);
}

void ub_leads_add(const ub_leads *sum, float scale, const ub_leads *term) {
    for (size_t row = 0; row < sum->rows; row++) {
        sum->kernels->filter(sum->samples, ub_lead(term, row), 1, &scale, ub_lead(sum, row));
    }
}

/* Tap l weighs the sample l - LOBES + 1 from the one before the position. The window is the
 * parabola squared that is nearest to Lanczos's, which spares a sine for each tap. */
static void interpolator(double fraction, float *taps) {
    double weights[TAPS], sum = 0;
    for (size_t l = 0; l < TAPS; l++) {
        const double distance = (double)l - (LOBES - 1) - fraction;
        const double window = 1 - distance * distance / (LOBES * LOBES);
        weights[l] = (l % 2 ? window : -window) * window / (distance != 0 ? distance : 1e-12);
        sum += weights[l];
    }
    for (size_t l = 0; l < TAPS; l++) {
        taps[l] = (float)(weights[l] / sum);
    }
}

void ub_lead_gather(const ub_leads *leads, size_t row, double position, size_t count,
                    float *values) {
    float taps[TAPS];
    interpolator(position - floor(position), taps);
    memset(values, 0, count * sizeof *values);
    leads->kernels->filter(count, ub_lead(leads, row) + (ptrdiff_t)floor(position) - (LOBES - 1),
                           TAPS, taps, values);
}

void ub_lead_scatter(const ub_leads *leads, size_t row, double position, size_t count,
                     const float *values) {
    float taps[TAPS];
    interpolator(position - floor(position), taps);
    float *first = ub_lead(leads, row) + (ptrdiff_t)floor(position) - (LOBES - 1);
    for (size_t l = 0; l < TAPS; l++) {
        leads->kernels->filter(count, values, 1, taps + l, first + l);
    }
}

void ub_smooth_row(const ub_cyclic_kernels *kernels, size_t count, const float *in, size_t reach,
                   float *out) {
    float taps[2 * UB_MOST_REACH + 1];
    for (size_t l = 0; l <= reach; l++) {
        taps[l] = taps[2 * reach - l] = (float)(l + 1) / (float)((reach + 1) * (reach + 1));
    }
    memset(out, 0, count * sizeof *out);
    kernels->filter(count, in - reach, 2 * reach + 1, taps, out);
}

double ub_median_magnitude(size_t count, const float *values) {
    double sorted[MOST_SORTED];
    const size_t taken = ub_min(count, MOST_SORTED);
    for (size_t i = 0; i < taken; i++) {
        sorted[i] = fabsf(values[i * count / taken]);
    }
    return ub_median(taken, sorted);
}

double ub_peak_offset(double before, double middle, double after) {
    const double curvature = 2 * middle - before - after;
    return curvature > 0 ? fmin(fmax(0.5 * (after - before) / curvature, -0.5), 0.5) : 0;
}
