/* A picture of an excerpt of sound over time and frequency. */
#ifndef UB_SPECTROGRAM_H
#define UB_SPECTROGRAM_H

#include <stdint.h>

#include "base/memory.h"

enum { UB_SPECTROGRAM_COLUMNS = 720, UB_SPECTROGRAM_ROWS = 160 };

typedef struct {
    size_t rows;
    double top;      /* the frequency above the last row, in cycles per sample */
    uint8_t *pixels; /* UB_SPECTROGRAM_COLUMNS x rows: from 0, 70 dB below the peak, to 255 */
} ub_spectrogram;

/* Of `count` 16-bit little-endian samples. Check the arena. */
ub_spectrogram ub_draw_spectrogram(ub_arena *arena, const uint8_t *sound, size_t count,
                                   double rate);

#endif
