/* Copies of a signal without something that is none of its sources, but reaches them all. Every row
 * is treated alike, so the mixing stays as it is. */
#ifndef UB_NUISANCE_H
#define UB_NUISANCE_H

#include "prepare/signal.h"

typedef enum {
    /* What a filter makes of the ends of a recording. It looks like a brief source. */
    UB_LOUD_ENDS,
    /* Spikes and bursts that are too small for glitches, and belong to no source. */
    UB_OUTLIERS,
    /* Pauses, or a gain that varies. These make any source look peaked, and its sum with another
     * more so. */
    UB_COMMON_ENVELOPE,
    /* Mains hum, seasons, or a stimulus that repeats: more sources than there are rows. */
    UB_CYCLES,
    UB_HUM,           /* the strongest of those alone, as others may be sources */
    UB_SLOW_NUISANCE, /* the same from drift, electrodes that pop, or a filter that settles */
    UB_NUISANCES
} ub_nuisance;

static inline bool ub_is_periodic(ub_nuisance nuisance) {
    return nuisance == UB_CYCLES || nuisance == UB_HUM;
}

/* `copy` is white, and as long as ub_signal_mix allows. `sphere` (rows x rows) receives the matrix
 * that made it white. A copy that lacks a whole direction has no samples. Free the copy even on
 * failure. */
unbraid_status ub_remove_nuisance(ub_job *job, const ub_signal *signal, ub_nuisance nuisance,
                                  ub_signal *copy, double *sphere);

#endif
