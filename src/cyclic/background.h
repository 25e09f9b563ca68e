/* Whitened rows, with the local precision of their noise. */
#ifndef UB_BACKGROUND_H
#define UB_BACKGROUND_H

#include "cyclic/whiten.h"

typedef struct {
    const ub_leads *signal;
    const ub_beat_track *const *others; /* the sources that were taken out */
    size_t other_count;
    ub_whitening whitening;
    size_t block; /* samples that share a covariance */
    ub_leads
        precision;  /* a sample for each block; row i UB_GROUP_LEADS + k is entry (i, first + k) */
    ub_leads level; /* one row, a sample for each block: the trace of the covariance */
    ub_leads
        weights; /* one row: below 1 where another source's beat leaves errors; 0 past the ends */
    ub_leads scores; /* weight x precision x innovations */
} ub_background;

unbraid_status ub_background_fit(ub_arena *arena, const ub_leads *signal, const ub_leads *seen,
                                 const ub_beat_track *const *others, size_t count,
                                 ub_background *background);

static inline float ub_level_at(const ub_background *background, double time) {
    return ub_lead(&background->level,
                   0)[ub_sample_near(&background->scores, time) / background->block];
}

#endif
