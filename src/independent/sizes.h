/* Each source's number of states, its order, and whether its chain has memory, by BIC. */
#ifndef UB_SIZES_H
#define UB_SIZES_H

#include "independent/source.h"
#include "prepare/signal.h"

typedef enum {
    UB_SIZES_ROUGH,    /* a small model that fits well enough to finish separating */
    UB_SIZES_FULL,     /* the best one; the source's present model competes too */
    UB_SIZES_TIMELESS, /* a memoryless mixture */
    UB_SIZES_ADD_CHAIN /* the present mixture, with transitions if they help */
} ub_size_search;

/* Replaces the model of each row that is not marked in `kept` (which may be NULL), allocating in
 * the arena. Follows the settings' states and order. `gains` (rows, or NULL) receives by how many
 * nats per sample each new model's BIC beats the old. */
unbraid_status ub_choose_sizes(ub_job *job, const ub_signal *rows, ub_size_search search,
                               const bool *kept, ub_arena *arena, ub_source *sources,
                               double *gains);

/* Whether the init is from a fit that was interrupted before it had chosen its sizes. */
bool ub_init_is_provisional(const unbraid_settings *settings);

/* The init's sources, or NULL. A coupled model's lack their variances, and those of a fit that was
 * interrupted before it had chosen their sizes are chosen again. */
const unbraid_source *ub_given_sources(const unbraid_settings *settings);

/* The highest order that the timeline's segments leave room for. */
size_t ub_order_limit(const ub_timeline *timeline);

#endif
