/* Subnormal numbers take up to a hundred times as long, and the tails of posteriors are full of
 * them. Each thread has its own switch that treats them as zero, in inputs and results. */
#ifndef UB_SUBNORMALS_H
#define UB_SUBNORMALS_H

#include <stdint.h>

#if defined(__x86_64__)
#include <xmmintrin.h>

enum { UB_FLUSH_BITS = 0x8040 }; /* FTZ and DAZ, in MXCSR */

static inline uint64_t ub_float_mode(void) {
    return _mm_getcsr();
}

static inline void ub_set_float_mode(uint64_t mode) {
    _mm_setcsr((unsigned)mode);
}
#elif defined(__aarch64__)
enum { UB_FLUSH_BITS = 1 << 24 }; /* FZ, in FPCR */

static inline uint64_t ub_float_mode(void) {
    uint64_t mode = 0;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}

static inline void ub_set_float_mode(uint64_t mode) {
    __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory");
}
#else
#error "unbraid needs an x86-64 or a 64-bit ARM processor"
#endif

/* Returns the mode to give ub_set_float_mode afterwards. */
static inline uint64_t ub_flush_subnormals(void) {
    const uint64_t before = ub_float_mode();
    ub_set_float_mode(before | UB_FLUSH_BITS);
    return before;
}

#endif
