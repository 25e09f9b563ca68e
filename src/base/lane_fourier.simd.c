/* Even and odd samples make one complex frame of half the length. It is transformed by decimation
 * in time, and the two spectra are then parted and joined. */
#include "base/lane_fourier.h"

#include "base/simd.h"

/* Floats from one complex value of a lane to the next. */
enum { PITCH = 2 * UB_LANES };

typedef struct {
    ub_vector real, imaginary;
} complex_vector;

UB_INLINE complex_vector load(const float *place) {
    return (complex_vector){ub_load(place), ub_load(place + UB_LANES)};
}

UB_INLINE void store(float *place, ub_vector real, ub_vector imaginary) {
    ub_store(place, real);
    ub_store(place + UB_LANES, imaginary);
}

UB_INLINE complex_vector turn(complex_vector value, const float *root) {
    return (complex_vector){value.real * root[0] - value.imaginary * root[1],
                            value.real * root[1] + value.imaginary * root[0]};
}

static void plan(size_t length, float *roots) {
    for (size_t k = 0; k < length / 2; k++) {
        roots[2 * k] = (float)cos(2 * M_PI * (double)k / (double)length);
        roots[2 * k + 1] = (float)-sin(2 * M_PI * (double)k / (double)length);
    }
}

static void copy_bit_reversed(size_t count, const float *from, float *to) {
    for (size_t k = 0, reversed = 0; k < count; k++) {
        const complex_vector value = load(from + k * PITCH);
        store(to + reversed * PITCH, value.real, value.imaginary);
        reversed ^= count - (count >> (__builtin_ctzll(k + 1) + 1));
    }
}

static void transform_complex(size_t count, const float *roots, float *values) {
    for (size_t half = 1, skip = 2 * count; half < count; half *= 2, skip /= 2) {
        for (size_t first = 0; first < count; first += 2 * half) {
            for (size_t k = 0; k < half; k++) {
                float *low = values + (first + k) * PITCH;
                float *high = low + half * PITCH;
                const complex_vector even = load(low);
                const complex_vector odd = turn(load(high), roots + k * skip);
                store(low, even.real + odd.real, even.imaginary + odd.imaginary);
                store(high, even.real - odd.real, even.imaginary - odd.imaginary);
            }
        }
    }
}

static void join_halves(size_t count, const float *roots, float *values) {
    const complex_vector constant = load(values);
    store(values, constant.real + constant.imaginary, ub_splat(0));
    for (size_t k = 1; k <= count / 2; k++) {
        float *low = values + k * PITCH;
        float *high = values + (count - k) * PITCH;
        const complex_vector a = load(low);
        const complex_vector b = load(high);
        const complex_vector even = {(a.real + b.real) / 2, (a.imaginary - b.imaginary) / 2};
        const complex_vector odd =
            turn((complex_vector){(a.imaginary + b.imaginary) / 2, (b.real - a.real) / 2},
                 roots + 2 * k);
        store(high, even.real - odd.real, odd.imaginary - even.imaginary);
        store(low, even.real + odd.real, even.imaginary + odd.imaginary);
    }
}

static void transform(size_t length, const float *roots, const float *frames, float *spectra) {
    for (size_t lane = 0; lane < UB_LANES; lane += UB_WIDTH) {
        copy_bit_reversed(length / 2, frames + lane, spectra + lane);
        transform_complex(length / 2, roots, spectra + lane);
        join_halves(length / 2, roots, spectra + lane);
    }
}

UB_KERNELS(ub_lane_fourier_kernels) = {plan, transform};
