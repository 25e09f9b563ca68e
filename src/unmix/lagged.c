#include "unmix/lagged.h"

#include <float.h>
#include <math.h>

#include "base/linalg.h"

/* The tests look at lags 1 to 8. Further steps would add cost, and nothing to the verdict. */
enum { LAGS = 4, MOST_STEPS = 4096, RUN = 1024 };

typedef struct {
    const ub_signal *signal;
    ub_lag_plan plan;
    size_t longest_lag;
    float *runs;     /* per worker: rows x (longest_lag + RUN), in the order of time */
    float *products; /* UB_LANES x lags x rows x rows */
} lagging;

static void multiply_lane(void *context, size_t lane, size_t worker) {
    const lagging *work = context;
    const size_t rows = work->plan.rows;
    const size_t history = work->longest_lag;
    const size_t stride = history + RUN;
    float *run = work->runs + worker * rows * stride;
    float *products = work->products + lane * work->plan.lags * rows * rows;
    const size_t end = ub_min(ub_signal_held(work->signal), work->plan.steps);
    for (size_t first = 0; first < end; first += RUN) {
        const size_t steps = ub_min(RUN, end - first);
        for (size_t row = 0; row < rows; row++) {
            const float *values =
                ub_signal_row(work->signal, row) + first * UB_LANES + lane - history * UB_LANES;
            for (size_t step = 0; step < history + steps; step++) {
                run[row * stride + step] = values[step * UB_LANES];
            }
        }
        for (size_t lag = 0; lag < work->plan.lags; lag++) {
            ub_sgemm(UB_NT, rows, rows, steps, 1, run + history, stride,
                     run + history - (1U << lag), stride, 1, products + lag * rows * rows, rows);
        }
    }
}

const float *ub_lagged_products(ub_job *job, const ub_signal *signal, ub_lag_plan plan,
                                ub_arena *arena) {
    const size_t longest = (size_t)1 << (plan.lags - 1);
    lagging work = {.signal = signal,
                    .plan = plan,
                    .longest_lag = longest,
                    .runs =
                        UB_NEW(arena, ub_pool_size(job->pool) * plan.rows * (longest + RUN), float),
                    .products = UB_NEW(arena, UB_LANES * plan.lags * plan.rows * plan.rows, float)};
    ub_parallel(job->pool, arena->failed ? 0 : UB_LANES, multiply_lane, &work);
    return work.products;
}

/* Fills one lag's parts (UB_LANES x pairs). `means` (rows x UB_LANES) are taken off, and are scaled
 * by the root of the steps. */
static void take_parts(size_t rows, const float *products, ub_lagged_part part, const double *means,
                       double *parts) {
    for (size_t lane = 0; lane < UB_LANES; lane++, products += LAGS * rows * rows) {
        for (size_t i = 0; i < rows; i++) {
            for (size_t j = 0; j < i; j++) {
                *parts++ = products[i * rows + j] + (double)part * products[j * rows + i] -
                           2 * means[i * UB_LANES + lane] * means[j * UB_LANES + lane];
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
    const size_t rows = ub_min(white->rows, UB_MOST_LAGGED_ROWS);
    const size_t pairs = rows * (rows - 1) / 2;
    const size_t steps = ub_min(ub_signal_held(white), MOST_STEPS);
    ub_arena arena = {0};
    double *means = UB_NEW(&arena, rows * UB_LANES, double);
    double *parts = UB_NEW(&arena, UB_LANES * pairs, double);
    const float *products =
        ub_lagged_products(job, white, (ub_lag_plan){rows, LAGS, steps}, &arena);
    if (arena.failed) {
        ub_release(&arena);
        return UB_NO_MEMORY(job->error);
    }
    for (size_t row = 0; part == UB_SYMMETRIC_PART && row < rows; row++) {
        for (size_t t = 0; t < steps * UB_LANES; t++) {
            means[row * UB_LANES + t % UB_LANES] += ub_signal_row(white, row)[t];
        }
    }
    ub_scale(rows * UB_LANES, 1 / sqrt((double)steps), means);
    *found = (ub_lagged){0};
    for (size_t lag = 0; lag < LAGS; lag++) {
        take_parts(rows, products + lag * rows * rows, part, means, parts);
        found->local_power += ub_dot(UB_LANES * pairs, parts, parts);
        found->power += summed_power(pairs, parts);
        found->test = fmax(found->test, summarise(pairs, parts));
    }
    ub_release(&arena);
    return UNBRAID_OK;
}
