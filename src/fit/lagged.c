#include "fit/lagged.h"

#include <float.h>
#include <math.h>

#include "base/linalg.h"

/* Lanes are far apart in time, so their spread measures the sampling variance. */
enum { LAGS = 4, LONGEST_LAG = 1 << (LAGS - 1), RUN = 1024 };

/* Further rows or steps would add cost, and nothing to the verdict. */
enum { MOST_ROWS = 96, MOST_STEPS = 4096 };

typedef struct {
    const ub_signal *signal;
    size_t rows, pairs;
    ub_lagged_part part;
    float *runs;     /* per worker: rows x (LONGEST_LAG + RUN), in the order of time */
    float *products; /* per worker: LAGS x rows x rows */
    double *parts;   /* LAGS x UB_LANES x pairs */
} lagging;

static void multiply_lane(void *context, size_t lane, size_t worker) {
    const lagging *work = context;
    const size_t rows = work->rows;
    const size_t stride = LONGEST_LAG + RUN;
    float *run = work->runs + worker * rows * stride;
    float *products = work->products + worker * LAGS * rows * rows;
    const size_t end = ub_min(ub_signal_held(work->signal), MOST_STEPS);
    double sums[MOST_ROWS] = {0};
    for (size_t first = 0; first < end; first += RUN) {
        const size_t steps = ub_min(RUN, end - first);
        for (size_t row = 0; row < rows; row++) {
            const float *values =
                ub_signal_row(work->signal, row) + first * UB_LANES + lane - LONGEST_LAG * UB_LANES;
            for (size_t step = 0; step < LONGEST_LAG + steps; step++) {
                run[row * stride + step] = values[step * UB_LANES];
            }
            for (size_t step = 0; work->part == UB_SYMMETRIC_PART && step < steps; step++) {
                sums[row] += run[row * stride + LONGEST_LAG + step];
            }
        }
        for (size_t lag = 0; lag < LAGS; lag++) {
            ub_sgemm(UB_NT, rows, rows, steps, 1, run + LONGEST_LAG, stride,
                     run + LONGEST_LAG - (1U << lag), stride, first > 0 ? 1 : 0,
                     products + lag * rows * rows, rows);
        }
    }
    for (size_t lag = 0; lag < LAGS; lag++, products += rows * rows) {
        double *part = work->parts + (lag * UB_LANES + lane) * work->pairs;
        for (size_t i = 0; i < rows; i++) {
            for (size_t j = 0; j < i; j++) {
                *part++ = products[i * rows + j] + (double)work->part * products[j * rows + i] -
                          2 * sums[i] * sums[j] / (double)end;
            }
        }
    }
}

static double summed_power(size_t pairs, const double *parts) {
    double power = 0;
    for (size_t pair = 0; pair < pairs; pair++) {
        double sum = 0;
        for (size_t lane = 0; lane < UB_LANES; lane++) {
            sum += parts[lane * pairs + pair];
        }
        power += sum * sum;
    }
    return power;
}

/* Do the lanes agree? If the true part is 0, each lane's could as well have the opposite sign,
 * which gives the sum of their inner products its variance (Chen and Qin's test). */
static double summarise(size_t pairs, double *parts) {
    /* Otherwise a few pairs of slow or narrow-band sources would drown the rest. */
    for (size_t pair = 0; pair < pairs; pair++) {
        double power = DBL_MIN;
        for (size_t lane = 0; lane < UB_LANES; lane++) {
            power += parts[lane * pairs + pair] * parts[lane * pairs + pair];
        }
        for (size_t lane = 0; lane < UB_LANES; lane++) {
            parts[lane * pairs + pair] /= sqrt(power);
        }
    }
    double gram[UB_LANES * UB_LANES];
    ub_multiply(UB_NT, UB_LANES, UB_LANES, pairs, parts, parts, gram);
    double sum = 0;
    double squares = DBL_MIN;
    for (size_t i = 0; i < UB_LANES; i++) {
        for (size_t j = 0; j < i; j++) {
            sum += gram[i * UB_LANES + j];
            squares += gram[i * UB_LANES + j] * gram[i * UB_LANES + j];
        }
    }
    return sum / sqrt(squares);
}

unbraid_status ub_measure_lagged(ub_job *job, const ub_signal *white, ub_lagged_part part,
                                 ub_lagged *found) {
    const size_t rows = ub_min(white->rows, MOST_ROWS);
    const size_t pairs = rows * (rows - 1) / 2;
    const size_t workers = ub_pool_size(job->pool);
    ub_arena arena = {0};
    lagging work = {white,
                    rows,
                    pairs,
                    part,
                    UB_NEW(&arena, workers * rows * (LONGEST_LAG + RUN), float),
                    UB_NEW(&arena, workers * LAGS * rows * rows, float),
                    UB_NEW(&arena, LAGS * UB_LANES * pairs, double)};
    if (arena.failed) {
        ub_release(&arena);
        return UB_NO_MEMORY(job->error);
    }
    ub_parallel(job->pool, UB_LANES, multiply_lane, &work);
    *found = (ub_lagged){0};
    for (size_t lag = 0; lag < LAGS; lag++) {
        double *parts = work.parts + lag * UB_LANES * pairs;
        found->local_power += ub_dot(UB_LANES * pairs, parts, parts);
        found->power += summed_power(pairs, parts);
        found->test = fmax(found->test, summarise(pairs, parts));
    }
    ub_release(&arena);
    return UNBRAID_OK;
}
