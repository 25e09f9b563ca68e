/* The channels' means and covariances, in double precision. */
#ifndef UB_MOMENTS_H
#define UB_MOMENTS_H

#include "base/memory.h"
#include "prepare/survey.h"

/* A direction counts as signal if its variance is this many times what rounding explains. */
#define UB_ROUNDING_MARGIN 3

/* Each array is over the channels. A flat or absent channel has deviation 0. */
typedef struct {
    size_t channels;
    size_t samples;
    double *mean;
    double *deviation;
    double *correlation; /* channels x channels, or NULL if there is a factor */
    double *factor;      /* samples x channels: F' F is the correlation. Or NULL */
    double *rounding;    /* the variance that storage added, over the channel's variance */
} ub_moments;

/* With room for a factor of this many samples, which is the cheaper if there are more channels; or
 * with 0, for the correlation. Check the arena. */
ub_moments ub_moments_create(ub_arena *arena, size_t channels, size_t factor_samples);

/* Over the samples that are not skipped. */
unbraid_status ub_measure_moments(ub_job *job, const unbraid_data *data, const uint8_t *skipped,
                                  const ub_channel_survey *channels, ub_moments *moments);

/* result = rows (count x channels) times the correlation. `scratch` is as large. */
void ub_times_correlation(ub_pool *pool, const ub_moments *moments, size_t count,
                          const double *rows, double *scratch, double *result);

#endif
