#include "prepare/highpass.h"

#include <math.h>

enum { SECTIONS = 2 };

/* Sections with the numerator gain (1 - 1/z)^2, in transposed direct form II. */
typedef struct {
    double gain[SECTIONS], first[SECTIONS], second[SECTIONS];
    double state[SECTIONS][2];
    double level; /* taken off the input, as if the filter had long been at rest there */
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

static filter design(double cutoff, double level) {
    const double warped = tan(M_PI * cutoff);
    filter made = {.level = level};
    for (size_t i = 0; i < SECTIONS; i++) {
        const double damping = 2 * cos(M_PI * (double)(2 * i + 1) / (4 * SECTIONS)) * warped;
        made.gain[i] = 1 / (1 + damping + warped * warped);
        made.first[i] = 2 * (warped * warped - 1) * made.gain[i];
        made.second[i] = (1 - damping + warped * warped) * made.gain[i];
    }
    return made;
}

static inline double advance(filter *self, double value) {
    value -= self->level;
    for (size_t i = 0; i < SECTIONS; i++) {
        const double input = self->gain[i] * value;
        value = input + self->state[i][0];
        self->state[i][0] = self->state[i][1] - 2 * input - self->first[i] * value;
        self->state[i][1] = input - self->second[i] * value;
    }
    return value;
}

/* Each end is mirrored for three periods of the cutoff, over which the filter settles. */
void ub_highpass(double cutoff, double *values, size_t count, double *scratch) {
    const size_t margin = (size_t)fmin(3 / cutoff, (double)(count - 1));
    for (size_t i = 0; i < margin; i++) {
        scratch[i] = values[count - 2 - i];
    }
    filter pass = design(cutoff, values[margin]);
    for (size_t i = margin; i > 0; i--) {
        advance(&pass, values[i]);
    }
    for (size_t i = 0; i < count; i++) {
        values[i] = advance(&pass, values[i]);
    }
    for (size_t i = 0; i < margin; i++) {
        scratch[i] = advance(&pass, scratch[i]);
    }
    pass = design(cutoff, margin > 0 ? scratch[margin - 1] : values[0]);
    for (size_t i = margin; i-- > 0;) {
        advance(&pass, scratch[i]);
    }
    for (size_t i = count; i-- > 0;) {
        values[i] = advance(&pass, values[i]);
    }
}

typedef struct {
    const ub_signal *signal;
    double cutoff;
    double *scratch; /* per worker: two rows */
} filtering;

static void filter_row(void *context, size_t row, size_t worker) {
    const filtering *work = context;
    const ub_timeline *timeline = &work->signal->timeline;
    const size_t width = ub_timeline_width(timeline);
    float *values = ub_signal_row(work->signal, row);
    double *in_order = work->scratch + worker * 2 * width;
    for (size_t t = 0; t < width; t++) {
        in_order[t % UB_LANES * timeline->steps + t / UB_LANES] = values[t];
    }
    for (size_t i = 0; i < timeline->segments; i++) {
        ub_highpass(work->cutoff, in_order + timeline->segment[i].packed,
                    timeline->segment[i].length, in_order + width);
    }
    for (size_t t = 0; t < width; t++) {
        values[t] = (float)in_order[t % UB_LANES * timeline->steps + t / UB_LANES];
    }
    ub_signal_fill_history(work->signal, row);
}

unbraid_status ub_signal_highpass(ub_job *job, const ub_signal *signal, double cutoff) {
    ub_arena arena = {0};
    const size_t size = ub_pool_size(job->pool) * 2 * ub_timeline_width(&signal->timeline);
    filtering work = {signal, cutoff, UB_NEW(&arena, size, double)};
    if (arena.failed) {
        return UB_NO_MEMORY(job->error);
    }
    ub_parallel(job->pool, signal->rows, filter_row, &work);
    ub_release(&arena);
    return UNBRAID_OK;
}
