/* Joining a chain's stretches, so that cutting time into lanes and blocks changes nothing. */
#ifndef UB_LINKS_H
#define UB_LINKS_H

#include "chain/markov.h"

/* The messages at every cut: blocks x states x UB_LANES each. For a chain that has no memory, {0}
 * serves the edges and their exchange. */
typedef struct {
    const ub_timeline *timeline;
    size_t states;
    float *entering, *beyond;
    float *leaving, *onward;
} ub_links;

/* Messages that say nothing yet. Check the arena. */
ub_links ub_links_create(ub_arena *arena, const ub_timeline *timeline, const ub_markov *chain);

ub_edges ub_links_edges(const ub_links *links, size_t block);

/* At the two ends of the timeline, with a value per state: takes `entering` and `beyond`, and gives
 * `leaving` and `onward`. */
void ub_links_set_ends(const ub_links *links, ub_edges ends);
void ub_links_get_ends(const ub_links *links, ub_edges ends);

/* After all blocks were smoothed, hands each one's results to its neighbours for the next pass.
 * Returns what to add to that pass's log-likelihood for having used older messages. This is exact
 * for a chain that forgets within a stretch; for a slower one, messages travel a stretch a pass. */
double ub_links_exchange(ub_links *links);

/* Room for the transfers of all blocks, and that of one of them. Check the arena. */
ub_transfer ub_transfers_create(ub_arena *arena, const ub_timeline *timeline, size_t states);
ub_transfer ub_transfer_of(ub_transfer all, size_t states, size_t block);

/* Sets the exact messages, for a chain of any memory, from the transfers of all blocks. Returns
 * the log-likelihood of the emission ratios, in nats. */
double ub_links_solve(ub_links *links, ub_transfer transfers);

/* The same for `entering` alone, and for what leaves the last stretch. */
double ub_links_solve_forward(ub_links *links, ub_transfer transfers);

#endif
