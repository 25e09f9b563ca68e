/* All the sources that repeat in one excerpt. Each is sought in what the others leave, and then
 * refitted against them in turn. */
#ifndef UB_HEARTS_H
#define UB_HEARTS_H

#include "cyclic/excerpt.h"
#include "cyclic/waveform.h"

typedef struct {
    ub_beat_track track;
    ub_factors factors;
    ub_leads waveform; /* in the excerpt's band; after ub_hearts_widen, as its `wide` */
    float *mean;       /* after ub_hearts_widen: leads x the extent's length */
    double power;      /* in the band */
} ub_heart;

typedef struct {
    size_t count;
    ub_heart heart[UNBRAID_MAX_CYCLES + 1]; /* the strongest first; and room for a search */
} ub_hearts;

/* A source of a model: where to look first. */
typedef struct {
    ub_leads beat; /* in the excerpt's band, with the peak in the middle */
    double period;
} ub_known_heart;

typedef struct {
    ub_pool *pool;
    size_t most;
    const ub_known_heart *known; /* `most` of them, or NULL */
} ub_heart_request;

/* Leaves the residual in the excerpt's band. Fails with UNBRAID_NO_MEMORY or UNBRAID_NUMERICAL. */
unbraid_status ub_find_hearts(ub_arena *arena, const ub_excerpt *excerpt, ub_heart_request request,
                              ub_hearts *hearts);

/* Fits the waveforms to the excerpt's wide rows, and leaves the residual there. */
unbraid_status ub_hearts_widen(ub_arena *arena, ub_pool *pool, const ub_excerpt *excerpt,
                               ub_hearts *hearts);

#endif
