/* Complex vectors of the native width, for *.simd.c files alone. `lane` is a vector's first. */
#ifndef UB_COMPLEX_SIMD_H
#define UB_COMPLEX_SIMD_H

#include "base/simd.h"
#include "convolutive/complex.h"

typedef struct {
    ub_vector re, im;
} ub_pair;

UB_INLINE ub_pair ub_get(const ub_complex *from, size_t lane) {
    return (ub_pair){ub_load(from->re + lane), ub_load(from->im + lane)};
}

UB_INLINE void ub_put(ub_complex *to, size_t lane, ub_pair value) {
    ub_store(to->re + lane, value.re);
    ub_store(to->im + lane, value.im);
}

UB_INLINE ub_pair ub_times(ub_pair a, ub_vector factor) {
    return (ub_pair){a.re * factor, a.im * factor};
}

UB_INLINE ub_pair ub_conjugate(ub_pair a) {
    return (ub_pair){a.re, -a.im};
}

UB_INLINE ub_vector ub_norm(ub_pair a) {
    return a.re * a.re + a.im * a.im;
}

/* sum + a b and sum - a b, as four fused operations each. */
UB_INLINE ub_pair ub_plus(ub_pair sum, ub_pair a, ub_pair b) {
    return (ub_pair){sum.re + a.re * b.re - a.im * b.im, sum.im + a.re * b.im + a.im * b.re};
}

UB_INLINE ub_pair ub_minus(ub_pair sum, ub_pair a, ub_pair b) {
    return (ub_pair){sum.re - a.re * b.re + a.im * b.im, sum.im - a.re * b.im - a.im * b.re};
}

/* sum + a conj(b). */
UB_INLINE ub_pair ub_plus_inner(ub_pair sum, ub_pair a, ub_pair b) {
    return (ub_pair){sum.re + a.re * b.re + a.im * b.im, sum.im + a.im * b.re - a.re * b.im};
}

/* Replaces `row` by (L^-1 column)^H, for a factor L with rows `stride` long. Returns its squared
 * length. */
UB_INLINE ub_vector ub_solve_lower(size_t size, const ub_complex *factor, size_t stride,
                                   const ub_complex *column, size_t lane, ub_complex *row) {
    ub_vector squared = {0};
    for (size_t i = 0; i < size; i++) {
        const ub_complex *line = factor + i * stride;
        ub_pair sum = ub_get(column + i, lane);
        for (size_t k = 0; k < i; k++) {
            sum = ub_minus(sum, ub_get(line + k, lane), ub_conjugate(ub_get(row + k, lane)));
        }
        sum = ub_times(sum, 1.0F / ub_load(line[i].re + lane));
        ub_put(row + i, lane, ub_conjugate(sum));
        squared += ub_norm(sum);
    }
    return squared;
}

#endif
