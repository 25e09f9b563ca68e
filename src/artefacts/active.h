/* Cleaning with artefacts that were found before, so that it can go a block at a time. */
#ifndef UB_ACTIVE_H
#define UB_ACTIVE_H

#include "unbraid.h"

/* Takes the `waveforms` (count x flagged sources) of unbraid_find_artefacts out of `rows` (count x
 * channels). */
void ub_subtract_artefacts(const unbraid_model *model, const bool *remove, size_t count,
                           const double *waveforms, double *rows);

#endif
