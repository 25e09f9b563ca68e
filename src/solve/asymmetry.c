#include "solve/asymmetry.h"

#include <math.h>

#include "base/linalg.h"

/* Lanes are far apart in time, so their spread measures the sampling variance. */
enum { LAGS = 3, LONGEST_LAG = 1 << (LAGS - 1), RUN = 1024 };

typedef struct {
    const ub_signal *signal;
    float *runs;     /* per worker: rows x (LONGEST_LAG + RUN), in the order of time */
    float *products; /* per worker: LAGS x rows x rows */
    double *sums;    /* LAGS x rows x rows: sums over lanes below the diagonal, of squares above */
} lagging;

static void multiply_lane(void *context, size_t lane, size_t worker) {
    const lagging *work = context;
    const size_t rows = work->signal->rows;
    const size_t stride = LONGEST_LAG + RUN;
    float *run = work->runs + worker * rows * stride;
    for (size_t first = 0; first < work->signal->timeline.steps; first += RUN) {
        const size_t steps = ub_min(RUN, work->signal->timeline.steps - first);
        for (size_t row = 0; row < rows; row++) {
            const float *values =
                ub_signal_row(work->signal, row) + first * UB_LANES + lane - LONGEST_LAG * UB_LANES;
            for (size_t step = 0; step < LONGEST_LAG + steps; step++) {
                run[row * stride + step] = values[step * UB_LANES];
            }
        }
        for (size_t i = 0; i < LAGS; i++) {
            ub_sgemm(UB_NT, rows, rows, steps, 1, run + LONGEST_LAG, stride,
                     run + LONGEST_LAG - (1U << i), stride, first > 0 ? 1 : 0,
                     work->products + (worker * LAGS + i) * rows * rows, rows);
        }
    }
}

static void add_lane(void *context, size_t lane, size_t worker) {
    (void)lane;
    const lagging *work = context;
    const size_t rows = work->signal->rows;
    for (size_t lag = 0; lag < LAGS; lag++) {
        const float *products = work->products + (worker * LAGS + lag) * rows * rows;
        double *sums = work->sums + lag * rows * rows;
        for (size_t i = 0; i < rows; i++) {
            for (size_t j = 0; j < i; j++) {
                const double difference = (double)products[i * rows + j] - products[j * rows + i];
                sums[i * rows + j] += difference;
                sums[j * rows + i] += difference * difference;
            }
        }
    }
}

static ub_asymmetry summarise(size_t rows, const double *sums) {
    double squares = 0;
    double variances = 0;
    for (size_t i = 0; i < rows; i++) {
        for (size_t j = 0; j < i; j++) {
            const double square = sums[i * rows + j] * sums[i * rows + j];
            squares += square;
            variances += (UB_LANES * sums[j * rows + i] - square) / (UB_LANES - 1);
        }
    }
    /* An F statistic. Unequal spectra make it behave as if there were fewer pairs. */
    const double pairs = fmax((double)(rows * (rows - 1)) / 4, 1);
    return (ub_asymmetry){variances > 0 ? squares / variances : 0,
                          fmax(1 + 4 * sqrt(2 / pairs) + 12 / pairs, 1.8)};
}

unbraid_status ub_measure_asymmetry(ub_job *job, const ub_signal *white, ub_asymmetry *asymmetry) {
    const size_t rows = white->rows;
    const size_t workers = ub_pool_size(job->pool);
    ub_arena arena = {0};
    lagging work = {white, UB_NEW(&arena, workers * rows * (LONGEST_LAG + RUN), float),
                    UB_NEW(&arena, workers * LAGS * rows * rows, float),
                    UB_NEW(&arena, LAGS * rows * rows, double)};
    if (arena.failed) {
        ub_release(&arena);
        return UB_NO_MEMORY(job->error);
    }
    ub_parallel_ordered(job->pool, UB_LANES, multiply_lane, add_lane, &work);
    for (size_t lag = 0; lag < LAGS; lag++) {
        const ub_asymmetry own = summarise(rows, work.sums + lag * rows * rows);
        *asymmetry = lag == 0 || own.ratio > asymmetry->ratio ? own : *asymmetry;
    }
    ub_release(&arena);
    return UNBRAID_OK;
}
