/* A heart's P and T waves are too weak for a chain to notice, but they keep their place beside the
 * spike. So a heart is first taken out as its average beat. */
#ifndef UB_HEARTBEAT_H
#define UB_HEARTBEAT_H

#include "artefacts/trace.h"

/* Hz: where a QRS complex stands out, above the T wave and below muscles and the mains. */
#define UB_SPIKE_LOW 5.0
#define UB_SPIKE_HIGH 35.0

/* Moves the average beat from the trace's values into `artefact`, at each beat, and sets spikes[t]
 * during the QRS complexes. Both have `samples` zeros. False if there are too few beats, which
 * changes nothing. Check the arena. */
bool ub_take_beats(ub_arena *arena, ub_trace *trace, double *artefact, uint8_t *spikes);

#endif
