/* A table that was sorted by a column has no time: its order only tells that column's values. */
#ifndef UB_SHUFFLE_H
#define UB_SHUFFLE_H

#include "base/memory.h"
#include "prepare/survey.h"

/* The channel that the rows are sorted by, or their number if there is none. Channels that rise
 * together, as counters do, are not sorted. */
size_t ub_sorting_channel(const unbraid_data *data, const ub_channel_survey *channels);

typedef struct {
    unbraid_data data;
    const unbraid_data *original;
    size_t *order; /* samples: the original's row at each */
} ub_shuffled;

/* Returns the rows in a fixed, random order, as one segment. The view must stay where it is. Check
 * the arena. */
const unbraid_data *ub_shuffle(ub_shuffled *view, ub_arena *arena, const unbraid_data *data);

/* Puts a mark for each sample back in the original's order. `scratch` holds as many. */
void ub_unshuffle(const ub_shuffled *view, uint8_t *marks, uint8_t *scratch);

#endif
