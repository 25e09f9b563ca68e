/* One source of a model. Its filters are of order 1 at most, unless they are passed over. */
#ifndef UB_SOURCE_H
#define UB_SOURCE_H

#include "unbraid.h"

/* Copies those arrays of `from` that are there. */
void ub_source_overlay(const unbraid_source *to, const unbraid_source *from);

typedef struct {
    double mean, variance;
    double within;    /* the part of that variance which lies within states */
    double geometric; /* the geometric mean of the states' variances */
} ub_source_moments;

/* In the long run. Onsets stand for their states, and a filter
 * without them is passed over. */
ub_source_moments ub_moments_of(const unbraid_source *source);

/* The value that a source has in a state: its onset's, or where it settles. NaN if it never does.
 */
double ub_source_level(const unbraid_source *source, size_t state);

/* The source becomes gain x source + offset. */
void ub_source_transform(const unbraid_source *source, double gain, double offset);

#endif
