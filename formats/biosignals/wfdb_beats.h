/* Beats as a WFDB annotation file. */
#ifndef UB_WFDB_BEATS_H
#define UB_WFDB_BEATS_H

#include "recording/recording.h"

/* The file for one source's beats, in the arena; `start` is NULL when memory runs out. A usual beat
 * is N, and one of another shape Q, for unclassified. */
ub_bytes ub_wfdb_annotations(ub_arena *arena, const unbraid_beats *beats, size_t source,
                             double rate);

#endif
