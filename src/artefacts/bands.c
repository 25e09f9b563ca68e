#include "artefacts/bands.h"

#include <math.h>

/* Hz. A frame of 16 ms places the edge of a blink or of a heart's spike; most of a blink lies below
 * 4 Hz. A recording slower than the frames is treated as if it had their rate. */
static const double FRAME_RATE = 64, LOWEST_BAND = 4;

static double working_rate(double rate) {
    return fmax(rate, FRAME_RATE);
}

size_t ub_band_count(double rate) {
    return (size_t)round(log2(working_rate(rate) / LOWEST_BAND));
}

ub_frames ub_frames_create(ub_arena *arena, const ub_trace *trace) {
    const double rate = working_rate(trace->rate);
    ub_frames frames = {trace, ub_band_count(rate), .length = (size_t)round(rate / FRAME_RATE)};
    frames.rate = rate / (double)frames.length;
    for (ub_run run = {0}; ub_next_run(trace, &run);) {
        frames.count += ub_divide_up(run.length, frames.length);
    }
    frames.starts = UB_NEW(arena, frames.count + 1, uint8_t);
    size_t frame = 0;
    for (ub_run run = {0}; !arena->failed && ub_next_run(trace, &run);) {
        frames.starts[frame] = 1;
        frame += ub_divide_up(run.length, frames.length);
        frames.starts[frame] = 1;
    }
    return frames;
}

double ub_band_top(const ub_frames *frames, size_t band) {
    return ldexp(working_rate(frames->trace->rate), -1 - (int)band);
}

double ub_band_values(const ub_frames *frames, size_t band) {
    return (band + 1 < frames->bands ? 1 : 2) * ub_band_top(frames, band) / frames->rate;
}

/* values[t], with the run mirrored at both ends as often as it takes. */
static inline double mirrored(const double *values, ptrdiff_t t, ptrdiff_t length) {
    if (t < 0 || t >= length) {
        t = (t < 0 ? -1 - t : t) % (2 * length);
        t = t < length ? t : 2 * length - 1 - t;
    }
    return values[t];
}

/* The undecimated wavelet transform with Deslauriers and Dubuc's half-band filter. It passes
 * cubics, so a slow wave stays out of the fast bands; and it is short, so a spike does not ring. */
void ub_split_band(const ub_frames *frames, size_t band, double *wide, double *narrow) {
    const ptrdiff_t step = (ptrdiff_t)1 << band;
    for (ub_run run = {0}; ub_next_run(frames->trace, &run);) {
        double *x = wide + run.first;
        double *low = narrow + run.first;
        const ptrdiff_t n = (ptrdiff_t)run.length;
        for (ptrdiff_t t = 0; t < n; t++) {
            const double inner = mirrored(x, t - step, n) + mirrored(x, t + step, n);
            const double outer = mirrored(x, t - 3 * step, n) + mirrored(x, t + 3 * step, n);
            low[t] = (16 * x[t] + 9 * inner - outer) / 32;
        }
        for (ptrdiff_t t = 0; t < n; t++) {
            x[t] -= low[t];
        }
    }
}

void ub_frame_means(const ub_frames *frames, const double *values, bool squared, double *means) {
    for (ub_run run = {0}; ub_next_run(frames->trace, &run);) {
        for (size_t first = 0; first < run.length; first += frames->length) {
            const double *frame = values + run.first + first;
            const size_t length = ub_min(frames->length, run.length - first);
            double sum = 0;
            for (size_t t = 0; t < length; t++) {
                sum += squared ? frame[t] * frame[t] : frame[t];
            }
            *means++ = sum / (double)length;
        }
    }
}

void ub_frames_to_samples(const ub_frames *frames, const double *means, double *values) {
    for (ub_run run = {0}; ub_next_run(frames->trace, &run);) {
        const size_t last = (run.length - 1) / frames->length;
        for (size_t t = 0; t < run.length; t++) {
            const double place = ((double)t + 0.5) / (double)frames->length - 0.5;
            const size_t before = place > 0 ? (size_t)place : 0;
            const double change = place > 0 ? means[ub_min(before + 1, last)] - means[before] : 0;
            values[run.first + t] = means[before] + (place - (double)before) * change;
        }
        means += last + 1;
    }
}
