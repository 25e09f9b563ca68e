/* Kernels for preparing a recording. Its samples are count x channels, packed. */
#ifndef UB_SAMPLES_H
#define UB_SAMPLES_H

#include <stddef.h>

#include "chain/rows.h"

/* Channels become (x - centre) x scale, and 0 where the scale is 0, whatever they hold. */
typedef struct {
    size_t channels;
    const double *centre, *scale;
} ub_centring;

/* What is out of the ordinary, for each of `count` consecutive values. */
typedef struct {
    size_t count;
    const double *jump, *low, *high; /* a change that is too large, and two values to look for */
} ub_limits;

/* Series that are sorted side by side. */
enum { UB_SORTED_AT_ONCE = 8 };

typedef struct {
    /* Writes the samples `stride` apart, which may be in place. Adds them to `sums` (channels),
     * unless that is NULL. */
    void (*centre)(ub_centring centring, const double *samples, size_t count, double *result,
                   size_t stride, double *sums);

    /* How many values equal those `before` them; or SIZE_MAX if any meets its limits, or is not
     * finite. */
    size_t (*count_repeats)(ub_limits limits, const double *values, const double *before);

    bool (*are_finite)(const double *values, size_t count);

    /* Sorts each column of `values` (count x UB_SORTED_AT_ONCE), which holds no NaN. */
    void (*sort)(size_t count, double *values);

    /* Adds the squares of a signal's rows to the `powers` of their lanes. */
    void (*add_powers)(ub_rows rows, size_t width, float *powers);

    /* Each step of a row less the one before it, and 0 where the age is under 1. `before` points at
     * the step before the first, and may be the result itself. */
    void (*difference)(const float *before, const float *age, size_t width, float *result);
} ub_sample_kernels;

UB_DECLARE_KERNELS(ub_sample_kernels)

#endif
