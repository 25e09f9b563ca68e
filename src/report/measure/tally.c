#include "report/measure/tally.h"

#include <math.h>
#include <string.h>

#include "base/linalg.h"

typedef double pair __attribute__((vector_size(16), aligned(8)));

void ub_power_sums_add(ub_power_sums *sums, const ub_stretch *stretch) {
    pair totals[4] = {{0}};
    for (size_t t = 0; t < stretch->count; t += 2) {
        const pair x = t + 1 < stretch->count ? *(const pair *)(stretch->values + t)
                                              : (pair){stretch->values[t], 0};
        const pair square = x * x;
        totals[0] += x;
        totals[1] += square;
        totals[2] += square * x;
        totals[3] += square * square;
    }
    for (size_t i = 0; i < 4; i++) {
        sums->powers[i] += totals[i][0] + totals[i][1];
    }
    uint32_t shown = 0;
    for (size_t t = 0; t < stretch->count; t++) {
        shown += stretch->marks[t] < UB_HIDDEN;
    }
    sums->count += shown;
}

/* 0 where it is lost in rounding. */
static double variance_of(double count, double sum, double squares) {
    const double variance = (squares - sum * sum / count) / count;
    return variance > 1e-12 * squares / count ? variance : 0;
}

double ub_power_sums_variance(const ub_power_sums *sums) {
    return variance_of(sums->count, sums->powers[0], sums->powers[1]);
}

double ub_power_sums_kurtosis(const ub_power_sums *sums) {
    const double *powers = sums->powers;
    const double mean = powers[0] / sums->count;
    const double variance = ub_power_sums_variance(sums);
    const double fourth =
        (powers[3] - mean * (4 * powers[2] - mean * (6 * powers[1] - 3 * mean * powers[0]))) /
        sums->count;
    return variance > 0 ? fourth / (variance * variance) - 3 : NAN;
}

void ub_visits_add(ub_visits *visits, const ub_stretch *stretch) {
    /* Four sets of counters, so that a long visit does not wait on one of them. Each holds samples
     * in its low half and visits in its high half. */
    enum { SETS = 4, LABELS = UNBRAID_MAX_STATES + UB_EXTRA_LABELS };
    uint64_t counts[SETS][LABELS] = {{0}};
    const uint8_t *labels = stretch->labels;
    uint8_t before = stretch->first > 0 ? labels[-1] : UINT8_MAX;
    for (size_t t = 0; t < stretch->count; t++) {
        const uint64_t arrives = (uint64_t)(labels[t] != before) | (stretch->marks[t] & UB_BEGINS);
        counts[t % SETS][labels[t]] += 1 + (arrives << 32U);
        before = labels[t];
    }
    for (size_t i = 0; i < SETS * LABELS; i++) {
        visits->samples[i % LABELS] += counts[i / LABELS][i % LABELS] & UINT32_MAX;
        visits->visits[i % LABELS] += counts[i / LABELS][i % LABELS] >> 32U;
    }
}

void ub_cross_sums_add(ub_cross_sums *sums, const ub_stretch *source, const ub_stretch *reference) {
    sums->products += ub_dot(source->count, source->values, reference->values);
    if (memcmp(source->marks, reference->marks, source->count) == 0) {
        return;
    }
    for (size_t t = 0; t < source->count; t++) {
        if (reference->marks[t] & UB_HIDDEN) {
            sums->unmatched[0] += source->values[t];
            sums->unmatched[1] += source->values[t] * source->values[t];
        }
    }
}

double ub_correlation(const ub_cross_sums *sums, const ub_power_sums *source,
                      const ub_power_sums *reference) {
    const double count = reference->count;
    const double sum = source->powers[0] - sums->unmatched[0];
    const double spread = sqrt(variance_of(count, sum, source->powers[1] - sums->unmatched[1]) *
                               ub_power_sums_variance(reference));
    const double covariance = (sums->products - sum * reference->powers[0] / count) / count;
    return spread > 0 ? covariance / spread : NAN;
}
