/* Kernels for the separations that need no model of the sources. */
#ifndef UB_CONTRASTS_H
#define UB_CONTRASTS_H

#include <stddef.h>

#include "base/isa.h"

/* A time-frequency tile is this many neighbouring frequencies of one frame: twice as many steps. */
enum { UB_TILE_BAND = 8 };

/* With the bell b = 1 / sqrt(1 + y^2), the score linear y + bent y b + skewed (b - centre). The
 * second term is a cheap stand-in for tanh, and tells of tails. The third tells of skewness. */
typedef struct {
    float linear, bent, skewed, centre;
} ub_soft_sign;

/* What a row gives the two terms, whatever their weights: sums of y, b, y b, y^2 b, b^3 and y b^3.
 */
typedef struct {
    double value, bell, sign, moment, slope, fall;
} ub_soft_sums;

typedef struct {
    /* `slopes` may be NULL. */
    ub_soft_sums (*soft_sign)(ub_soft_sign form, const float *source, size_t width, float *scores,
                              float *slopes);

    /* Scores coefficients as Gaussian, with one variance per tile and lane: its power plus `least`.
     * `slopes` may be NULL; their sum is added to `slope_sum`. Returns the log-likelihood up to a
     * constant. */
    double (*tiles)(const float *source, size_t steps, float least, float *scores, float *slopes,
                    double *slope_sum);
} ub_contrast_kernels;

UB_DECLARE_KERNELS(ub_contrast_kernels)

#endif
