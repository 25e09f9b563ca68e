#include "prepare/traits.h"

#include <math.h>
#include <string.h>

#include "chain/rows.h"

enum { LAGS = 8, HISTORY = LAGS * UB_LANES, RUN = 64 * UB_LANES };

/* Standardised values, their squares, and a bounded size that no single spike can dominate; all 0
 * where a sample is not live. The rows keep the last run's end as their history. */
typedef struct {
    float live[RUN];
    float values[HISTORY + RUN];
    float squares[RUN];
    float sizes[HISTORY + RUN];
} run_rows;

static void fill_run(run_rows *restrict run, const float *row, const float *age, size_t width,
                     float warmup, float mean, float scale, float mean_size) {
    memcpy(run->values, run->values + RUN, HISTORY * sizeof(float));
    memcpy(run->sizes, run->sizes + RUN, HISTORY * sizeof(float));
    for (size_t t = 0; t < width; t++) {
        run->live[t] = (float)(age[t] >= warmup);
    }
    for (size_t t = 0; t < width; t++) {
        const float value = (row[t] - mean) * scale * run->live[t];
        run->values[HISTORY + t] = value;
        run->squares[t] = value * value;
        run->sizes[HISTORY + t] = (fabsf(value) / (1 + fabsf(value)) - mean_size) * run->live[t];
    }
}

typedef struct {
    double count, sum, sum_of_sizes;
    double powers[2]; /* third and fourth */
    double value_lags[LAGS + 1], size_lags[LAGS + 1];
} row_sums;

static row_sums sum_row(const ub_timeline *timeline, const float *row, size_t warmup, double mean,
                        double scale, double mean_size, size_t lags) {
    const ub_row_kernels *kernels = ub_row_kernels_for(ub_best_isa());
    row_sums sums = {0};
    run_rows run = {0};
    const float *values = run.values + HISTORY;
    const float *sizes = run.sizes + HISTORY;
    for (size_t first = 0; first < ub_timeline_width(timeline); first += RUN) {
        const size_t width = ub_min(RUN, ub_timeline_width(timeline) - first);
        fill_run(&run, row + first, timeline->age + first, width, (float)warmup, (float)mean,
                 (float)scale, (float)mean_size);
        sums.count += kernels->sum(run.live, width);
        sums.sum += kernels->sum(values, width);
        sums.sum_of_sizes += kernels->sum(sizes, width);
        kernels->cross(ub_one_row(values), ub_lags(values, 0, lags + 1), width, sums.value_lags, 0);
        if (lags > 0) {
            kernels->cross(ub_one_row(sizes), ub_lags(sizes, 0, lags + 1), width, sums.size_lags,
                           0);
            kernels->cross(ub_one_row(run.squares), (ub_rows){values, run.squares - values, 2},
                           width, sums.powers, 0);
        }
    }
    return sums;
}

/* Correlations at all lags, or their sum if that says more: a slow, faint one shows in the sum. */
static double lag_test(const double *lags, double offset, double count) {
    double squares = 0;
    double sum = 0;
    for (size_t lag = 1; lag <= LAGS; lag++) {
        const double correlation = (lags[lag] - offset) / fmax(lags[0] - offset, 1e-9 * count);
        squares += correlation * correlation;
        sum += correlation;
    }
    return fmax(ub_chi_squared_score(count * squares, LAGS), sum * sqrt(count / LAGS));
}

ub_traits ub_row_traits(const ub_timeline *timeline, const float *row, size_t warmup) {
    row_sums sums = sum_row(timeline, row, warmup, 0, 1, 0, 0);
    const double count = fmax(sums.count, 1);
    ub_traits traits = {.mean = sums.sum / count};
    traits.variance = sums.value_lags[0] / count - traits.mean * traits.mean;
    if (!(traits.variance > 1e-30)) {
        return (ub_traits){.mean = traits.mean, .memory = 1};
    }
    const double usual_size = 0.35; /* about the mean size, so that the sums lose no digits */
    sums = sum_row(timeline, row, warmup, traits.mean, 1 / sqrt(traits.variance), usual_size, LAGS);
    traits.skewness = sums.powers[0] / count;
    traits.kurtosis = sums.powers[1] / count - 3;
    traits.shape_test = sqrt(count * (pow(traits.skewness, 2) / 6 + pow(traits.kurtosis, 2) / 24));
    traits.memory = 1;
    for (size_t lag = 1; lag <= LAGS; lag++) {
        traits.memory += 2 * pow(sums.value_lags[lag] / sums.value_lags[0], 2);
    }
    traits.colour_test = lag_test(sums.value_lags, 0, count);
    traits.burst_test =
        lag_test(sums.size_lags, sums.sum_of_sizes * sums.sum_of_sizes / count, count);
    return traits;
}

typedef struct {
    const ub_signal *signal;
    ub_traits *traits;
} testing;

static void test_row(void *context, size_t row, size_t worker) {
    (void)worker;
    const testing *work = context;
    work->traits[row] = ub_row_traits(&work->signal->timeline, ub_signal_row(work->signal, row), 0);
}

void ub_signal_traits(ub_pool *pool, const ub_signal *signal, ub_traits *traits) {
    testing work = {.signal = signal};
    work.traits = traits;
    ub_parallel(pool, signal->rows, test_row, &work);
}

unbraid_status ub_mixed_traits(ub_job *job, const ub_signal *signal, const double *matrix,
                               size_t rows, ub_traits *traits) {
    ub_signal mixed;
    const unbraid_status status = ub_signal_mix(job, signal, matrix, rows, &mixed);
    if (status == UNBRAID_OK) {
        ub_signal_traits(job->pool, &mixed, traits);
    }
    ub_signal_free(&mixed);
    return status;
}
