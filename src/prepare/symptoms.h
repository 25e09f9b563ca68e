/* Quick signs of a nuisance in a white signal. */
#ifndef UB_SYMPTOMS_H
#define UB_SYMPTOMS_H

#include "prepare/signal.h"

/* What makes an end loud is taken to be gone after this part of its segment. */
enum { UB_END_PARTS = 16 };

/* The place of a segment's sample that lies `offset` from its start, or from its end. */
static inline size_t ub_place_in(const ub_timeline *timeline, const ub_segment *segment,
                                 bool from_end, size_t offset) {
    return ub_timeline_place(timeline,
                             segment->packed + (from_end ? segment->length - 1 - offset : offset));
}

/* Whether the first row correlates over time. Any coloured source reaches it. */
bool ub_seems_coloured(const ub_signal *signal);

/* A signal that is too long to be copied whole has none that matter. */
bool ub_has_loud_ends(const ub_signal *signal);

/* A mean square over so many rows that Laplace sources pass in a few samples of a thousand. */
double ub_outlying_power(size_t rows);

/* Whether the samples past that hold a good part of the power. */
bool ub_has_outliers(const ub_signal *signal);

/* Whether a line stands out from the rows' mean spectrum all through the recording. */
unbraid_status ub_find_line(ub_job *job, const ub_signal *signal, bool *found);

#endif
