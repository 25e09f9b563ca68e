#include "chain/filter.h"

#include <math.h>
#include <string.h>

void ub_filter_forward(const ub_row_kernels *kernels, const float *minus, size_t order,
                       const float *source, size_t width, float *innovations) {
    kernels->combine(ub_lags(source, 1, order), minus, source, width, innovations);
}

void ub_filter_backward(const ub_row_kernels *kernels, const float *minus, size_t order,
                        ub_block block, float *padded, const float *base, float *scores) {
    const size_t history = block.warmup * UB_LANES;
    const size_t width = block.steps * UB_LANES;
    memset(padded + width, 0, order * UB_LANES * sizeof *padded);
    kernels->combine((ub_rows){padded - history + UB_LANES, UB_LANES, order}, minus, base - history,
                     history + width, scores - history);
}

void ub_autocorrelate(const ub_row_kernels *kernels, ub_block block, const float *taper,
                      const float *source, float *padded, double *lags) {
    const size_t width = block.steps * UB_LANES;
    kernels->product(source, taper, width, padded);
    kernels->cross(ub_one_row(padded), ub_lags(padded, 0, block.warmup + 1), width, lags, 0);
}

void ub_make_taper(size_t steps, float *taper) {
    for (size_t step = 0; step < steps; step++) {
        /* Flat over the middle half, so that most samples count in full. */
        const double from_edge = ((double)ub_min(step, steps - 1 - step) + 0.5) / (double)steps;
        const float height = (float)(from_edge < 0.25 ? pow(sin(2 * M_PI * from_edge), 2) : 1);
        for (size_t lane = 0; lane < UB_LANES; lane++) {
            taper[step * UB_LANES + lane] = height;
        }
    }
}

void ub_add_filter_lags(const double *filter, size_t order, double weight, double *lags) {
    for (size_t lag = 0; lag <= order; lag++) {
        double sum = lag == 0 ? 1 : -filter[lag - 1];
        for (size_t l = 0; l + lag < order; l++) {
            sum += filter[l] * filter[l + lag];
        }
        lags[lag] += weight * sum;
    }
}
