/* Joining the excerpts' tracks into the caller's list of beats. */
#ifndef UB_BEATS_H
#define UB_BEATS_H

#include "cyclic/excerpt.h"
#include "cyclic/track.h"

/* What one excerpt found. */
typedef struct {
    ub_arena arena;
    ub_beat_track tracks[UNBRAID_MAX_CYCLES]; /* by source; empty where it was not found */
} ub_span_tracks;

unbraid_status ub_join_beats(const unbraid_data *data, size_t sources, size_t count,
                             const ub_span *spans, const ub_span_tracks *found,
                             unbraid_beats **beats, unbraid_error *error);

#endif
