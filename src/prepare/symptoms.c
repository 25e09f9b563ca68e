#include "prepare/symptoms.h"

#include <math.h>

#include "base/fourier.h"
#include "base/statistics.h"
#include "prepare/traits.h"

/* The last 64 samples of a steady signal are hardly ever three times as loud as usual. */
enum { END_SAMPLES = 64 };
static const double LOUD_END = 3;

/* Three Laplace sources have about this, and more of them have less. */
static const double OUTLYING_SHARE = 0.04;

/* A sine window keeps a line within two bins of its peak. More rows add cost, and no certainty.
 */
enum { FRAME = 256, LINE_BINS = 3, MOST_ROWS = 32 };

/* A line is this far over the spectrum on either side, in each of so many parts of the recording.
 * A resonance of radius 0.9 is not. */
enum { PARTS = 4 };
static const double LINE_HEIGHT = 2;

bool ub_seems_coloured(const ub_signal *signal) {
    return ub_row_traits(&signal->timeline, ub_signal_row(signal, 0), 0).colour_test >
           UB_SIGNIFICANT;
}

static bool is_loud(const ub_signal *signal, const ub_segment *segment, bool at_end) {
    double power = 0;
    for (size_t t = 0; segment->length >= UB_END_PARTS * END_SAMPLES && t < END_SAMPLES; t++) {
        const size_t place = ub_place_in(&signal->timeline, segment, at_end, t);
        for (size_t row = 0; row < signal->rows; row++) {
            power += pow(ub_signal_row(signal, row)[place], 2);
        }
    }
    return power > LOUD_END * END_SAMPLES * (double)signal->rows;
}

bool ub_has_loud_ends(const ub_signal *signal) {
    const ub_timeline *timeline = &signal->timeline;
    const bool whole = signal->unheld == 0 && timeline->samples * signal->rows <= UB_SPARE_VALUES;
    bool loud = false;
    for (size_t i = 0; whole && !loud && i < timeline->segments; i++) {
        loud = is_loud(signal, &timeline->segment[i], false) ||
               is_loud(signal, &timeline->segment[i], true);
    }
    return loud;
}

double ub_outlying_power(size_t rows) {
    return 1 + 12 / sqrt((double)rows);
}

bool ub_has_outliers(const ub_signal *signal) {
    const float limit = (float)(ub_outlying_power(signal->rows) * (double)signal->rows);
    double sums[2] = {0}; /* of the others, and of the outliers */
    for (size_t first = 0; first < ub_signal_held(signal) * UB_LANES; first += UB_LANES) {
        float powers[UB_LANES] = {0};
        for (size_t row = 0; row < signal->rows; row++) {
            const float *values = ub_signal_row(signal, row) + first;
            for (size_t lane = 0; lane < UB_LANES; lane++) {
                powers[lane] += values[lane] * values[lane];
            }
        }
        for (size_t lane = 0; lane < UB_LANES; lane++) {
            sums[powers[lane] > limit] += powers[lane];
        }
    }
    return sums[1] > OUTLYING_SHARE * sums[0];
}

/* Each frame counts over its own power, so that loud moments do not decide alone. */
static void add_frame(ub_fourier *fourier, const float *taper, const float *row,
                      const size_t *places, double *powers) {
    float frame[FRAME];
    float spectrum[FRAME + 2];
    double total = 1e-30;
    for (size_t t = 0; t < FRAME; t++) {
        frame[t] = taper[t] * row[places[t]];
        total += frame[t] * frame[t];
    }
    ub_fourier_forward(fourier, frame, spectrum);
    for (size_t k = 0; k < FRAME / 2; k++) {
        powers[k] +=
            (spectrum[2 * k] * spectrum[2 * k] + spectrum[2 * k + 1] * spectrum[2 * k + 1]) / total;
    }
}

unbraid_status ub_find_line(ub_job *job, const ub_signal *signal, bool *found) {
    const ub_timeline held = {.steps = ub_signal_held(signal)};
    const size_t samples = ub_timeline_width(&held);
    *found = false;
    if (samples < PARTS * FRAME) {
        return UNBRAID_OK;
    }
    ub_arena arena = {0};
    ub_fourier *fourier = ub_fourier_create(&arena, FRAME, false);
    float taper[FRAME];
    size_t places[FRAME];
    double powers[PARTS][FRAME / 2] = {0};
    for (size_t t = 0; t < FRAME; t++) {
        taper[t] = (float)sin(M_PI * ((double)t + 0.5) / FRAME);
    }
    for (size_t lane = 0; lane < UB_LANES && !arena.failed; lane++) {
        for (size_t t = 0; t < FRAME; t++) {
            places[t] = ub_timeline_place(&held, ub_min(lane * held.steps, samples - FRAME) + t);
        }
        for (size_t row = 0; row < ub_min(signal->rows, MOST_ROWS); row++) {
            add_frame(fourier, taper, ub_signal_row(signal, row), places,
                      powers[lane / (UB_LANES / PARTS)]);
        }
    }
    for (size_t k = LINE_BINS; k + LINE_BINS < FRAME / 2; k++) {
        bool stands_out = true;
        for (size_t part = 0; part < PARTS; part++) {
            const double *peak = powers[part] + k;
            stands_out =
                stands_out && *peak > LINE_HEIGHT * fmax(peak[-LINE_BINS], peak[LINE_BINS]);
        }
        *found = *found || stands_out;
    }
    const bool failed = arena.failed;
    ub_release(&arena);
    return failed ? UB_NO_MEMORY(job->error) : UNBRAID_OK;
}
