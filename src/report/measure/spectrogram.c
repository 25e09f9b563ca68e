#include "report/measure/spectrogram.h"

#include <math.h>

#include "base/fourier.h"
#include "report/measure/traces.h"

/* Bins of about 40 Hz part a voice's harmonics, and the rows then reach past 5 kHz. */
static const double FRAME_SECONDS = 0.024, DEPTH_DB = 70;

static double sample_at(const uint8_t *sound, size_t count, size_t t) {
    return t < count ? (int16_t)(sound[2 * t] | (unsigned)sound[2 * t + 1] << 8U) : 0;
}

ub_spectrogram ub_draw_spectrogram(ub_arena *arena, const uint8_t *sound, size_t count,
                                   double rate) {
    const size_t length = 32 * (size_t)ceil(FRAME_SECONDS * rate / 32);
    const size_t rows = ub_min(UB_SPECTROGRAM_ROWS, length / 2);
    const size_t size = UB_SPECTROGRAM_COLUMNS * rows;
    const ub_spectrogram picture = {rows, (double)rows / (double)length,
                                    UB_NEW(arena, size, uint8_t)};
    ub_fourier *plan = ub_fourier_create(arena, length, false);
    float *window = UB_NEW(arena, length, float);
    float *frame = UB_NEW(arena, length, float);
    float *spectrum = UB_NEW(arena, length + 2, float);
    float *levels = UB_NEW(arena, size, float);
    if (arena->failed) {
        return picture;
    }
    for (size_t t = 0; t < length; t++) {
        window[t] = (float)(0.5 - 0.5 * cos(2 * acos(-1) * (double)t / (double)length));
    }
    float peak = 0;
    for (size_t column = 0; column < UB_SPECTROGRAM_COLUMNS; column++) {
        const size_t middle = (2 * column + 1) * count / (2 * UB_SPECTROGRAM_COLUMNS);
        const size_t first = middle - ub_min(middle, length / 2);
        for (size_t t = 0; t < length; t++) {
            frame[t] = window[t] * (float)sample_at(sound, count, first + t);
        }
        ub_fourier_forward(plan, frame, spectrum);
        for (size_t row = 0; row < rows; row++) {
            const float *value = spectrum + 2 * row;
            const float level = 10 * log10f(value[0] * value[0] + value[1] * value[1] + 1);
            levels[column * rows + row] = level;
            peak = fmaxf(peak, level);
        }
    }
    const double high = fmax(peak, DEPTH_DB);
    for (size_t i = 0; i < size; i++) {
        picture.pixels[i] = ub_height(levels[i], high - DEPTH_DB, high);
    }
    return picture;
}
