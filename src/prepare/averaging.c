#include "prepare/averaging.h"

#include <math.h>

#include "base/linalg.h"

/* Fewer means than this leave the models too little to learn from. */
enum { LEAST_MEANS = 480, MEANS_PER_SOURCE = 80, LONGEST_SPAN = 32 };

/* Two sources with fewer independent values than this correlate by over a tenth, by chance. */
static const double FEW_VALUES = 100;

/* The most of a source's power that may change in one sample, which is then lost to the means. More
 * is as likely a source under drift as it is noise. */
static const double FAST_SHARE = 0.05;
static const double SPAN_SHARE = 0.5;

/* A trend changes as little as a sine of so many cycles, over an outline of so many points. */
static const double FEW_SWINGS = 6;
enum { OUTLINE = 128 };

/* The share of a row's power that changes over `lag` samples: for a Gaussian, one less the
 * correlation. It is measured by sizes and not by squares, so that a few jumps count for little. */
static double changed_share(const ub_signal *signal, size_t row, size_t lag) {
    const float *values = ub_signal_row(signal, row);
    const float *earlier = values - lag * UB_LANES;
    float changes[UB_LANES] = {0};
    float sizes[UB_LANES] = {0};
    for (size_t t = 0; t < ub_timeline_width(&signal->timeline); t += UB_LANES) {
        for (size_t lane = 0; lane < UB_LANES; lane++) {
            const float live = (float)(signal->timeline.age[t + lane] >= (float)lag);
            changes[lane] += live * fabsf(values[t + lane] - earlier[t + lane]);
            sizes[lane] += live * fabsf(values[t + lane]);
        }
    }
    double change = 0;
    double size = 0;
    for (size_t lane = 0; lane < UB_LANES; lane++) {
        change += changes[lane];
        size += sizes[lane];
    }
    return size > 0 ? pow(change / size, 2) / 2 : 1;
}

static bool all_are_steady(const ub_signal *signal, size_t lag, double most) {
    bool steady = true;
    for (size_t row = 0; steady && row < signal->rows; row++) {
        steady = changed_share(signal, row, lag) < most;
    }
    return steady;
}

static size_t count_slowest(const ub_signal *sources, size_t samples) {
    /* Short enough that such a source has changed only in part. */
    const size_t lag = ub_min(samples / 128, UNBRAID_MAX_ORDER);
    size_t count = 0;
    for (size_t row = 0; row < sources->rows; row++) {
        count += changed_share(sources, row, lag) * (double)samples / (double)lag < FEW_VALUES;
    }
    return count;
}

size_t ub_averaging_span(const ub_signal *sources, size_t samples) {
    const size_t longest =
        ub_min(samples / ub_max(LEAST_MEANS, MEANS_PER_SOURCE * sources->rows), LONGEST_SPAN);
    size_t span = 1;
    if (longest < 2 || !all_are_steady(sources, 1, FAST_SHARE) ||
        count_slowest(sources, samples) < 2) {
        return span;
    }
    while (2 * span <= longest && all_are_steady(sources, 2 * span, SPAN_SHARE)) {
        span *= 2;
    }
    return span;
}

/* Fills the means (one row of the array each), marks those that follow a break, and returns their
 * number. */
static size_t average_held(const ub_signal *signal, size_t span, size_t most, double *means,
                           uint8_t *starts) {
    const size_t held = ub_signal_held(signal);
    size_t count = 0;
    size_t taken = 0;
    bool broken = true;
    for (size_t t = 0; t < held * UB_LANES && count < most; t++) {
        const size_t place = t % held * UB_LANES + t / held;
        const float age = signal->timeline.age[place];
        if (age < 1 || (t % held == 0 && signal->unheld > 0)) {
            taken = 0;
            broken = true;
        }
        double *mean = means + count * signal->rows;
        for (size_t row = 0; row < signal->rows; row++) {
            mean[row] =
                (taken > 0 ? mean[row] : 0) + ub_signal_row(signal, row)[place] / (double)span;
        }
        taken += age >= 0;
        if (taken == span) {
            starts[count++] = broken;
            taken = 0;
            broken = false;
        }
    }
    return count;
}

unbraid_status ub_signal_average(ub_job *job, const ub_signal *signal, size_t span, size_t most,
                                 ub_signal *means) {
    const size_t n = signal->rows;
    most = ub_min(most, ub_signal_held(signal) * UB_LANES / span + 1);
    ub_arena arena = {0};
    double *values = UB_NEW(&arena, most * n, double);
    uint8_t *starts = UB_NEW(&arena, most, uint8_t);
    double *identity = UB_NEW(&arena, n * n, double);
    const ub_packing packing = {.starts = starts,
                                .mean = UB_NEW(&arena, n, double),
                                .matrix = identity,
                                .rows = n,
                                .whole = true};
    unbraid_status status = arena.failed ? UB_NO_MEMORY(job->error) : UNBRAID_OK;
    *means = (ub_signal){0};
    if (status == UNBRAID_OK) {
        ub_identity(n, identity);
        const unbraid_data data = {.values = values,
                                   .type = UNBRAID_FLOAT64,
                                   .samples = average_held(signal, span, most, values, starts),
                                   .channels = n};
        status = ub_signal_pack(job, &data, &packing, means);
    }
    ub_release(&arena);
    return status;
}

/* Fills an outline (rows x OUTLINE): sums of a few samples, at even distances. */
static void draw_outline(const ub_signal *signal, double *outline) {
    enum { CELLS = OUTLINE / UB_LANES, MOST_STEPS = 32 };
    const size_t steps = ub_signal_held(signal);
    for (size_t i = 0; i < signal->rows * CELLS; i++) {
        const float *values =
            ub_signal_row(signal, i / CELLS) + i % CELLS * steps / CELLS * UB_LANES;
        double *sums = outline + i / CELLS * OUTLINE + i % CELLS;
        for (size_t t = 0; t < ub_min(steps / CELLS, MOST_STEPS) * UB_LANES; t++) {
            sums[t % UB_LANES * CELLS] += values[t];
        }
    }
}

unbraid_status ub_find_trends(ub_job *job, const ub_signal *signal, const double *unmixing,
                              bool *trends) {
    const size_t n = signal->rows;
    ub_arena arena = {0};
    double *outline = UB_NEW(&arena, 2 * n * OUTLINE, double);
    if (outline == NULL) {
        return UB_NO_MEMORY(job->error);
    }
    draw_outline(signal, outline + n * OUTLINE);
    ub_multiply(UB_NN, n, OUTLINE, n, unmixing, outline + n * OUTLINE, outline);
    for (size_t i = 0; i < n; i++) {
        const double *values = outline + i * OUTLINE;
        double change = 0;
        for (size_t t = 1; t < OUTLINE; t++) {
            change += pow(values[t] - values[t - 1], 2);
        }
        trends[i] =
            change < pow(2 * M_PI * FEW_SWINGS / OUTLINE, 2) * ub_dot(OUTLINE, values, values);
    }
    ub_release(&arena);
    return UNBRAID_OK;
}
