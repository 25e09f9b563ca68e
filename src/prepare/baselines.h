/* The level that each segment of a recording rests at. Files of one recording often differ in it.
 */
#ifndef UB_BASELINES_H
#define UB_BASELINES_H

#include "base/job.h"
#include "base/memory.h"

static inline size_t ub_count_segments(const unbraid_data *data) {
    return data->segment_lengths != NULL ? data->segments : 1;
}

/* Fills `baselines` (segments x channels) with the simplest that the samples allow: `expected`
 * (channels, or NULL), else the recording's mean, else each segment's own. `own` says whether it is
 * the last. `skipped` (samples) may be NULL. */
unbraid_status ub_measure_baselines(ub_job *job, const unbraid_data *data, const uint8_t *skipped,
                                    const double *expected, double *baselines, bool *own);

/* A recording whose segments have been moved to one level. */
typedef struct {
    unbraid_data data;
    const unbraid_data *original;
    const double *baselines, *level;
    size_t *ends; /* of the segments */
} ub_levelled;

/* Returns the recording with each segment moved from its baseline to `level` (channels), or `data`
 * itself if `baselines` is NULL. The view must stay where it is. Check the arena. */
const unbraid_data *ub_level(ub_levelled *view, ub_arena *arena, const unbraid_data *data,
                             const double *baselines, const double *level);

/* Moves `rows` (count x channels), which hold the original's samples from `first` on. */
void ub_level_rows(const ub_levelled *view, size_t first, size_t count, double *rows);

#endif
