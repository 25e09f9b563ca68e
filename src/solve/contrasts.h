/* Kernels for the separations that need no model of the sources. */
#ifndef UB_CONTRASTS_H
#define UB_CONTRASTS_H

#include <stddef.h>

#include "base/isa.h"

/* A time-frequency tile is this many neighbouring frequencies of one frame: twice as many steps. */
enum { UB_TILE_BAND = 8 };

typedef struct {
    /* scores = y / sqrt(1 + y^2), a cheap stand-in for tanh. Returns the sum of its slopes. */
    double (*soft_sign)(const float *source, size_t width, float *scores);

    /* The Fourier transform of each lane of a frame. `values` holds the `window` steps, with as
     * much room after them, and is destroyed. `turns` holds exp(-2 pi i k / window) for k below
     * window / 2. `coefficients` (window steps) receives those frequencies, real and imaginary
     * parts in turn. */
    void (*spectrum)(size_t window, const float *turns, float *values, float *coefficients);

    /* Scores coefficients as Gaussian, with one variance per tile and lane: its power plus `least`.
     * Adds the slopes to `slope_sum`, and returns the log-likelihood up to a constant. */
    double (*tiles)(const float *source, size_t steps, float least, float *scores, float *slopes,
                    double *slope_sum);
} ub_contrast_kernels;

UB_DECLARE_KERNELS(ub_contrast_kernels)

#endif
