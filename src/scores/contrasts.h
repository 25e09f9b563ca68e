/* Kernels for the separations that need no model of the sources. */
#ifndef UB_CONTRASTS_H
#define UB_CONTRASTS_H

#include <stddef.h>

#include "base/isa.h"

/* A time-frequency tile is this many neighbouring frequencies of one frame: twice as many steps. */
enum { UB_TILE_BAND = 8 };

/* The score linear y + bent y / sqrt(1 + y^2). The second term is a cheap stand-in for tanh. */
typedef struct {
    float linear, bent;
} ub_soft_sign;

typedef struct {
    /* `slopes` may be NULL. Returns their sum. */
    double (*soft_sign)(ub_soft_sign form, const float *source, size_t width, float *scores,
                        float *slopes);

    /* Scores coefficients as Gaussian, with one variance per tile and lane: its power plus `least`.
     * `slopes` may be NULL; their sum is added to `slope_sum`. Returns the log-likelihood up to a
     * constant. */
    double (*tiles)(const float *source, size_t steps, float least, float *scores, float *slopes,
                    double *slope_sum);
} ub_contrast_kernels;

UB_DECLARE_KERNELS(ub_contrast_kernels)

#endif
