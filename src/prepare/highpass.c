#include "prepare/highpass.h"

#include <math.h>
#include <string.h>

/* Each sample waits for the one before it, so a signal's rows are filtered so many side by side. */
enum { SECTIONS = 2, ABREAST = 4 };

/* Sections with the numerator gain (1 - 1/z)^2, in transposed direct form II. */
typedef struct {
    double gain[SECTIONS], first[SECTIONS], second[SECTIONS];
    double state[SECTIONS][2][ABREAST];
    double level[ABREAST]; /* taken off the input, as if the filter had long been at rest there */
} filter;

unbraid_status ub_highpass_cutoff(double hertz, double rate, double *cutoff, unbraid_error *error) {
    if (rate <= 0) {
        return UB_FAIL(error, UNBRAID_BAD_SETTING,
                       "a high-pass at %g Hz needs the sampling rate, which is unknown", hertz);
    }
    if (2 * hertz >= rate) {
        return UB_FAIL(error, UNBRAID_BAD_SETTING,
                       "the high-pass at %g Hz must be below half the rate of %g Hz", hertz, rate);
    }
    *cutoff = hertz / rate;
    return UNBRAID_OK;
}

static filter design(double cutoff, size_t series, const double *levels) {
    const double warped = tan(M_PI * cutoff);
    filter made = {0};
    memcpy(made.level, levels, series * sizeof *levels);
    for (size_t i = 0; i < SECTIONS; i++) {
        const double damping = 2 * cos(M_PI * (double)(2 * i + 1) / (4 * SECTIONS)) * warped;
        made.gain[i] = 1 / (1 + damping + warped * warped);
        made.first[i] = 2 * (warped * warped - 1) * made.gain[i];
        made.second[i] = (1 - damping + warped * warped) * made.gain[i];
    }
    return made;
}

/* Filters one sample of each series. The result may be the input. */
static inline __attribute__((always_inline)) void advance(filter *self, size_t series,
                                                          const double *input, double *result) {
    double values[ABREAST];
    for (size_t k = 0; k < series; k++) {
        values[k] = input[k] - self->level[k];
    }
    for (size_t i = 0; i < SECTIONS; i++) {
        for (size_t k = 0; k < series; k++) {
            const double scaled = self->gain[i] * values[k];
            values[k] = scaled + self->state[i][0][k];
            self->state[i][0][k] = self->state[i][1][k] - 2 * scaled - self->first[i] * values[k];
            self->state[i][1][k] = scaled - self->second[i] * values[k];
        }
    }
    for (size_t k = 0; k < series; k++) {
        result[k] = values[k];
    }
}

/* Each end is mirrored for three periods of the cutoff, over which the filter settles. */
static size_t margin_of(double cutoff, size_t count) {
    return (size_t)fmin(3 / cutoff, (double)(count - 1));
}

/* `values` is count x series, and `mirror` has room for a margin of them. */
static inline __attribute__((always_inline)) void
filter_series(double cutoff, size_t series, double *values, size_t count, double *mirror) {
    const size_t margin = margin_of(cutoff, count);
    double unused[ABREAST];
    for (size_t i = 0; i < margin; i++) {
        memcpy(mirror + i * series, values + (count - 2 - i) * series, series * sizeof *values);
    }
    filter pass = design(cutoff, series, values + margin * series);
    for (size_t i = margin; i > 0; i--) {
        advance(&pass, series, values + i * series, unused);
    }
    for (size_t i = 0; i < count; i++) {
        advance(&pass, series, values + i * series, values + i * series);
    }
    for (size_t i = 0; i < margin; i++) {
        advance(&pass, series, mirror + i * series, mirror + i * series);
    }
    pass = design(cutoff, series, margin > 0 ? mirror + (margin - 1) * series : values);
    for (size_t i = margin; i-- > 0;) {
        advance(&pass, series, mirror + i * series, unused);
    }
    for (size_t i = count; i-- > 0;) {
        advance(&pass, series, values + i * series, values + i * series);
    }
}

void ub_highpass(double cutoff, double *values, size_t count, double *scratch) {
    filter_series(cutoff, 1, values, count, scratch);
}

typedef struct {
    const ub_signal *signal;
    double cutoff;
    double *scratch; /* per worker: ABREAST rows in the order of time, and a margin */
    size_t scratch_size;
} filtering;

/* Copies up to ABREAST rows to `in_order` (packed samples x ABREAST), or back. A few steps at a
 * time keep both sides in the cache. */
static inline __attribute__((always_inline)) void reorder(const ub_signal *signal, size_t first_row,
                                                          double *in_order, bool back) {
    enum { STEPS = 16 };
    const size_t steps = signal->timeline.steps;
    float *rows[ABREAST];
    for (size_t k = 0; k < ABREAST; k++) {
        rows[k] = ub_signal_row(signal, ub_min(first_row + k, signal->rows - 1));
    }
    for (size_t first = 0; first < steps; first += STEPS) {
        for (size_t lane = 0; lane < UB_LANES; lane++) {
            for (size_t step = first; step < ub_min(first + STEPS, steps); step++) {
                double *sample = in_order + (lane * steps + step) * ABREAST;
                for (size_t k = 0; k < ABREAST; k++) {
                    if (back) {
                        rows[k][step * UB_LANES + lane] = (float)sample[k];
                    } else {
                        sample[k] = rows[k][step * UB_LANES + lane];
                    }
                }
            }
        }
    }
}

static void filter_rows(void *context, size_t index, size_t worker) {
    const filtering *work = context;
    const ub_timeline *timeline = &work->signal->timeline;
    const size_t first = index * ABREAST;
    double *in_order = work->scratch + worker * work->scratch_size;
    reorder(work->signal, first, in_order, false);
    for (size_t i = 0; i < timeline->segments; i++) {
        filter_series(work->cutoff, ABREAST, in_order + timeline->segment[i].packed * ABREAST,
                      timeline->segment[i].length,
                      in_order + ub_timeline_width(timeline) * ABREAST);
    }
    reorder(work->signal, first, in_order, true);
    for (size_t row = first; row < ub_min(first + ABREAST, work->signal->rows); row++) {
        ub_signal_fill_history(work->signal, row);
    }
}

unbraid_status ub_signal_highpass(ub_job *job, const ub_signal *signal, double cutoff) {
    ub_arena arena = {0};
    const size_t width = ub_timeline_width(&signal->timeline);
    filtering work = {.signal = signal,
                      .cutoff = cutoff,
                      .scratch_size = (width + margin_of(cutoff, width)) * ABREAST};
    work.scratch = UB_NEW(&arena, ub_pool_size(job->pool) * work.scratch_size, double);
    if (arena.failed) {
        return UB_NO_MEMORY(job->error);
    }
    ub_parallel(job->pool, ub_divide_up(signal->rows, ABREAST), filter_rows, &work);
    ub_release(&arena);
    return UNBRAID_OK;
}
