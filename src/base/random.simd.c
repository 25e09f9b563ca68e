/* Box and Muller's transform on whole vectors. The generator's state is a counter, so no draw waits
 * for another, and the two functions are series that the compiler can spread over lanes. */
#include <string.h>

#include "base/random.h"
#include "base/simd.h"

UB_INLINE double from_bits(uint64_t bits) {
    double value = 0;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* Of an integer below 2^52, put into the mantissa of 2^52: most vector units cannot convert one. */
UB_INLINE double to_double(uint64_t integer) {
    return from_bits(0x4330000000000000U | integer) - 0x1p52;
}

/* The value of ub_uniform. */
UB_INLINE double uniform(ub_random *random) {
    const uint64_t bits = ub_random_bits(random) >> 11U;
    return to_double(bits >> 1U) * 0x1p-52 + to_double(bits & 1U) * 0x1p-53;
}

/* Of a positive normal number. */
UB_INLINE double logarithm(double value) {
    /* value = 2^exponent x mantissa, with the mantissa from sqrt(1/2) to sqrt(2). */
    const uint64_t root_half = 0x3FE6A09E667F3BCD, one = 0x3FF0000000000000;
    uint64_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    bits += one - root_half;
    const double exponent = to_double(bits >> 52U) - 1023;
    const double mantissa = from_bits((bits & 0x000FFFFFFFFFFFFFU) + root_half);
    /* log m = 2 (r + r^3 / 3 + r^5 / 5 ...). As |r| < 0.172, the eleventh term is 2e-17 of it. */
    const double ratio = (mantissa - 1) / (mantissa + 1);
    double series = 1.0 / 19;
#pragma GCC unroll 9
    for (int power = 17; power > 0; power -= 2) {
        series = series * (ratio * ratio) + 1.0 / power;
    }
    return exponent * M_LN2 + 2 * ratio * series;
}

/* cos(2 pi turns) for 0 to 1 turns, as the sine of an angle within pi / 2. There the twelfth term
 * of Taylor's series is 1e-18. */
UB_INLINE double cosine(double turns) {
    const double angle = 2 * M_PI * (fabs(turns - 0.5) - 0.25);
    double series = 1;
#pragma GCC unroll 10
    for (int power = 21; power > 1; power -= 2) {
        series = 1 - angle * angle * (1.0 / (power * (power - 1))) * series;
    }
    return angle * series;
}

static void gaussians(ub_random start, size_t stride, size_t count, double *values) {
    for (size_t i = 0; i < count; i++) {
        ub_random random = start;
        const double radius = sqrt(-2 * logarithm(1 - uniform(&random)));
        values[i] = radius * cosine(uniform(&random));
        start = ub_random_after(start, stride);
    }
}

UB_KERNELS(ub_random_kernels) = {gaussians};
