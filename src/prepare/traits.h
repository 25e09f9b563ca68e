/* Quick tests of what one row of a signal looks like. */
#ifndef UB_TRAITS_H
#define UB_TRAITS_H

#include "base/statistics.h"
#include "prepare/signal.h"

/* Each test is a standard score: near 0, give or take 1, for white Gaussian noise. */
typedef struct {
    double mean, variance;
    double skewness, kurtosis; /* the excess over a Gaussian's */
    double memory;      /* the sum of its squared correlations at lags -8 to 8: 1 if it is white */
    double shape_test;  /* skewness and kurtosis together */
    double colour_test; /* the values correlate over time */
    double burst_test;  /* their sizes do */
} ub_traits;

ub_traits ub_row_traits(const ub_timeline *timeline, const float *row, size_t warmup);

static inline bool ub_has_time_structure(ub_traits traits) {
    return traits.colour_test > UB_SIGNIFICANT || traits.burst_test > UB_SIGNIFICANT;
}

/* Of each row. */
void ub_signal_traits(ub_pool *pool, const ub_signal *signal, ub_traits *traits);

/* The traits of each row of matrix (rows x signal->rows) times the signal. */
unbraid_status ub_mixed_traits(ub_job *job, const ub_signal *signal, const double *matrix,
                               size_t rows, ub_traits *traits);

#endif
