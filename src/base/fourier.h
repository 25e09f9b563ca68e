/* The Fourier transform of real frames, by KissFFT. */
#ifndef UB_FOURIER_H
#define UB_FOURIER_H

#include "base/memory.h"

/* A plan holds scratch memory, so each worker needs its own. */
typedef struct ub_fourier ub_fourier;

/* The least length from this one on that is even, and has no prime factor above 5. */
size_t ub_fourier_fast_length(size_t least);

/* `length` is even. Check the arena. */
ub_fourier *ub_fourier_create(ub_arena *arena, size_t length, bool inverse);

/* `spectrum` holds length / 2 + 1 frequencies, real and imaginary parts in turn. Neither direction
 * scales, so a round trip multiplies by the length. */
void ub_fourier_forward(ub_fourier *plan, const float *frame, float *spectrum);
void ub_fourier_inverse(ub_fourier *plan, const float *spectrum, float *frame);

#endif
