/* The order of a source's filter, and whether its states share it. */
#ifndef UB_ORDER_H
#define UB_ORDER_H

#include "independent/estimator.h"

typedef struct {
    size_t least, most;    /* the orders to try */
    size_t most_per_state; /* the highest order of filters that differ by state */
    double penalty;        /* nats per parameter */
} ub_order_range;

/* One pass over the row at the highest order gives the regression of every lower one, with the
 * states' posteriors held. `chosen` is the best of them, allocated in the arena. */
unbraid_status ub_choose_filters(const ub_signal *row, size_t warmup, const ub_source *source,
                                 ub_order_range range, ub_arena *arena, ub_source *chosen,
                                 unbraid_error *error);

#endif
