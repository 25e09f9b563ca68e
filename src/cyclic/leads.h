/* About a minute of some channels in single precision, and small tools for such rows. */
#ifndef UB_LEADS_H
#define UB_LEADS_H

#include <math.h>

#include "base/memory.h"
#include "base/status.h"
#include "cyclic/kernels.h"

/* Each row has over a second of zeros on either side, so a beat at an end needs no special case. */
typedef struct {
    size_t rows, samples;
    double rate; /* Hz */
    size_t margin, stride;
    float *values;
    const ub_cyclic_kernels *kernels;
} ub_leads;

/* Zeroed. Check the arena. */
ub_leads ub_leads_create(ub_arena *arena, size_t rows, size_t samples, double rate);

static inline ub_leads ub_leads_like(ub_arena *arena, const ub_leads *leads, size_t rows) {
    return ub_leads_create(arena, rows, leads->samples, leads->rate);
}

static inline float *ub_lead(const ub_leads *leads, size_t row) {
    return leads->values + row * leads->stride + leads->margin;
}

/* The whole number of samples nearest to so many seconds, and at least one. */
static inline size_t ub_samples_in(const ub_leads *leads, double seconds) {
    return (size_t)fmax(round(seconds * leads->rate), 1);
}

/* The sample nearest to a time, held within the rows. */
static inline size_t ub_sample_near(const ub_leads *leads, double time) {
    return (size_t)fmin(fmax(round(time * leads->rate), 0), (double)(leads->samples - 1));
}

void ub_leads_clear(const ub_leads *leads);

/* sum += scale term, for rows of the same shape. */
void ub_leads_add(const ub_leads *sum, float scale, const ub_leads *term);

/* A row's values at `position`, `position` + 1... by Lanczos interpolation; and its transpose,
 * which adds the values to the row. */
void ub_lead_gather(const ub_leads *leads, size_t row, double position, size_t count,
                    float *values);
void ub_lead_scatter(const ub_leads *leads, size_t row, double position, size_t count,
                     const float *values);

/* Sets out[t] to the mean of in[t - reach] to in[t + reach] under a triangular window. `in` must be
 * readable that far. `reach` is at most UB_MOST_REACH. */
enum { UB_MOST_REACH = 64 };
void ub_smooth_row(const ub_cyclic_kernels *kernels, size_t count, const float *in, size_t reach,
                   float *out);

/* The median magnitude, from up to 512 values spread evenly. */
double ub_median_magnitude(size_t count, const float *values);

/* Where a parabola through three values has its peak, from the middle one; within half a step. */
double ub_peak_offset(double before, double middle, double after);

#endif
