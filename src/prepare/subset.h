/* About so many samples of a signal, in stretches from all over it. A signal that is not much
 * longer is borrowed whole, and a subset too large to copy is a view of the start of each lane. A
 * subset's timeline lists no segments. Free it even on failure. */
#ifndef UB_SUBSET_H
#define UB_SUBSET_H

#include "prepare/signal.h"

unbraid_status ub_subset_evenly(ub_job *job, const ub_signal *signal, size_t samples,
                                ub_signal *subset);

/* Half of the stretches go by their leverage, which in a white signal is their power. A source that
 * is active only briefly has all its variance there, so it is not missed. */
unbraid_status ub_subset_by_leverage(ub_job *job, const ub_signal *signal, size_t samples,
                                     ub_signal *subset);

#endif
