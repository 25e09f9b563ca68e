#include "report/measure/spectrum.h"

#include <math.h>

/* 256 frames leave an error of 0.3 dB, which is less than a plot shows. */
enum { SHORTEST = 16, MOST_FRAMES = 256 };

static size_t frames_in_run(size_t run, size_t length) {
    return run < length ? 0 : (run - length) / (length / 2) + 1;
}

static size_t count_frames(const uint8_t *marks, size_t samples, size_t length) {
    size_t frames = 0;
    for (size_t t = 0, end = 0; t < samples; t = end) {
        end = ub_marked_run_end(marks, t, samples);
        frames += marks[t] & UB_HIDDEN ? 0 : frames_in_run(end - t, length);
    }
    return frames;
}

/* The longest frame that fits most of the samples' runs, and fits six times in all. */
static size_t choose_length(const uint8_t *marks, size_t samples, size_t longest) {
    size_t by_octave[64] = {0};
    size_t shown = 0;
    for (size_t t = 0, end = 0; t < samples; t = end) {
        end = ub_marked_run_end(marks, t, samples);
        const size_t run = marks[t] & UB_HIDDEN ? 0 : end - t;
        by_octave[63 - __builtin_clzll(end - t)] += run;
        shown += run;
    }
    size_t length = 1;
    size_t in_shorter_runs = by_octave[0];
    for (size_t octave = 1; length < SHORTEST || (2 * length <= ub_min(longest, shown / 4) &&
                                                  2 * in_shorter_runs < shown);
         octave++) {
        length *= 2;
        in_shorter_runs += by_octave[octave];
    }
    return length;
}

static void place_frames(ub_welch *plan, const uint8_t *marks, size_t samples, size_t possible) {
    size_t placed = 0;
    size_t passed = 0;
    for (size_t t = 0, end = 0; t < samples; t = end) {
        end = ub_marked_run_end(marks, t, samples);
        const size_t here = marks[t] & UB_HIDDEN ? 0 : frames_in_run(end - t, plan->length);
        for (; placed < plan->frames; placed++) {
            const size_t next = (2 * placed + 1) * possible / (2 * plan->frames);
            if (next >= passed + here) {
                break;
            }
            plan->firsts[placed] = t + (next - passed) * (plan->length / 2);
        }
        passed += here;
    }
}

ub_welch ub_welch_plan(ub_arena *arena, const uint8_t *marks, size_t samples, size_t longest) {
    ub_welch plan = {.length = choose_length(marks, samples, longest)};
    const size_t possible = count_frames(marks, samples, plan.length);
    plan.frames = ub_min(possible, MOST_FRAMES);
    plan.firsts = UB_NEW(arena, plan.frames, size_t);
    plan.window = UB_NEW(arena, plan.length, float);
    if (arena->failed) {
        return plan;
    }
    place_frames(&plan, marks, samples, possible);
    for (size_t t = 0; t < plan.length; t++) {
        plan.window[t] = (float)pow(sin(M_PI * (double)t / (double)plan.length), 2);
    }
    return plan;
}

ub_welch_scratch ub_welch_scratch_create(ub_arena *arena, const ub_welch *plan) {
    return (ub_welch_scratch){.fourier = ub_fourier_create(arena, plan->length, false),
                              .frame = UB_NEW(arena, plan->length, float),
                              .spectrum = UB_NEW(arena, 2 * ub_welch_bins(plan), float)};
}

static void add_frame(const ub_welch *plan, const double *values, ub_welch_scratch scratch,
                      double *density) {
    double mean = 0;
    for (size_t t = 0; t < plan->length; t++) {
        mean += values[t];
    }
    mean /= (double)plan->length;
    for (size_t t = 0; t < plan->length; t++) {
        scratch.frame[t] = (float)(values[t] - mean) * plan->window[t];
    }
    ub_fourier_forward(scratch.fourier, scratch.frame, scratch.spectrum);
    /* A Hann window's squares sum to 3/8 of its length. */
    const double scale = 1 / (0.375 * (double)plan->length * (double)plan->frames);
    for (size_t k = 0; k < ub_welch_bins(plan); k++) {
        const double real = scratch.spectrum[2 * k];
        const double imaginary = scratch.spectrum[2 * k + 1];
        const double sides = k == 0 || 2 * k == plan->length ? 1 : 2;
        density[k] += sides * scale * (real * real + imaginary * imaginary);
    }
}

void ub_welch_add(const ub_welch *plan, const ub_stretch *stretch, ub_welch_scratch scratch,
                  double *density) {
    for (size_t i = 0; i < plan->frames; i++) {
        const size_t end = plan->firsts[i] + plan->length;
        if (end > stretch->first && end <= ub_stretch_end(stretch)) {
            add_frame(plan, stretch->values + ub_stretch_offset(stretch, plan->firsts[i]), scratch,
                      density);
        }
    }
}

double ub_welch_peak(const ub_welch *plan, const double *density) {
    const size_t bins = ub_welch_bins(plan);
    size_t best = 1;
    for (size_t k = 2; k < bins; k++) {
        best = density[k] > density[best] ? k : best;
    }
    if (!(density[best] > 0)) {
        return NAN;
    }
    double shift = 0;
    if (best > 1 && best + 1 < bins) {
        /* Exact for a tone under a Hann window. */
        const double below = sqrt(density[best - 1]);
        const double above = sqrt(density[best + 1]);
        shift = 2 * (above - below) / (below + 2 * sqrt(density[best]) + above);
    }
    return ((double)best + shift) / (double)plan->length;
}
