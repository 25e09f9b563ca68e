/* Kernels on rows of floats. Every width is a multiple of UB_LANES. */
#ifndef UB_ROWS_H
#define UB_ROWS_H

#include <stddef.h>

#include "base/isa.h"

/* Row i begins at first + i * stride. A stride of -UB_LANES makes the rows successive lags. */
typedef struct {
    const float *first;
    ptrdiff_t stride;
    size_t count;
} ub_rows;

static inline const float *ub_row(ub_rows rows, size_t i) {
    return rows.first + (ptrdiff_t)i * rows.stride;
}

/* The same rows from `first` floats on. */
static inline ub_rows ub_rows_from(ub_rows rows, size_t first) {
    return (ub_rows){rows.first + first, rows.stride, rows.count};
}

static inline ub_rows ub_one_row(const float *row) {
    return (ub_rows){row, 0, 1};
}

/* The lags from `nearest` to `nearest + count - 1` of a row that has that much history. */
static inline ub_rows ub_lags(const float *row, size_t nearest, size_t count) {
    return (ub_rows){row - nearest * UB_LANES, -(ptrdiff_t)UB_LANES, count};
}

/* With p_ij the inner product of one set's row i and another's row j within one lane: what gains a
 * term from every lane. Each is count x count, and only the first gets a diagonal. */
typedef struct {
    double *totals;   /* p_ij */
    double *squares;  /* p_ij^2 */
    double *products; /* p_ij p_ji, in the lower triangle */
} ub_lane_sums;

/* An odd number of cache lines. */
enum { UB_COARSE_ROOM = 33 * UB_LANES };

typedef struct {
    /* sums[i * sums_stride + j] += the inner product of a's row i and b's row j. */
    void (*cross)(ub_rows a, ub_rows b, size_t width, double *sums, size_t sums_stride);

    /* The same into sums (a.count x b.count), for terms that are random: it may round each factor
     * to 8 bits, which adds 0.3% to their sum's standard error. `room` holds UB_COARSE_ROOM floats
     * for each row of both. */
    void (*coarse_cross)(ub_rows a, ub_rows b, size_t width, float *room, double *sums);

    /* The lower triangle of sums (count x count) += the rows' inner products. What lies above it
     * may change too. */
    void (*gram)(ub_rows rows, size_t width, double *sums);

    /* The lower triangle of sums (count x count) += the weighted inner products of the rows.
     * `scratch` holds 3 * width floats. */
    void (*weighted_gram)(ub_rows rows, const float *weights, size_t width, float *scratch,
                          double *sums);

    /* result = base + sum_i coefficients[i] * row i. `base` may be NULL, or the result itself. */
    void (*combine)(ub_rows rows, const float *coefficients, const float *base, size_t width,
                    float *result);

    /* Row i of the result = sum_j matrix[i * rows.count + j] * row j, for i below `count`. */
    void (*project)(ub_rows rows, const float *matrix, size_t count, size_t width, float *result,
                    size_t stride);

    /* result = a * b, element by element; it may be either of them. */
    void (*product)(const float *a, const float *b, size_t width, float *result);

    double (*sum)(const float *row, size_t width);

    /* Gives the inner products of a's rows and b's, and how they differ between lanes. */
    void (*square_lanes)(ub_rows a, ub_rows b, size_t width, ub_lane_sums sums);
} ub_row_kernels;

UB_DECLARE_KERNELS(ub_row_kernels)

#endif
