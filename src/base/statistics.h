/* Standard scores, in which every test of the fit is given. */
#ifndef UB_STATISTICS_H
#define UB_STATISTICS_H

#include <math.h>
#include <stddef.h>

/* Chance reaches this once in 300,000 tests, so hardly ever even among thousands of sources. */
#define UB_SIGNIFICANT 4.5

/* Once in 700: enough to try something that has to prove itself afterwards. */
#define UB_SUGGESTIVE 3.0

/* The standard score of a chi-squared value (Wilson and Hilferty). */
static inline double ub_chi_squared_score(double value, double degrees) {
    const double variance = 2 / (9 * degrees);
    return (cbrt(value / degrees) - 1 + variance) / sqrt(variance);
}

/* What BIC takes off a log-likelihood. */
static inline double ub_bic_penalty(size_t parameters, double samples) {
    return 0.5 * (double)parameters * log(samples);
}

#endif
