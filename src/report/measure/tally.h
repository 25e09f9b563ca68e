/* Sums over a source's samples: moments, visits to states, and products with reference channels. */
#ifndef UB_TALLY_H
#define UB_TALLY_H

#include "report/measure/stretch.h"
#include "unbraid.h"

/* Starts as {0}. */
typedef struct {
    double count;
    double powers[4]; /* the sums of x, x^2, x^3 and x^4 */
} ub_power_sums;

void ub_power_sums_add(ub_power_sums *sums, const ub_stretch *stretch);
double ub_power_sums_variance(const ub_power_sums *sums);

/* The excess over a Gaussian's; NaN for a constant. */
double ub_power_sums_kurtosis(const ub_power_sums *sums);

/* Starts as {0}. A visit ends with its segment, and at a hidden sample. */
typedef struct {
    size_t samples[UNBRAID_MAX_STATES + UB_EXTRA_LABELS];
    size_t visits[UNBRAID_MAX_STATES + UB_EXTRA_LABELS];
} ub_visits;

void ub_visits_add(ub_visits *visits, const ub_stretch *stretch);

/* Starts as {0}. A reference is hidden wherever the source is, and perhaps elsewhere too. */
typedef struct {
    double products;
    double unmatched[2]; /* the source's sums of x and x^2 where only the reference is hidden */
} ub_cross_sums;

void ub_cross_sums_add(ub_cross_sums *sums, const ub_stretch *source, const ub_stretch *reference);

/* Pearson's, over the samples that both have; NaN if either is constant there. */
double ub_correlation(const ub_cross_sums *sums, const ub_power_sums *source,
                      const ub_power_sums *reference);

#endif
