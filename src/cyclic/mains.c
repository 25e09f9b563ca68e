/* A line's amplitude and phase are fitted in overlapping Hann frames of a second, which follows the
 * grid's wander and makes a notch 2 Hz wide. */
#include "cyclic/mains.h"

/* The window's first zero is at 2 Hz, so this far from a line only the background shows. */
#define BESIDE_HZ 3.0

/* Without a line the power on it and beside it agree to a few tenths over a minute. */
#define LINE_OVER_BACKGROUND 2.5

/* With fewer hops, what is left of a strong line would pulse at their rate, like a heart. */
enum { HOPS_PER_FRAME = 6, HARMONICS = 3, TESTED_FRAMES = 24 };

/* Rows of `waves`: a windowed cosine and sine for each of the three frequencies. */
enum { ON = 0, BELOW = 2, ABOVE = 4, WAVES = 6 };

static void tabulate(const ub_leads *waves, size_t row, double hertz, const float *window) {
    const double step[2] = {cos(2 * M_PI * hertz / waves->rate),
                            sin(2 * M_PI * hertz / waves->rate)};
    double phasor[2] = {1, 0};
    for (size_t t = 0; t < waves->samples; t++) {
        ub_lead(waves, row)[t] = (float)phasor[0] * window[t];
        ub_lead(waves, row + 1)[t] = (float)phasor[1] * window[t];
        const double real = phasor[0] * step[0] - phasor[1] * step[1];
        phasor[1] = phasor[0] * step[1] + phasor[1] * step[0];
        phasor[0] = real;
    }
}

static float amplitude(const ub_leads *waves, size_t row, const float *frame) {
    return 4 * waves->kernels->dot(waves->samples, ub_lead(waves, row), frame) /
           (float)waves->samples;
}

/* The mean logarithm, so that no frame outweighs the others. */
static double log_power(const ub_leads *waves, size_t row, const float *lead, size_t count) {
    double sum = 0;
    for (size_t i = 0; i < TESTED_FRAMES; i++) {
        const float *frame = lead + i * (count - waves->samples) / (TESTED_FRAMES - 1);
        sum +=
            2 * log(hypotf(amplitude(waves, row, frame), amplitude(waves, row + 1, frame)) + 1e-20);
    }
    return sum / TESTED_FRAMES;
}

/* Frames are averaged under their windows, so the first and last stand alone at the ends. */
static void subtract_line(const ub_leads *waves, const float *window, const ub_leads *sums,
                          float *lead) {
    const size_t length = waves->samples, room = sums->samples - length;
    const size_t hops = ub_max(ub_divide_up(HOPS_PER_FRAME * room, length), 1);
    const float *cosine = ub_lead(waves, ON), *sine = ub_lead(waves, ON + 1);
    float *hum = ub_lead(sums, 0), *weights = ub_lead(sums, 1);
    ub_leads_clear(sums);
    for (size_t i = 0; i <= hops; i++) {
        const size_t first = i * room / hops;
        const float a = amplitude(waves, ON, lead + first),
                    b = amplitude(waves, ON + 1, lead + first);
        for (size_t t = 0; t < length; t++) {
            hum[first + t] += a * cosine[t] + b * sine[t];
            weights[first + t] += window[t];
        }
    }
    for (size_t t = 0; t < sums->samples; t++) {
        lead[t] -= hum[t] / weights[t];
    }
}

unbraid_status ub_remove_mains(ub_arena *scratch, const ub_leads *leads) {
    const size_t length = ub_samples_in(leads, 1);
    const ub_leads waves = ub_leads_create(scratch, WAVES, length, leads->rate);
    const ub_leads sums = ub_leads_like(scratch, leads, 2);
    float *window = UB_NEW(scratch, length, float);
    if (scratch->failed) {
        return UNBRAID_NO_MEMORY;
    }
    for (size_t t = 0; t < length; t++) {
        window[t] = (float)pow(sin(M_PI * ((double)t + 0.5) / (double)length), 2);
    }
    for (size_t line = 0; line < 2 * HARMONICS; line++) {
        const size_t harmonic = line / 2 + 1;
        const double hertz = (line % 2 ? 60.0 : 50.0) * (double)harmonic;
        if (2 * (hertz + BESIDE_HZ) > leads->rate) {
            continue;
        }
        tabulate(&waves, ON, hertz, window);
        tabulate(&waves, BELOW, hertz - BESIDE_HZ, window);
        tabulate(&waves, ABOVE, hertz + BESIDE_HZ, window);
        for (size_t row = 0; row < leads->rows; row++) {
            float *lead = ub_lead(leads, row);
            const double beside = (log_power(&waves, BELOW, lead, leads->samples) +
                                   log_power(&waves, ABOVE, lead, leads->samples)) /
                                  2;
            if (log_power(&waves, ON, lead, leads->samples) > beside + log(LINE_OVER_BACKGROUND)) {
                subtract_line(&waves, window, &sums, lead);
            }
        }
    }
    return UNBRAID_OK;
}
