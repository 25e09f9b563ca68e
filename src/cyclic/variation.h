/* How a source's beats differ from each other: by breathing, by their timing, by the rate. */
#ifndef UB_VARIATION_H
#define UB_VARIATION_H

#include "cyclic/whiten.h"

enum {
    UB_MOST_MODES = 6,
    UB_TIMING_FACTORS = 3,
    UB_MOST_FACTORS = UB_SHAPES + UB_MOST_MODES + UB_TIMING_FACTORS
};

/* Beat j's waveform is the sum over k of values[k][j] times a shape k, in every lead. Factor 0 is 1
 * for the usual beats, so that shape 0 is their mean. */
typedef struct {
    size_t count;
    double *values; /* count x beats, with room for UB_MOST_FACTORS */
} ub_factors;

/* One factor for each shape that occurs. */
void ub_shape_factors(const ub_beat_track *track, ub_factors *factors);

/* Adds the principal components of the whitened `residual` around the beats that stand above its
 * noise; then the intervals on either side and the time, on which the slower waves depend. */
unbraid_status ub_add_variation(const ub_leads *residual, const ub_leads *seen,
                                const ub_beat_track *track, ub_factors *factors);

#endif
