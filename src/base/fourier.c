#include "base/fourier.h"

#include <kiss_fftr.h>

size_t ub_fourier_fast_length(size_t least) {
    return 2 * (size_t)kiss_fft_next_fast_size((int)(least + 1) / 2);
}

ub_fourier *ub_fourier_create(ub_arena *arena, size_t length, bool inverse) {
    size_t bytes = 0;
    kiss_fftr_alloc((int)length, inverse, NULL, &bytes);
    void *memory = ub_allocate(arena, bytes, 1);
    return memory != NULL ? (ub_fourier *)kiss_fftr_alloc((int)length, inverse, memory, &bytes)
                          : NULL;
}

void ub_fourier_forward(ub_fourier *plan, const float *frame, float *spectrum) {
    kiss_fftr((kiss_fftr_cfg)plan, frame, (kiss_fft_cpx *)spectrum);
}

void ub_fourier_inverse(ub_fourier *plan, const float *spectrum, float *frame) {
    kiss_fftri((kiss_fftr_cfg)plan, (const kiss_fft_cpx *)spectrum, frame);
}
