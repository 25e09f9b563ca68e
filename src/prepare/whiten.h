/* The channels' rank, and the matrix that whitens them. */
#ifndef UB_WHITEN_H
#define UB_WHITEN_H

#include "prepare/moments.h"

/* Fills each channel's unit, 0 for a flat one. If they seem to be in the same unit, all get one
 * value and this returns true: sensor noise is then likely to be equal too. Else each gets its own
 * deviation. */
bool ub_channel_units(const ub_moments *moments, double *unit);

typedef struct {
    size_t kept;
    size_t whole; /* the directions that hold more than rounding, or SIZE_MAX if they were not
                     counted */
} ub_rank;

/* Whether the `most` strongest directions are found without the others, which needs only products
 * with the correlation. */
bool ub_finds_leading_axes(size_t channels, size_t most);

/* Finds the directions that hold more than rounding, and keeps the `most` strongest of them.
 * `sphere` (rank x channels) whitens them, and `unsphere` (channels x rank) brings them back; both
 * need room for channels x channels. */
unbraid_status ub_whiten(ub_job *job, const ub_moments *moments, size_t most, ub_rank *rank,
                         double *sphere, double *unsphere);

#endif
