/* A source that was taken out leaves errors at fixed delays from its beats. */
#ifndef UB_PHASE_H
#define UB_PHASE_H

#include "cyclic/track.h"

enum { UB_PHASE_ROWS = 3 };

/* Divides `weights` (samples) by the power of `count` rows at each delay from the other's beats,
 * where that is above their usual power. `work` has UB_PHASE_ROWS rows. */
void ub_discount_by_phase(const ub_leads *leads, size_t first, size_t count,
                          const ub_beat_track *other, const ub_leads *work, float *weights);

#endif
