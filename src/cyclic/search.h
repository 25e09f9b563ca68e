/* Expectation-maximisation for one source: the chain gives beats, and the beats a template. */
#ifndef UB_SEARCH_BEATS_H
#define UB_SEARCH_BEATS_H

#include "base/pool.h"
#include "cyclic/match.h"
#include "cyclic/starts.h"

typedef struct {
    ub_pool *pool;
    ub_follower *followers; /* one for each worker */
    const ub_background *background;
    ub_beat_track *runner_up; /* a source that the last search passed over, for the next to try */
} ub_beat_search;

/* Runs the starts against each other. Replaces `best` by the winner if that is a rhythm of its own,
 * and scores higher; a `best` with no beats counts as none. */
unbraid_status ub_search_beats(const ub_beat_search *search, const ub_starts *starts,
                               ub_beat_track *best);

/* One more step for a track that has been found, in which a clear one may change its rate and shape
 * more freely. */
unbraid_status ub_refine_beats(const ub_beat_search *search, ub_beat_track *track);

#endif
