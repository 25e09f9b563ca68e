/* The samples that the factorial model sees: put end to end, standardised, and grouped by which
 * of their values are missing. */
#ifndef UB_OBSERVED_H
#define UB_OBSERVED_H

#include "base/job.h"
#include "base/memory.h"

/* Samples that lack the same channels. */
typedef struct {
    const uint8_t *missing; /* channels, or NULL for none */
    size_t first, count;    /* in the list of incomplete samples */
} ub_pattern;

typedef struct {
    ub_arena arena;
    size_t channels, samples;
    size_t period;   /* if not 0, a segment begins at every multiple of this */
    float *values;   /* (samples + 1) x channels: 0 where missing, and in the extra sample */
    uint8_t *starts; /* samples + 1: whether a segment begins; set in the extra sample */
    double *centre;  /* channels: the recording is centre + unit x value */
    double *unit;
    double *present; /* channels: the number of values that are not missing */

    size_t incomplete, patterns;
    size_t bridged; /* the last of the incomplete samples, which have no value at all */
    ub_pattern *pattern;
    uint32_t *listed; /* the incomplete samples, pattern after pattern */
    int32_t *place;   /* samples: in that list, or -1; NULL if all are complete */

    double *scatter; /* of the complete samples: see ub_observed_scatter */

    /* For starts and priors: the complete samples or, if they are too few, all of them, with the
     * channel's mean where a value is missing. */
    bool filled;
    double *covariance; /* channels x channels; positive definite whatever the data */
} ub_observed;

/* The steps that make one: fill in its samples, with NaN where a value is missing, and conclude.
 * Release its arena, here and below, even on failure. */
bool ub_observed_allocate(ub_observed *observed, size_t channels, size_t samples);
unbraid_status ub_observed_conclude(ub_observed *observed, unbraid_error *error);

/* An optional step between those: refines `centre` and `unit` to the mean and standard deviation. A
 * flat channel keeps its unit. `sums` is zeroed scratch for 3 x channels. */
void ub_observed_standardise(ub_observed *observed, double *sums);

/* About `samples` samples in short segments spread evenly, so that a chain that forgets slowly
 * costs no more than another. A short recording is borrowed whole. */
unbraid_status ub_observed_subset(const ub_observed *whole, size_t samples, ub_observed *subset,
                                  unbraid_error *error);

/* One channel: the samples that serve starts, weighted by `weights` (channels). */
unbraid_status ub_observed_project(const ub_observed *whole, const double *weights,
                                   ub_observed *projection, unbraid_error *error);

/* Adds the products of (values, 1) with itself to the lower triangle of `scatter` ((channels + 1)
 * squared), over the listed samples. `scratch` holds UB_SCATTER_RUN x (channels + 1). */
enum { UB_SCATTER_RUN = 128 };
void ub_observed_scatter(const ub_observed *observed, const uint32_t *samples, size_t count,
                         double *scratch, double *scatter);

/* What turns a log-likelihood of the values into one of the recording. */
double ub_observed_log_scale(const ub_observed *observed);

static inline bool ub_observed_complete(const ub_observed *observed, size_t sample) {
    return observed->place == NULL || observed->place[sample] < 0;
}

static inline bool ub_observed_bridged(const ub_observed *observed, size_t sample) {
    return !ub_observed_complete(observed, sample) &&
           (size_t)observed->place[sample] >= observed->incomplete - observed->bridged;
}

static inline bool ub_observed_serves_starts(const ub_observed *observed, size_t sample) {
    return observed->filled || ub_observed_complete(observed, sample);
}

#endif
