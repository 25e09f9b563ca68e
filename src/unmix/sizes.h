/* The one search for a group's states, its orders, and whether its chain has memory, by BIC. */
#ifndef UB_SIZES_H
#define UB_SIZES_H

#include "unmix/orders.h"

typedef enum {
    UB_SEARCH_ROUGH,   /* a small model that fits well enough to finish separating */
    UB_SEARCH_FULL,    /* the best one; the group's present model competes too */
    UB_SEARCH_MIXTURE, /* a memoryless mixture */
    UB_SEARCH_MEMORY   /* the present mixture, with transitions if they help */
} ub_search_depth;

/* What the user has said of a group. */
typedef struct {
    size_t states;  /* their number, or 0 to choose */
    ub_parts given; /* the parts of its present model that are not searched for */
} ub_wish;

typedef struct {
    ub_search_depth depth;
    const ub_signal *rows; /* the sources, group after group */
    ub_order_range orders;
    const ub_wish *wishes;  /* groups */
    const double *rounding; /* rows: the variance that storage has added to each */
} ub_size_search;

/* Replaces each group's model, allocating in the arena. `gain` receives the most that a new model's
 * BIC beats the old one's by, in nats per sample and source. */
unbraid_status ub_choose_sizes(ub_job *job, const ub_size_search *search, ub_arena *arena,
                               ub_group *group, size_t groups, double *gain);

#endif
