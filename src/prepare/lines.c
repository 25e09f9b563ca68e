#include "prepare/lines.h"

#include <math.h>
#include <string.h>

#include "base/fourier.h"
#include "base/order.h"

/* The mains drift, so a longer frame would not make their lines narrower. */
enum { LONGEST_FRAME = 16384 };

/* The floor is the median of each of so many bands, which have at least so many frequencies. */
enum { MOST_BANDS = 32, LEAST_BAND = 32 };

/* Over the floor. Where one source fills a band, chance passes this in one frequency of 250. */
static const double LINE_HEIGHT = 8;

/* Hum that swells, or jumps between epochs, has wide skirts. So the strongest line takes this part
 * of all frequencies on each side down with it. Gently, as an empty band would mislead a model of
 * time. */
enum { SKIRT_PARTS = 32 };

/* Of the frames' squared windows, summed. Dividing by less would raise what the lines leave. */
static const float LEAST_COVER = 0.1F;

typedef struct {
    const ub_signal *signal, *copy;
    bool all;                /* or only the strongest line */
    size_t span, size, bins; /* of a frame: its samples, with padding, and its frequencies */
    size_t *places;          /* span: of the present frame's samples in a row */
    float *window;           /* span */
    float *spectra;          /* rows x 2 bins */
    float *frames;           /* per worker: size */
    ub_fourier **plans;      /* per worker: forward and inverse */
    double *powers, *sorted; /* bins */
    float *gains;            /* bins */
} line_filter;

static void analyse_row(void *context, size_t row, size_t worker) {
    const line_filter *self = context;
    const float *values = ub_signal_row(self->signal, row);
    float *frame = self->frames + worker * self->size;
    for (size_t t = 0; t < self->size; t++) {
        frame[t] = t < self->span ? self->window[t] * values[self->places[t]] : 0;
    }
    ub_fourier_forward(self->plans[2 * worker], frame, self->spectra + row * 2 * self->bins);
}

static void mark_around(const line_filter *self, size_t centre, size_t reach) {
    for (size_t k = centre - ub_min(reach, centre); k <= centre + reach && k < self->bins; k++) {
        self->gains[k] = 0;
    }
}

/* A source that repeats has its strong lines lowest, and mostly under the mains. So a line counts
 * by the upper edge of its skirt. */
static double weigh_as_hum(const line_filter *self, size_t k) {
    return (double)k + (double)self->bins / SKIRT_PARTS;
}

/* Returns whether there is any. */
static bool mark_lines(const line_filter *self) {
    const size_t bins = self->bins;
    const size_t bands = ub_max(ub_min(bins / LEAST_BAND, MOST_BANDS), 1);
    memset(self->powers, 0, bins * sizeof *self->powers);
    for (size_t k = 0; k < bins; k++) {
        self->gains[k] = 1 / (float)self->size;
    }
    for (size_t row = 0; row < self->copy->rows; row++) {
        const float *spectrum = self->spectra + row * 2 * bins;
        for (size_t k = 0; k < bins; k++) {
            self->powers[k] +=
                spectrum[2 * k] * spectrum[2 * k] + spectrum[2 * k + 1] * spectrum[2 * k + 1];
        }
    }
    memcpy(self->sorted, self->powers, bins * sizeof *self->powers);
    size_t strongest = bins;
    double highest = 0;
    for (size_t band = 0; band < bands; band++) {
        const size_t first = band * bins / bands;
        const size_t end = (band + 1) * bins / bands;
        const double level = ub_median(end - first, self->sorted + first);
        for (size_t k = first; k < end; k++) {
            if (self->powers[k] > LINE_HEIGHT * level) {
                if (self->all) {
                    mark_around(self, k, 1);
                }
                const double height = self->powers[k] * (self->all ? 1 : weigh_as_hum(self, k));
                strongest = height > highest ? k : strongest;
                highest = fmax(highest, height);
            }
        }
    }
    for (size_t k = 0; strongest < bins && k < bins; k++) {
        const double distance = ((double)k - (double)strongest) / (double)bins * SKIRT_PARTS;
        self->gains[k] *= (float)(1 - 1 / (1 + distance * distance));
    }
    return strongest < bins;
}

static void synthesise_row(void *context, size_t row, size_t worker) {
    const line_filter *self = context;
    float *spectrum = self->spectra + row * 2 * self->bins;
    float *frame = self->frames + worker * self->size;
    float *values = ub_signal_row(self->copy, row);
    for (size_t i = 0; i < 2 * self->bins; i++) {
        spectrum[i] *= self->gains[i / 2];
    }
    ub_fourier_inverse(self->plans[2 * worker + 1], spectrum, frame);
    for (size_t t = 0; t < self->span; t++) {
        values[self->places[t]] += self->window[t] * frame[t];
    }
}

/* Frames overlap by half or more. `cover` (a row) sums their squared windows. */
static bool filter_frames(ub_pool *pool, line_filter *self, float *cover) {
    const ub_timeline *timeline = &self->copy->timeline;
    const size_t spare = ub_timeline_width(timeline) - self->span;
    const size_t hops = ub_divide_up(2 * spare, self->span);
    bool found = false;
    for (size_t hop = 0; hop <= hops; hop++) {
        for (size_t t = 0; t < self->span; t++) {
            self->places[t] = ub_timeline_place(timeline, hop * spare / ub_max(hops, 1) + t);
            cover[self->places[t]] += self->window[t] * self->window[t];
        }
        ub_parallel(pool, self->copy->rows, analyse_row, self);
        found = mark_lines(self) || found;
        ub_parallel(pool, self->copy->rows, synthesise_row, self);
    }
    return found;
}

static line_filter create_filter(ub_arena *arena, size_t workers, const ub_signal *signal,
                                 const ub_signal *copy) {
    const size_t span = ub_min(ub_timeline_width(&copy->timeline), LONGEST_FRAME);
    const size_t size = ub_fourier_fast_length(span);
    const size_t bins = size / 2 + 1;
    const line_filter self = {.signal = signal,
                              .copy = copy,
                              .span = span,
                              .size = size,
                              .bins = bins,
                              .places = UB_NEW(arena, span, size_t),
                              .window = UB_NEW(arena, span, float),
                              .spectra = UB_UNSET(arena, copy->rows * 2 * bins, float),
                              .frames = UB_NEW(arena, workers * size, float),
                              .plans = UB_NEW(arena, 2 * workers, ub_fourier *),
                              .powers = UB_NEW(arena, bins, double),
                              .sorted = UB_NEW(arena, bins, double),
                              .gains = UB_NEW(arena, bins, float)};
    for (size_t i = 0; i < 2 * workers && !arena->failed; i++) {
        self.plans[i] = ub_fourier_create(arena, size, i % 2);
    }
    for (size_t t = 0; t < span && !arena->failed; t++) {
        self.window[t] = sinf((float)M_PI * ((float)t + 0.5F) / (float)span);
    }
    return self;
}

unbraid_status ub_remove_lines(ub_job *job, const ub_signal *signal, bool all,
                               const ub_signal *copy, float *usable) {
    const size_t width = ub_timeline_width(&copy->timeline);
    ub_arena arena = {0};
    line_filter self = create_filter(&arena, ub_pool_size(job->pool), signal, copy);
    self.all = all;
    float *cover = UB_NEW(&arena, width, float);
    if (arena.failed) {
        ub_release(&arena);
        return UB_NO_MEMORY(job->error);
    }
    for (size_t row = 0; row < copy->rows; row++) {
        memset(ub_signal_row(copy, row), 0, width * sizeof(float));
    }
    const bool found = filter_frames(job->pool, &self, cover);
    for (size_t t = 0; t < width; t++) {
        usable[t] = (float)(found && cover[t] > LEAST_COVER && copy->timeline.age[t] >= 0);
        cover[t] = 1 / fmaxf(cover[t], LEAST_COVER);
    }
    for (size_t row = 0; row < copy->rows; row++) {
        float *values = ub_signal_row(copy, row);
        ub_row_kernels_for(ub_best_isa())->product(values, cover, width, values);
    }
    ub_release(&arena);
    return UNBRAID_OK;
}
