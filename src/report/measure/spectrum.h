/* Welch's power spectrum with Hann frames. */
#ifndef UB_SPECTRUM_H
#define UB_SPECTRUM_H

#include "base/fourier.h"
#include "report/measure/stretch.h"

typedef struct {
    size_t length;  /* of a frame: a power of two */
    size_t frames;  /* may be 0 */
    size_t *firsts; /* frames: each one's first sample, rising */
    float *window;
} ub_welch;

/* Frames of up to `longest` samples that avoid hidden samples and stay in their segment. They
 * overlap by half, or are spread evenly over a long recording. Check the arena. */
ub_welch ub_welch_plan(ub_arena *arena, const uint8_t *marks, size_t samples, size_t longest);

static inline size_t ub_welch_bins(const ub_welch *plan) {
    return plan->length / 2 + 1;
}

typedef struct {
    ub_fourier *fourier;
    float *frame, *spectrum;
} ub_welch_scratch;

/* For one worker. Check the arena. */
ub_welch_scratch ub_welch_scratch_create(ub_arena *arena, const ub_welch *plan);

/* Adds the frames that end in this stretch to `density` (bins), which starts at 0 and ends as the
 * one-sided power per cycle per sample. */
void ub_welch_add(const ub_welch *plan, const ub_stretch *stretch, ub_welch_scratch scratch,
                  double *density);

/* Where the density is highest above frequency 0, in cycles per sample; NaN if it is all 0. */
double ub_welch_peak(const ub_welch *plan, const double *density);

#endif
