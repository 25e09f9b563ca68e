/* Likelihoods too small for a float, and sums too long for one, for *.simd.c files. */
#ifndef UB_PRODUCT_H
#define UB_PRODUCT_H

#include "base/simd.h"

/* A product of many numbers as mantissa x 2^exponent: one logarithm serves a whole stretch. */
typedef struct {
    ub_vector mantissa;
    ub_mask exponent;
} ub_long_product;

UB_INLINE ub_long_product ub_long_one(void) {
    return (ub_long_product){ub_splat(1), (ub_mask){0}};
}

UB_INLINE void ub_long_multiply(ub_long_product *product, ub_vector factor) {
    const ub_mask bits = (ub_mask)(product->mantissa * factor);
    product->exponent += (bits >> 23) - 127;
    product->mantissa = (ub_vector)((bits & 0x007FFFFF) | 0x3F800000);
}

/* Adds the log2 of each element to bits (UB_WIDTH). */
UB_INLINE void ub_long_add_bits(ub_long_product product, double *bits) {
    const ub_vector fraction = ub_log2(product.mantissa);
    for (size_t i = 0; i < UB_WIDTH; i++) {
        bits[i] += (double)product.exponent[i] + fraction[i];
    }
}

/* A compensated sum. */
typedef struct {
    ub_vector sum, lost;
} ub_long_sum;

UB_INLINE void ub_long_add(ub_long_sum *total, ub_vector term) {
    const ub_vector next = total->sum + term;
    total->lost += term - (next - total->sum);
    total->sum = next;
}

UB_INLINE double ub_long_total(ub_long_sum total) {
    return ub_total(total.sum) + ub_total(total.lost);
}

/* Takes their largest off some log2 values, and returns it. None falls below -80: see ub_markov. */
UB_INLINE ub_vector ub_subtract_largest(size_t count, ub_vector *values) {
    ub_vector largest = values[0];
    for (size_t k = 1; k < count; k++) {
        largest = ub_maximum(largest, values[k]);
    }
    for (size_t k = 0; k < count; k++) {
        values[k] = ub_maximum(values[k] - largest, ub_splat(-80));
    }
    return largest;
}

UB_INLINE void ub_exponentiate_rows(size_t rows, size_t width, float *values, size_t stride) {
    for (size_t k = 0; k < rows; k++) {
        for (size_t t = 0; t < width; t += UB_WIDTH) {
            ub_store(values + k * stride + t, ub_exp2_inline(ub_load(values + k * stride + t)));
        }
    }
}

#endif
