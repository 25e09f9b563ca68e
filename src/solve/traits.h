/* Quick tests of what one row of a signal looks like. */
#ifndef UB_TRAITS_H
#define UB_TRAITS_H

#include "prepare/signal.h"

/* Each test is a standard score: near 0, give or take 1, for white Gaussian noise. */
typedef struct {
    double mean, variance;
    double skewness, kurtosis; /* the excess over a Gaussian's */
    double surprise;    /* the share of the variance that the last two values do not predict; a tone
                           has none */
    double shape_test;  /* the two together */
    double colour_test; /* the values correlate over time */
    double burst_test;  /* their sizes do */
} ub_traits;

/* A score that chance hardly ever reaches, even among many sources. */
#define UB_SIGNIFICANT 4.5

ub_traits ub_row_traits(const ub_timeline *timeline, const float *row, size_t warmup);

static inline bool ub_has_time_structure(ub_traits traits) {
    return traits.colour_test > UB_SIGNIFICANT || traits.burst_test > UB_SIGNIFICANT;
}

/* The traits of each row of matrix (rows x signal->rows) times the signal. */
unbraid_status ub_mixed_traits(ub_job *job, const ub_signal *signal, const double *matrix,
                               size_t rows, ub_traits *traits);

/* The standard score of a chi-squared value (Wilson and Hilferty). */
double ub_chi_squared_score(double value, double degrees);

#endif
