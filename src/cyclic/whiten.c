#include "cyclic/whiten.h"

#include <string.h>

#include "base/linalg.h"
#include "base/order.h"

/* The memory of the prediction: enough for a few peaks in each lead's spectrum. */
#define MEMORY_SECONDS 0.024

/* Fewer leads get a longer memory, since they have no neighbours to cancel a narrow band with. */
#define LEAST_TAPS 24

/* Of the mean power. It keeps an empty band or a duplicated lead from being raised without end. */
#define RIDGE 1e-4

/* Sums are taken over pieces this long, each weighted down to the median power. So beats and
 * artefacts count for no more than the time that they take. */
#define PIECE_SECONDS 0.064

enum { BATCH = 512, MOST_LAGS = 32 };

typedef struct {
    ub_leads weights; /* one row: the square roots */
    float *batch, *product;
    double *powers, *moments;
} summation;

static void weigh_pieces(const summation *work, const ub_leads *leads, size_t first, size_t rows) {
    const size_t piece = ub_samples_in(leads, PIECE_SECONDS),
                 pieces = ub_divide_up(leads->samples, piece);
    double *sorted = work->powers + pieces;
    size_t live = 0;
    for (size_t i = 0; i < pieces; i++) {
        work->powers[i] = 0;
        for (size_t row = first; row < first + rows; row++) {
            const float *values = ub_lead(leads, row) + i * piece - piece / 2;
            work->powers[i] += leads->kernels->dot(2 * piece, values, values);
        }
        sorted[live] = work->powers[i];
        live += work->powers[i] > 0;
    }
    const double median = ub_median(live, sorted);
    for (size_t i = 0; i < pieces; i++) {
        const float weight = work->powers[i] > median ? (float)sqrt(median / work->powers[i]) : 1;
        for (size_t t = i * piece; t < (i + 1) * piece; t++) {
            ub_lead(&work->weights, 0)[t] = weight;
        }
    }
}

/* The weighted second moments of the rows at lags from `lags` - 1 down to 0, lag by lag. */
static void sum_moments(const summation *work, const ub_leads *leads, size_t first, size_t rows,
                        size_t lags) {
    const size_t n = rows * lags;
    weigh_pieces(work, leads, first, rows);
    memset(work->moments, 0, n * n * sizeof *work->moments);
    for (size_t t = lags; t < leads->samples; t += BATCH) {
        const size_t count = ub_min(BATCH, leads->samples - t);
        memset(work->batch, 0, n * BATCH * sizeof *work->batch);
        for (size_t i = 0; i < n; i++) {
            leads->kernels->add_product(count,
                                        ub_lead(leads, first + i % rows) + t + 1 + i / rows - lags,
                                        ub_lead(&work->weights, 0) + t, work->batch + i * BATCH);
        }
        ub_ssyrk(n, count, work->batch, BATCH, 0, work->product);
        for (size_t i = 0; i < n * n; i++) {
            work->moments[i] += (double)work->product[i] / (double)leads->samples;
        }
    }
    ub_mirror_lower(n, work->moments);
    double trace = 0;
    for (size_t i = 0; i < n; i++) {
        trace += work->moments[i * n + i];
    }
    for (size_t i = 0; i < n; i++) {
        work->moments[i * n + i] += RIDGE * trace / (double)n + 1e-20;
    }
}

/* With the inverse Q of the moments, the innovations are Q_00^-1 Q_0. x for the newest lag 0. Each
 * lead keeps its own, so that the direction of a missing one is known. */
static unbraid_status predict_group(const summation *work, const ub_leads *signal, size_t first,
                                    const ub_whitening *whitening) {
    const size_t rows = ub_group_size(signal, first), lags = whitening->order + 1, n = rows * lags;
    sum_moments(work, signal, first, rows, lags);
    double newest[UB_GROUP_LEADS * UB_GROUP_LEADS];
    bool definite = ub_invert_symmetric(n, work->moments, NULL);
    const double *last = work->moments + (n - rows) * n;
    for (size_t i = 0; i < rows * rows; i++) {
        newest[i] = last[i / rows * n + n - rows + i % rows];
    }
    if (!definite || !ub_invert_symmetric(rows, newest, NULL)) {
        return UNBRAID_NUMERICAL;
    }
    for (size_t row = 0; row < rows; row++) {
        float *taps = whitening->taps + (first + row) * UB_GROUP_LEADS * lags;
        for (size_t i = 0; i < n; i++) {
            double sum = 0;
            for (size_t k = 0; k < rows; k++) {
                sum += newest[row * rows + k] * last[k * n + i];
            }
            taps[i % rows * lags + i / rows] = (float)sum;
        }
    }
    return UNBRAID_OK;
}

static void filter_in_time(const ub_whitening *whitening, const ub_leads *signal,
                           const ub_leads *result) {
    const size_t lags = whitening->order + 1;
    ub_leads_clear(result);
    for (size_t row = 0; row < signal->rows; row++) {
        const size_t first = row - row % UB_GROUP_LEADS;
        for (size_t k = 0; k < ub_group_size(signal, first); k++) {
            signal->kernels->filter(signal->samples, ub_lead(signal, first + k) - whitening->order,
                                    lags, whitening->taps + (row * UB_GROUP_LEADS + k) * lags,
                                    ub_lead(result, row));
        }
    }
}

static void filter_in_space(const ub_whitening *whitening, const ub_leads *signal,
                            const ub_leads *result) {
    ub_sgemm(UB_NN, signal->rows, signal->samples, signal->rows, 1, whitening->spatial,
             signal->rows, ub_lead(signal, 0), signal->stride, 0, ub_lead(result, 0),
             result->stride);
}

void ub_whitening_apply(const ub_whitening *whitening, const ub_leads *signal,
                        const ub_leads *scratch, const ub_leads *result) {
    filter_in_time(whitening, signal, scratch);
    filter_in_space(whitening, scratch, result);
}

void ub_whitening_transposed(const ub_whitening *whitening, const ub_leads *scores,
                             const ub_leads *scratch, const ub_leads *result) {
    const size_t lags = whitening->order + 1;
    filter_in_space(whitening, scores, scratch);
    ub_leads_clear(result);
    for (size_t row = 0; row < scores->rows; row++) {
        const size_t first = row - row % UB_GROUP_LEADS;
        for (size_t k = 0; k < ub_group_size(scores, first); k++) {
            const float *taps = whitening->taps + (row * UB_GROUP_LEADS + k) * lags;
            float reversed[MOST_LAGS];
            for (size_t l = 0; l < lags; l++) {
                reversed[l] = taps[lags - 1 - l];
            }
            scores->kernels->filter(scores->samples, ub_lead(scratch, row), lags, reversed,
                                    ub_lead(result, first + k));
        }
    }
}

static unbraid_status fit(ub_arena *scratch, const ub_leads *signal, const ub_leads *seen,
                          const ub_whitening *whitening) {
    const size_t m = signal->rows, n = ub_max(m, ub_group_size(signal, 0) * (whitening->order + 1));
    const summation work = {.weights = ub_leads_like(scratch, signal, 1),
                            .batch = UB_NEW(scratch, n * BATCH, float),
                            .product = UB_NEW(scratch, n * n, float),
                            .powers = UB_NEW(scratch, 2 * signal->samples, double),
                            .moments = UB_NEW(scratch, n * n, double)};
    const ub_leads errors = ub_leads_like(scratch, signal, m);
    double *values = UB_NEW(scratch, m, double), *root = UB_NEW(scratch, m * m, double);
    if (scratch->failed) {
        return UNBRAID_NO_MEMORY;
    }
    const ub_leads *masked = &whitening->innovations;
    for (size_t row = 0; row < m; row++) {
        signal->kernels->add_product(signal->samples, ub_lead(signal, row), ub_lead(seen, row),
                                     ub_lead(masked, row));
    }
    for (size_t first = 0; first < m; first += UB_GROUP_LEADS) {
        UB_TRY(predict_group(&work, masked, first, whitening));
    }
    filter_in_time(whitening, masked, &errors);
    sum_moments(&work, &errors, 0, m, 1);
    UB_TRY(ub_eigen_symmetric(m, work.moments, values, NULL));
    for (size_t i = 0; i < m; i++) {
        ub_scale(m, pow(fmax(values[i], 1e-20), -0.25), work.moments + i * m);
    }
    ub_multiply(UB_TN, m, m, m, work.moments, work.moments, root);
    ub_to_float(m * m, root, whitening->spatial);
    filter_in_space(whitening, &errors, &whitening->innovations);
    return UNBRAID_OK;
}

unbraid_status ub_whiten_leads(ub_arena *arena, const ub_leads *signal, const ub_leads *seen,
                               ub_whitening *whitening) {
    const size_t m = signal->rows, order = ub_min(ub_max(ub_samples_in(signal, MEMORY_SECONDS),
                                                         LEAST_TAPS / ub_group_size(signal, 0)),
                                                  MOST_LAGS - 1);
    *whitening = (ub_whitening){.order = order,
                                .taps = UB_NEW(arena, m * UB_GROUP_LEADS * (order + 1), float),
                                .spatial = UB_NEW(arena, m * m, float),
                                .innovations = ub_leads_like(arena, signal, m)};
    if (arena->failed) {
        return UNBRAID_NO_MEMORY;
    }
    ub_arena scratch = {0};
    const unbraid_status status = fit(&scratch, signal, seen, whitening);
    ub_release(&scratch);
    return status;
}
