/* Beats of another shape, which the usual template misses or misfits. */
#ifndef UB_ECTOPIC_H
#define UB_ECTOPIC_H

#include "cyclic/track.h"

/* Looks at the largest deflection in each place where a usual beat is wanting. Those that resemble
 * each other become beats of a new shape. Does nothing unless single beats stand clear of the
 * noise. */
unbraid_status ub_add_ectopic_beats(const ub_leads *signal, const ub_beat_track *const *stronger,
                                    size_t stronger_count, ub_beat_track *track);

#endif
