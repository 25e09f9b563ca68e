/* Likelihoods too small for a float, for *.simd.c files. */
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

#endif
