/* Seeded random numbers that are the same on every platform. */
#ifndef UB_RANDOM_H
#define UB_RANDOM_H

#include <stddef.h>
#include <stdint.h>

#include "base/isa.h"

typedef struct {
    uint64_t state;
} ub_random;

/* Streams of one seed are independent: give each task its own, and threads change nothing. */
ub_random ub_random_stream(uint64_t seed, uint64_t stream);

/* The stream as it will be after so many draws. */
static inline ub_random ub_random_after(ub_random random, uint64_t draws) {
    return (ub_random){random.state + draws * 0x9E3779B97F4A7C15U};
}

/* SplitMix64. */
static inline uint64_t ub_random_bits(ub_random *random) {
    *random = ub_random_after(*random, 1);
    uint64_t bits = random->state;
    bits = (bits ^ (bits >> 30U)) * 0xBF58476D1CE4E5B9U;
    bits = (bits ^ (bits >> 27U)) * 0x94D049BB133111EBU;
    return bits ^ (bits >> 31U);
}

/* In [0, 1). */
static inline double ub_uniform(ub_random *random) {
    return (double)(ub_random_bits(random) >> 11U) * 0x1p-53;
}

enum { UB_GAUSSIAN_DRAWS = 2 };
double ub_gaussian(ub_random *random);

typedef struct {
    /* Sets values[i] to what ub_gaussian gives after i x stride draws, to within rounding. */
    void (*gaussians)(ub_random start, size_t stride, size_t count, double *values);
} ub_random_kernels;
UB_DECLARE_KERNELS(ub_random_kernels)

/* An index drawn in proportion to the weights, which need not sum to 1. */
size_t ub_categorical(ub_random *random, const double *weights, size_t count);

#endif
