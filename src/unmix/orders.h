/* The order of each source's filter, and whether its states share it, by BIC. A source is
 * autoregressive by itself too, whatever its innovation shares with others, so one weighted
 * regression per source serves every group. */
#ifndef UB_ORDERS_H
#define UB_ORDERS_H

#include "prepare/signal.h"
#include "scores/group.h"

typedef struct {
    size_t least, most;
    size_t most_per_state; /* the highest order of filters that differ by state; 0 for none */
} ub_order_range;

typedef struct {
    ub_pool *pool;
    const ub_signal *rows; /* the group's sources */
    size_t warmup;         /* at least range.most */
    ub_order_range range;
} ub_order_search;

/* The highest order that the timeline's segments leave room for. */
size_t ub_order_limit(const ub_timeline *timeline);

/* One pass at the highest order gives the regression of every lower one, with the states'
 * posteriors held. Gives the group the best of them, in the arena. `state_gain`, if not NULL,
 * receives by how many nats filters per state would beat those. */
unbraid_status ub_choose_orders(const ub_order_search *search, ub_arena *arena, ub_group *group,
                                double *state_gain, unbraid_error *error);

#endif
