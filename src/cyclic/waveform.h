/* A source's waveform in every lead, by regression of its beats on their factors. */
#ifndef UB_WAVEFORM_H
#define UB_WAVEFORM_H

#include "base/pool.h"
#include "cyclic/variation.h"

/* The samples of a beat that lie before its peak, and all of them. */
typedef struct {
    size_t before, length;
    size_t fading; /* at each end */
} ub_beat_extent;

ub_beat_extent ub_extent_of(double period, double rate);

typedef struct {
    const ub_beat_track *track;
    const ub_factors *factors;
    const ub_leads *seen;     /* at any rate */
    const ub_leads *residual; /* in: the leads with this source in them; out: without */
    const ub_leads *waveform; /* overwritten */
    bool has_baseline;        /* the leads keep the slowest harmonics, so a beat has a flat level */
    float *mean;              /* leads x length, for the usual beat; or NULL */
} ub_waveform_task;

unbraid_status ub_fit_waveform(ub_pool *pool, const ub_waveform_task *task);

#endif
