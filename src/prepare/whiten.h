/* Moments of the channels, their rank, and the matrix that whitens them. */
#ifndef UB_WHITEN_H
#define UB_WHITEN_H

#include "base/memory.h"
#include "prepare/survey.h"

/* Each array is over the channels. A flat or absent channel has deviation 0. */
typedef struct {
    size_t channels;
    size_t samples;
    double *mean;
    double *deviation;
    double *correlation; /* channels x channels */
    double *rounding;    /* the variance that storage added, over the channel's variance */
} ub_moments;

/* Check the arena. */
ub_moments ub_moments_create(ub_arena *arena, size_t channels);

/* Over the samples that are not skipped. */
unbraid_status ub_measure_moments(ub_job *job, const unbraid_data *data, const uint8_t *skipped,
                                  const ub_channel_survey *channels, ub_moments *moments);

/* Fills each channel's unit, 0 for a flat one. If they seem to be in the same unit, all get one
 * value and this returns true: sensor noise is then likely to be equal too. Else each gets its own
 * deviation. */
bool ub_channel_units(const ub_moments *moments, double *unit);

typedef struct {
    size_t kept;
    size_t whole; /* the directions that hold more than rounding, or SIZE_MAX if they were not
                     counted */
} ub_rank;

/* Finds the directions that hold more than rounding, and keeps the `most` strongest of them.
 * `sphere` (rank x channels) whitens them, and `unsphere` (channels x rank) brings them back; both
 * need room for channels x channels. */
unbraid_status ub_whiten(const ub_moments *moments, size_t most, ub_rank *rank, double *sphere,
                         double *unsphere, unbraid_error *error);

#endif
