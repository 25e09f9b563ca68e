/* The Fourier transform of one real frame in each lane. The frames lie as a signal's rows do, so
 * each butterfly is one vector operation, and nothing is transposed. That is several times as fast
 * as KissFFT on one frame after another. */
#ifndef UB_LANE_FOURIER_H
#define UB_LANE_FOURIER_H

#include <stddef.h>

#include "base/isa.h"

typedef struct {
    /* Fills `roots` (length) for frames of `length` steps: a power of two, from 4 on. */
    void (*plan)(size_t length, float *roots);

    /* `spectra` (length x UB_LANES) receives real and imaginary parts in turn, of the frequencies
     * under the highest. They are not scaled. */
    void (*transform)(size_t length, const float *roots, const float *frames, float *spectra);
} ub_lane_fourier_kernels;

UB_DECLARE_KERNELS(ub_lane_fourier_kernels)

#endif
