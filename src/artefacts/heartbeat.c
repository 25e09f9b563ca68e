#include "artefacts/heartbeat.h"

#include <math.h>
#include <string.h>

#include "base/linalg.h"
#include "base/order.h"

/* Seconds: the intervals at 200 and 30 beats a minute, and half of a QRS complex. */
static const double SHORTEST_INTERVAL = 0.3, LONGEST_INTERVAL = 2, HALF_SPIKE = 0.06;

/* A beat lasts from its P wave to the end of its T wave: these seconds around the spike, or in a
 * fast heart the same proportions of the interval. */
static const double BEFORE = 0.3, AFTER = 0.55;

/* The average fades in and out over this share of its length. */
static const double FADE = 0.075;

/* Each group of beats gets the average of itself and its neighbours: 64 beats leave an eighth of
 * the background, and follow a change of posture within a minute. */
enum { GROUP = 16, NEIGHBOURS = 24, FEWEST_BEATS = 4 };

typedef struct {
    size_t time;
    size_t before, after; /* the samples of its run on either side, itself among the latter */
} beat;

typedef struct {
    const ub_trace *trace;
    beat *list;
    size_t count;
    double *spare; /* samples */
} beats;

static size_t samples_in(const ub_trace *trace, double seconds) {
    return (size_t)fmin(ceil(seconds * trace->rate), (double)trace->samples);
}

/* The median height of `sign` times the values' highest, in windows that must each hold a beat. */
static double usual_peak(const beats *found, const double *values, double sign) {
    const size_t window = samples_in(found->trace, LONGEST_INTERVAL);
    size_t count = 0;
    for (size_t first = 0; first + window <= found->trace->samples; first += window) {
        double peak = 0;
        for (size_t t = first; t < first + window; t++) {
            peak = fmax(peak, sign * values[t]);
        }
        found->spare[count] = peak;
        count += peak > 0;
    }
    return ub_median(count, found->spare);
}

/* The highest places past half the usual peak, no two closer than a heart can beat. */
static void find_peaks(beats *found, const double *values) {
    const double height = usual_peak(found, values, 1) / 2;
    const size_t apart = samples_in(found->trace, SHORTEST_INTERVAL);
    found->count = 0;
    for (ub_run run = {0}; ub_next_run(found->trace, &run);) {
        for (size_t t = run.first; t < run.first + run.length; t++) {
            const size_t last = found->count > 0 ? found->list[found->count - 1].time : 0;
            const bool close = found->count > 0 && t - last < apart;
            if (values[t] > (close ? values[last] : height)) {
                found->count += !close;
                found->list[found->count - 1] =
                    (beat){t, t - run.first, run.first + run.length - t};
            }
        }
    }
}

/* Of the beats from `first` to `end` that lie whole in their runs. False if there is none. */
static bool average(const beats *found, size_t first, size_t end, const double *values,
                    size_t before, size_t after, double *mean) {
    double count = 0;
    memset(mean, 0, (before + after) * sizeof *mean);
    for (const beat *next = found->list + first; next < found->list + end; next++) {
        if (next->before >= before && next->after >= after) {
            ub_add_scaled(before + after, 1, values + next->time - before, mean);
            count++;
        }
    }
    ub_scale(before + after, 1 / fmax(count, 1), mean);
    return count > 0;
}

/* Peaks of the band first, and then of its match with their average, which noise moves less. */
static void find_beats(beats *found, double *band, double *match) {
    const size_t samples = found->trace->samples;
    const size_t half = samples_in(found->trace, HALF_SPIKE);
    ub_scale(samples, usual_peak(found, band, 1) < usual_peak(found, band, -1) ? -1 : 1, band);
    find_peaks(found, band);
    if (2 * half < samples && average(found, 0, found->count, band, half, half + 1, found->spare)) {
        for (size_t t = half; t + half < samples; t++) {
            match[t] = ub_dot(2 * half + 1, band + t - half, found->spare);
        }
        find_peaks(found, match);
    }
}

/* Takes off the line between the two ends, and fades them to 0. */
static void close_ends(size_t length, double *shape) {
    const size_t fade = (size_t)ceil(FADE * (double)length);
    double first = 0;
    double last = 0;
    for (size_t t = 0; t < fade; t++) {
        first += shape[t] / (double)fade;
        last += shape[length - 1 - t] / (double)fade;
    }
    for (size_t t = 0; t < length; t++) {
        const double inside = (double)ub_min(ub_min(t, length - 1 - t), fade) / (double)fade;
        shape[t] -= first + (last - first) * (double)t / (double)length;
        shape[t] *= pow(sin(M_PI_2 * inside), 2);
    }
}

static void lay_beats(const beats *found, double *artefact, uint8_t *spikes) {
    const ub_trace *trace = found->trace;
    for (size_t i = 1; i < found->count; i++) {
        found->spare[i - 1] = (double)(found->list[i].time - found->list[i - 1].time);
    }
    const double interval = ub_median(found->count - 1, found->spare) / trace->rate;
    const double squeeze = fmin(interval / (BEFORE + AFTER), 1);
    const size_t before = samples_in(trace, squeeze * BEFORE);
    const size_t after = samples_in(trace, squeeze * AFTER);
    const size_t half = samples_in(trace, HALF_SPIKE);
    double *shape = found->spare;
    for (size_t i = 0; i < found->count; i++) {
        if (i % GROUP == 0) {
            average(found, i - ub_min(i, NEIGHBOURS), ub_min(i + GROUP + NEIGHBOURS, found->count),
                    trace->values, before, after, shape);
            close_ends(before + after, shape);
        }
        const beat *next = &found->list[i];
        size_t lead = ub_min(before, next->before);
        ub_add_scaled(lead + ub_min(after, next->after), 1, shape + before - lead,
                      artefact + next->time - lead);
        lead = ub_min(half, next->before);
        memset(spikes + next->time - lead, 1, lead + ub_min(half, next->after));
    }
}

bool ub_take_beats(ub_arena *arena, ub_trace *trace, double *artefact, uint8_t *spikes) {
    const size_t samples = trace->samples;
    const ub_trace band = ub_trace_band(arena, trace, UB_SPIKE_LOW, UB_SPIKE_HIGH);
    double *match = UB_NEW(arena, samples, double);
    beats found = {trace, UB_NEW(arena, samples / samples_in(trace, SHORTEST_INTERVAL) + 1, beat),
                   .spare = UB_NEW(arena, samples, double)};
    if (arena->failed) {
        return false;
    }
    find_beats(&found, band.values, match);
    if (found.count < FEWEST_BEATS) {
        return false;
    }
    lay_beats(&found, artefact, spikes);
    ub_add_scaled(samples, -1, artefact, trace->values);
    return true;
}
