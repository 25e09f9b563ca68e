/* What the commands do for the cyclic model. */
#ifndef CLI_BEATS_H
#define CLI_BEATS_H

#include "columns.h"

/* Any may be NULL. */
typedef struct {
    const char *beats, *confidence;
    const char *record; /* source k's WFDB annotations go to RECORD.qrsK */
} beat_paths;

static inline bool wants_beats(beat_paths paths) {
    return paths.beats != NULL || paths.confidence != NULL || paths.record != NULL;
}

/* Fails if the files cannot be written, or a model of this kind has no beats: call it before long
 * work. */
unbraid_status check_beats(session *self, unbraid_kind kind, beat_paths paths);

/* Call `decode` first. Says in the result what was found. */
unbraid_status write_beats(const application *work, beat_paths paths);

/* Adds a note if a model of another kind has a source that beats like a heart. */
void suggest_cyclic(session *self, const ub_recording *recording, const unbraid_model *model);

#endif
