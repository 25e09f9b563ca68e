/* The correlations of rows with each other's past. Independent sources have none, and in any
 * mixture of them they are symmetric: row i leads row j as much as j leads i. */
#ifndef UB_LAGGED_H
#define UB_LAGGED_H

#include "prepare/signal.h"

/* Further rows would add cost, and nothing to a verdict. */
enum { UB_MOST_LAGGED_ROWS = 96 };

/* The first rows and steps, at lags 1, 2, 4 and so on. */
typedef struct {
    size_t rows, lags, steps;
} ub_lag_plan;

/* UB_LANES x lags x rows x rows: each lane's sums of x_i(t) x_j(t - lag). Lanes are far apart in
 * time, so their spread measures the sampling variance. Check the arena. */
const float *ub_lagged_products(ub_job *job, const ub_signal *signal, ub_lag_plan plan,
                                ub_arena *arena);

/* The test is a standard score from 16 lanes, which cannot pass 11. It may have as few as one
 * degree of freedom, so its tail is long: chance passes UB_SUGGESTIVE in a few recordings of a
 * hundred, and this hardly ever. */
#define UB_PLAINLY_LAGGED 6.5

typedef enum { UB_ASYMMETRIC_PART = -1, UB_SYMMETRIC_PART = 1 } ub_lagged_part;

typedef struct {
    double test;        /* that the part is not 0 */
    double power;       /* its sum of squares, to a scale that depends only on the timeline */
    double local_power; /* the same within each lane, which holds what chance adds */
} ub_lagged;

/* The rows have unit variance, and there are at least two. */
unbraid_status ub_measure_lagged(ub_job *job, const ub_signal *white, ub_lagged_part part,
                                 ub_lagged *found);

#endif
