/* Beats in a few figures, for the report and the command line's summary. */
#ifndef UB_BEATING_H
#define UB_BEATING_H

#include "base/memory.h"
#include "unbraid.h"

typedef struct {
    size_t beats, ectopic;
    double beats_per_minute; /* over the intervals that are known; NaN if none is */
    double confidence;       /* the mean over the recording */
} ub_beat_summary;

ub_beat_summary ub_summarise_beats(const unbraid_beats *found, size_t source);

/* The first of a linear model's strongest sources that beats in the middle of the recording. Sets
 * its beats a minute; or NaN if there is none, or if the cyclic model would refuse the rate. */
size_t ub_find_beating_source(ub_arena *arena, const unbraid_model *model, const unbraid_data *data,
                              double *beats_per_minute);

#endif
