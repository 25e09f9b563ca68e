/* A part of one segment, read and conditioned. Times count in seconds from its first sample. */
#ifndef UB_EXCERPT_H
#define UB_EXCERPT_H

#include "base/data.h"
#include "base/pool.h"
#include "cyclic/leads.h"

/* A minute holds enough beats for a mean, and a heart's waveform changes little within it. */
#define UB_EXCERPT_SECONDS 60.0

/* Fewer beats than fit in this show no rhythm. */
#define UB_SHORTEST_SECONDS 5.0

/* An excerpt answers for its core, and reads some seconds more on either side. */
typedef struct {
    size_t first, samples;
    size_t core_first, core_end; /* in the recording, as `first` is */
} ub_span;

/* Cuts the segments into cores of about a minute. Check the arena. */
ub_span *ub_plan_spans(ub_arena *arena, const unbraid_data *data, size_t *count);

typedef struct {
    ub_leads wide;  /* every sample, without the mains */
    ub_leads band;  /* the band in which beats are found, at a lower rate */
    ub_leads seen;  /* as `band`: 1, or 0 where a value is missing */
    double *scales; /* channels: the input's units in one unit of these rows */
} ub_excerpt;

/* Gaps are bridged. A lead that stays constant counts as missing, and with `usable_only` so do the
 * samples that are marked unusable. */
unbraid_status ub_excerpt_read(ub_arena *arena, const unbraid_data *data, ub_span span,
                               bool usable_only, ub_excerpt *excerpt);

/* A high-pass, in place. */
unbraid_status ub_remove_drift(ub_pool *pool, const ub_leads *leads, double hertz);

/* Brings rows of any rate into the band and to the rate of `band`. Spoils the margins of `from`. */
unbraid_status ub_to_band(const ub_leads *from, const ub_leads *band);

#endif
