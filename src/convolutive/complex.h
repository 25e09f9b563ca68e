/* Complex linear algebra on UB_LANES independent problems at once, one in each lane. A series is
 * one value per frame. Nothing here knows what the lanes and frames stand for. */
#ifndef UB_COMPLEX_H
#define UB_COMPLEX_H

#include <stddef.h>

#include "base/isa.h"

typedef struct {
    float re[UB_LANES], im[UB_LANES];
} ub_complex;

typedef struct {
    float lane[UB_LANES];
} ub_real;

static inline ub_complex ub_one(void) {
    ub_complex value = {0};
    for (size_t lane = 0; lane < UB_LANES; lane++) {
        value.re[lane] = 1;
    }
    return value;
}

/* A vector that changes from frame to frame: element i is series[i][frame]. A delayed copy of a
 * series is a pointer before its start. */
typedef struct {
    const ub_complex *const *series;
    size_t size, frames;
} ub_stack;

/* Iterative projection (Ono 2011): the rows w that maximise 2 log |det W| - sum w V w^H, for a
 * weighted scatter V of each. Only the last `rank` elements of a row enter W. The others are its
 * taps, which a Cholesky factor eliminates, so that a sweep costs no more for them. */
typedef struct {
    size_t size, rank;
    size_t sources; /* rows with a scatter of their own. Any others share one more */
    size_t sweeps;
    const ub_complex *factors; /* of the scatters: size x size each */
    ub_complex *patterns;      /* rank x rank: the columns of W's inverse, as rows. Updated */
    ub_real *log_det;          /* log2 |det W|. Updated */
    ub_complex *rows;          /* result: sources x size */
    ub_real *movement;         /* result: the squared off-diagonal change of W in the first sweep */
    ub_complex *scratch;       /* rank */
} ub_projection;

typedef struct {
    /* The lower triangle (size x size) of the mean over frames of weight x x^H. */
    void (*scatter)(ub_stack x, const ub_real *weights, ub_complex *scatter);

    /* Replaces a lower triangle by L, with L L^H the matrix whose diagonal d is raised by
     * relative d + absolute. No pivot is let fall below that addition. */
    void (*cholesky)(size_t size, float relative, float absolute, ub_complex *matrix);

    /* row = row L^-1, for the first `size` rows and columns of a factor with rows `stride` long. */
    void (*divide)(size_t size, const ub_complex *factor, size_t stride, ub_complex *row);

    /* result[frame] = sum_i row[i] x[i][frame]. */
    void (*combine)(ub_stack x, const ub_complex *row, ub_complex *result);

    /* The squared length of x in each frame. Returns their mean. */
    ub_real (*power)(ub_stack x, ub_real *powers);

    /* The mean of log2 of positive values. */
    ub_real (*mean_log)(size_t count, const ub_real *values);

    void (*project)(const ub_projection *problem);
} ub_complex_kernels;

UB_DECLARE_KERNELS(ub_complex_kernels)

#endif
