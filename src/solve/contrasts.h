/* Kernels for the two cheap separations that start a fit. */
#ifndef UB_CONTRASTS_H
#define UB_CONTRASTS_H

#include <stddef.h>

#include "base/isa.h"

/* A time-frequency tile is this many neighbouring frequencies in two successive frames. */
enum { UB_TILE_BAND = 8 };

typedef struct {
    /* scores = y / sqrt(1 + y^2), a cheap stand-in for tanh. Returns the sum of its slopes. */
    double (*soft_sign)(const float *source, size_t width, float *scores);

    /* Scores two frames of `frequencies` steps each as Gaussian, with one variance per tile and
     * lane: its power plus `least`. `slopes` may be NULL. Returns the log-likelihood, up to a
     * constant. */
    double (*tiles)(const float *source, size_t frequencies, float least, float *scores,
                    float *slopes);
} ub_contrast_kernels;

UB_DECLARE_KERNELS(ub_contrast_kernels)

#endif
