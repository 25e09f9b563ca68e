/* The number of shared states, by BIC: all are split in two, and then the most alike are merged for
 * as long as that pays. The unmixing and the filters are held meanwhile. */
#ifndef UB_COUPLED_STATES_H
#define UB_COUPLED_STATES_H

#include "coupled/em.h"

/* Unless more are asked for. */
enum { UB_MOST_SHARED_STATES = 8 };

typedef struct {
    size_t asked;    /* the number of states, or 0 to choose */
    uint64_t stream; /* picks the directions of the splits */
    double progress;
} ub_state_search;

/* Uses as many states as the coupling has room for. */
unbraid_status ub_choose_states(ub_job *job, const ub_signal *signal, ub_state_search search,
                                ub_coupling *coupling);

/* One round of splits, and a few iterations. */
unbraid_status ub_double_states(ub_job *job, const ub_signal *signal, ub_state_search search,
                                size_t iterations, ub_coupling *coupling);

#endif
