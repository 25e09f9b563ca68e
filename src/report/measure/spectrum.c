#include "report/measure/spectrum.h"

#include <math.h>

#include "base/linalg.h"

/* 256 frames leave an error of 0.3 dB, which is less than a plot shows. */
enum { SHORTEST = 16, MOST_FRAMES = 256, BATCH = 16 };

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

/* Real input needs only this many of the first transform's frequencies. */
static size_t residues(const ub_welch *plan) {
    return plan->rows / 2 + 1;
}

/* With sample a columns + b and frequency k = p + rows q, the sum over a depends on p alone. */
static void fill_tables(const ub_welch *plan, float *cosines) {
    const size_t n = plan->length;
    const size_t columns = plan->columns;
    const size_t wrap = n - 1;
    const size_t to_sine = 3 * n / 4;
    for (size_t i = 0; i < n; i++) {
        cosines[i] = (float)cos(2 * M_PI * (double)i / (double)n);
        plan->window[i] = (1 - cosines[i]) / 2;
    }
    for (size_t p = 0; p < residues(plan); p++) {
        for (size_t a = 0; a < plan->rows; a++) {
            plan->down[2 * p * plan->rows + a] = cosines[a * columns * p & wrap];
            plan->down[(2 * p + 1) * plan->rows + a] = -cosines[(a * columns * p + to_sine) & wrap];
        }
        for (size_t b = 0; b < columns; b++) {
            float *of_real = plan->across + (2 * p * columns + b) * 2 * columns;
            float *of_imaginary = of_real + columns * 2 * columns;
            for (size_t q = 0; q < columns; q++) {
                const size_t angle = b * (p + plan->rows * q);
                of_real[q] = of_imaginary[columns + q] = cosines[angle & wrap];
                of_imaginary[q] = cosines[(angle + to_sine) & wrap];
                of_real[columns + q] = -of_imaginary[q];
            }
        }
    }
}

ub_welch ub_welch_plan(ub_arena *arena, const uint8_t *marks, size_t samples, size_t longest) {
    ub_welch plan = {.length = choose_length(marks, samples, longest), .columns = 2};
    while (8 * plan.columns * plan.columns <= plan.length) {
        plan.columns *= 2;
    }
    plan.rows = plan.length / plan.columns;
    const size_t possible = count_frames(marks, samples, plan.length);
    plan.frames = ub_min(possible, MOST_FRAMES);
    plan.firsts = UB_NEW(arena, plan.frames, size_t);
    plan.window = UB_NEW(arena, plan.length, float);
    plan.down = UB_NEW(arena, 2 * residues(&plan) * plan.rows, float);
    plan.across = UB_NEW(arena, residues(&plan) * 4 * plan.columns * plan.columns, float);
    float *cosines = UB_NEW(arena, plan.length, float);
    if (!arena->failed) {
        place_frames(&plan, marks, samples, possible);
        fill_tables(&plan, cosines);
    }
    return plan;
}

size_t ub_welch_scratch(const ub_welch *plan) {
    return BATCH * plan->columns * (plan->rows + 2 * residues(plan) + 2);
}

/* Lays a frame, less its mean and windowed, into columns of a matrix with this stride. */
static void take_frame(const ub_welch *plan, const double *values, float *matrix, size_t stride) {
    double sums[4] = {0};
    for (size_t t = 0; t < plan->length; t += 4) {
        for (size_t i = 0; i < 4; i++) {
            sums[i] += values[t + i];
        }
    }
    const double mean = (sums[0] + sums[1] + sums[2] + sums[3]) / (double)plan->length;
    for (size_t a = 0; a < plan->rows; a++) {
        for (size_t b = 0; b < plan->columns; b++) {
            const size_t t = a * plan->columns + b;
            matrix[a * stride + b] = (float)(values[t] - mean) * plan->window[t];
        }
    }
}

/* `scratch` starts with the frames side by side: rows x (count columns). */
static void add_batch(const ub_welch *plan, size_t count, float *scratch, double *density) {
    const size_t n = plan->length;
    const size_t columns = plan->columns;
    const size_t width = count * columns;
    float *halfway = scratch + plan->rows * width;
    float *terms = halfway + 2 * residues(plan) * width;
    /* A Hann window's squares sum to 3/8 of its length. */
    const double scale = 1 / (0.375 * (double)n * (double)plan->frames);
    ub_sgemm(UB_NN, 2 * residues(plan), width, plan->rows, 1, plan->down, plan->rows, scratch,
             width, 0, halfway, width);
    for (size_t p = 0; p < residues(plan); p++) {
        for (size_t part = 0; part < 2; part++) {
            ub_sgemm(UB_NN, count, 2 * columns, columns, 1, halfway + (2 * p + part) * width,
                     columns, plan->across + (2 * p + part) * 2 * columns * columns, 2 * columns,
                     (float)part, terms, 2 * columns);
        }
        /* Each frequency stands for its mirror image too, unless that has the same p. */
        const double weight = p == 0 || 2 * p == plan->rows ? scale : 2 * scale;
        for (size_t q = 0; q < columns; q++) {
            double power = 0;
            for (const float *term = terms + q; term < terms + 2 * width; term += 2 * columns) {
                power += (double)term[0] * term[0] + (double)term[columns] * term[columns];
            }
            const size_t k = p + plan->rows * q;
            density[ub_min(k, n - k)] += weight * power;
        }
    }
}

void ub_welch_add(const ub_welch *plan, const ub_stretch *stretch, float *scratch,
                  double *density) {
    size_t next = 0;
    size_t end = 0;
    for (size_t i = 0; i < plan->frames; i++) {
        next += plan->firsts[i] + plan->length <= stretch->first;
        end += plan->firsts[i] + plan->length <= ub_stretch_end(stretch);
    }
    for (; next < end; next += BATCH) {
        const size_t count = ub_min(BATCH, end - next);
        for (size_t i = 0; i < count; i++) {
            take_frame(plan, stretch->values + ub_stretch_offset(stretch, plan->firsts[next + i]),
                       scratch + i * plan->columns, count * plan->columns);
        }
        add_batch(plan, count, scratch, density);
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
