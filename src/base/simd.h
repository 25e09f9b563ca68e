/* Vectors of the native width, for *.simd.c files alone. A row of UB_LANES floats is UB_PARTS
 * vectors. */
#ifndef UB_SIMD_H
#define UB_SIMD_H

#ifdef __x86_64__
#include <immintrin.h>
#else
#include <arm_neon.h>
#endif
#include <math.h>
#include <stddef.h>
#include <stdint.h>

#include "base/isa.h"

#if defined(__AVX512F__)
#define UB_WIDTH 16
#define UB_MAXIMUM _mm512_max_ps
#define UB_SQRT _mm512_sqrt_ps
#define UB_ZIP_LOW _mm512_unpacklo_ps
#define UB_ZIP_HIGH _mm512_unpackhi_ps
#elif defined(__AVX2__)
#define UB_WIDTH 8
#define UB_MAXIMUM _mm256_max_ps
#define UB_SQRT _mm256_sqrt_ps
#define UB_ZIP_LOW _mm256_unpacklo_ps
#define UB_ZIP_HIGH _mm256_unpackhi_ps
#elif defined(__x86_64__)
#define UB_WIDTH 4
#define UB_MAXIMUM _mm_max_ps
#define UB_SQRT _mm_sqrt_ps
#define UB_ZIP_LOW _mm_unpacklo_ps
#define UB_ZIP_HIGH _mm_unpackhi_ps
#else
#define UB_WIDTH 4
#define UB_MAXIMUM(a, b) vbslq_f32(vcgtq_f32(a, b), a, b) /* vmaxq_f32 would keep any NaN */
#define UB_SQRT vsqrtq_f32
#define UB_ZIP_LOW vzip1q_f32
#define UB_ZIP_HIGH vzip2q_f32
#endif

#define UB_PARTS (UB_LANES / UB_WIDTH)

/* This instruction set's table, to use and to define: UB_OWN(name) is name_avx2, say. */
#define UB_JOIN_NOW(name, suffix) name##_##suffix
#define UB_JOIN(name, suffix) UB_JOIN_NOW(name, suffix)
#define UB_OWN(name) UB_JOIN(name, UB_ISA_NAME)
#define UB_KERNELS(name) const name UB_OWN(name)

/* For loops over a size that the caller makes constant, so that they unroll into registers. */
#define UB_INLINE static inline __attribute__((always_inline))

/* Runs `statement` with `name` equal to `size`, as a constant if it is a common number of states.
 */
#define UB_CONSTANT_CASE(value, name, statement)                                                   \
    case value: {                                                                                  \
        const size_t name = value;                                                                 \
        statement;                                                                                 \
    } break;
#define UB_WITH_CONSTANT(size, name, statement)                                                    \
    switch (size) {                                                                                \
        UB_CONSTANT_CASE(1, name, statement)                                                       \
        UB_CONSTANT_CASE(2, name, statement)                                                       \
        UB_CONSTANT_CASE(3, name, statement)                                                       \
        UB_CONSTANT_CASE(4, name, statement)                                                       \
        UB_CONSTANT_CASE(6, name, statement)                                                       \
        UB_CONSTANT_CASE(8, name, statement)                                                       \
    default: {                                                                                     \
        const size_t name = size;                                                                  \
        statement;                                                                                 \
    }                                                                                              \
    }

typedef float ub_vector __attribute__((vector_size(UB_WIDTH * 4)));
typedef int32_t ub_mask __attribute__((vector_size(UB_WIDTH * 4)));
typedef uint32_t ub_bits __attribute__((vector_size(UB_WIDTH * 4)));
typedef float ub_unaligned __attribute__((vector_size(UB_WIDTH * 4), aligned(4)));

UB_INLINE ub_vector ub_load(const float *from) {
    return *(const ub_unaligned *)from;
}

UB_INLINE void ub_store(float *to, ub_vector value) {
    *(ub_unaligned *)to = value;
}

UB_INLINE ub_vector ub_splat(float value) {
    return value - (ub_vector){0};
}

/* `value` where the mask is set, else 0. */
UB_INLINE ub_vector ub_where(ub_mask mask, ub_vector value) {
    return (ub_vector)(mask & (ub_mask)value);
}

UB_INLINE ub_vector ub_select(ub_mask mask, ub_vector yes, ub_vector no) {
    return (ub_vector)((mask & (ub_mask)yes) | (~mask & (ub_mask)no));
}

/* `b` where either is NaN. */
UB_INLINE ub_vector ub_maximum(ub_vector a, ub_vector b) {
    return UB_MAXIMUM(a, b);
}

UB_INLINE ub_vector ub_sqrt(ub_vector value) {
    return UB_SQRT(value);
}

/* 2^value for values from -125 to 125, to a relative 2e-7. */
UB_INLINE ub_vector ub_exp2_inline(ub_vector value) {
    const float rounder = 0x1.8p23F; /* adding it leaves the nearest integer in the lowest bits */
    const ub_vector shifted = value + rounder;
    const ub_vector fraction = value - (shifted - rounder);
    /* The minimax polynomial on [-1/2, 1/2] that is exact at 0. */
    ub_vector power = 0.00967151299F + 0.00132647273F * fraction;
    power = 0.0555073358F + power * fraction;
    power = 0.240222424F + power * fraction;
    power = 0.693147004F + power * fraction;
    power = 1.0F + power * fraction;
    return (ub_vector)((ub_bits)power + ((ub_bits)shifted << 23U));
}

/* Within 3 units in the last place. Subnormal numbers count as 0, as they do in every task. */
UB_INLINE ub_vector ub_log2(ub_vector value) {
    /* value = 2^exponent x mantissa, with the mantissa from sqrt(1/2) to sqrt(2). */
    const uint32_t root_half = 0x3F3504F3;
    const ub_bits above = (ub_bits)value - root_half;
    const ub_vector exponent = __builtin_convertvector((ub_mask)above >> 23, ub_vector);
    const ub_vector mantissa = (ub_vector)((above & 0x007FFFFFU) + root_half);
    /* log m = 2 (r + r^3 / 3 + r^5 / 5 ...). As |r| < 0.172, the sixth term is 2e-9 of the sum. */
    const ub_vector ratio = (mantissa - 1) / (mantissa + 1), square = ratio * ratio;
    const float scale = (float)(2 * M_LOG2E);
    ub_vector series = scale / 7 + scale / 9 * square;
    series = scale / 5 + series * square;
    series = scale / 3 + series * square;
    series = scale + series * square;
    const ub_vector small = ub_select(value >= 0, ub_splat(-INFINITY), ub_splat(NAN));
    const ub_vector large = ub_select(value < INFINITY, exponent + series * ratio, value);
    return ub_select(value >= 0x1p-126F, large, small);
}

/* By halves, so that the additions do not wait for each other. */
UB_INLINE double ub_total(ub_vector value) {
    double sums[UB_WIDTH / 2];
    for (size_t i = 0; i < UB_WIDTH / 2; i++) {
        sums[i] = (double)value[i] + value[i + UB_WIDTH / 2];
    }
    for (size_t half = UB_WIDTH / 4; half > 0; half /= 2) {
        for (size_t i = 0; i < half; i++) {
            sums[i] += sums[i + half];
        }
    }
    return sums[0];
}

#endif
