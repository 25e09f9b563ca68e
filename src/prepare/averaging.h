/* Recordings whose sources are far slower than their rate. From one sample to the next they show
 * mostly sensor noise, and the sources' shapes are longer than any filter. Means of consecutive
 * samples mend both. */
#ifndef UB_AVERAGING_H
#define UB_AVERAGING_H

#include "prepare/signal.h"

/* How many samples to average: a power of two, or 1 if the recording is not of that kind. `sources`
 * is a part of its `samples` samples, roughly separated. */
size_t ub_averaging_span(const ub_signal *sources, size_t samples);

/* The means of each `span` held samples of a segment, up to `most` of them, on a timeline of their
 * own. Free them even on failure. */
unbraid_status ub_signal_average(ub_job *job, const ub_signal *signal, size_t span, size_t most,
                                 ub_signal *means);

/* Flags the outputs of an unmixing (rows x rows) that swing only a few times in all. */
unbraid_status ub_find_trends(ub_job *job, const ub_signal *signal, const double *unmixing,
                              bool *trends);

#endif
