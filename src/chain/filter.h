/* An autoregressive filter on the rows of one block. Coefficients are `minus` the model's, so that
 * both directions only add. */
#ifndef UB_FILTER_H
#define UB_FILTER_H

#include "chain/rows.h"
#include "chain/timeline.h"
#include "unbraid.h"

/* A padded row has UNBRAID_MAX_ORDER steps of room on both sides of a block. Those before it are
 * never written, and stay 0. */
enum {
    UB_PADDING = UNBRAID_MAX_ORDER * UB_LANES,
    UB_PADDED_STRIDE = UB_BLOCK_STRIDE + 2 * UB_PADDING
};

/* innovations(t) = source(t) + sum_l minus[l] source(t - 1 - l). */
void ub_filter_forward(const ub_row_kernels *kernels, const float *minus, size_t order,
                       const float *source, size_t width, float *innovations);

/* The transpose, which turns the scores of innovations (a padded row) into those of the source:
 * scores(t) = base(t) + sum_l minus[l] padded(t + 1 + l), over the block and its warm-up. */
void ub_filter_backward(const ub_row_kernels *kernels, const float *minus, size_t order,
                        ub_block block, float *padded, const float *base, float *scores);

/* Adds the source's products at lags 0 to block.warmup to `lags`. The block is tapered first, which
 * keeps the spectrum that they imply positive, and true far below its peak. */
void ub_autocorrelate(const ub_row_kernels *kernels, ub_block block, const float *taper,
                      const float *source, float *padded, double *lags);

/* Fills a row with that taper. */
void ub_make_taper(size_t steps, float *taper);

/* Adds weight times the autocorrelation of the filter (1, -a), at lags 0 to order, to `lags`. */
void ub_add_filter_lags(const double *filter, size_t order, double weight, double *lags);

#endif
