/* BSS Eval's projections (Vincent, Gribonval and Fevotte 2006): how much of each estimate a filter
 * on the true sources explains. */
#ifndef UB_FILTERED_H
#define UB_FILTERED_H

#include "base/memory.h"
#include "base/status.h"

/* Taps times true sources: the normal equations then take half a gigabyte. */
enum { UB_MOST_FILTER_UNKNOWNS = 8192 };

typedef struct {
    const unbraid_data *truth, *result;
    const double *centre; /* the means: of the true sources, then of the estimates */
    size_t taps;
    double *by_one; /* result: true sources x estimates, the energy that each explains alone */
    double *by_all; /* result: estimates */
} ub_filtered;

/* A sample with a missing value counts as silence on both sides. */
unbraid_status ub_project_filtered(ub_arena *arena, ub_filtered *problem, unbraid_error *error);

#endif
