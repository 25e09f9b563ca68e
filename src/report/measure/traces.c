#include "report/measure/traces.h"

#include <math.h>

#include "base/linalg.h"
#include "unbraid.h"

/* In columns of fewer samples than this, each one reaches back to the last, to make a line. */
enum { JOINED_BELOW = 12 };

static const ub_extent EMPTY = {INFINITY, -INFINITY, 0};

void ub_store_fraction(double value, uint8_t *bytes) {
    const uint16_t bits =
        fabs(value) <= 1.00001 ? (uint16_t)(int)(32767 * value + copysign(0.5, value)) : 0x8000;
    bytes[0] = (uint8_t)bits;
    bytes[1] = (uint8_t)(bits >> 8U);
}

ub_traces ub_traces_create(ub_arena *arena, const ub_trace_sizes *sizes, size_t states) {
    ub_traces traces = {.labels = states + UB_EXTRA_LABELS, .excerpt_energy = -1};
    traces.outline = UB_NEW(arena, sizes->columns * traces.labels, ub_extent);
    traces.close_ups = UB_NEW(arena, sizes->close_ups, ub_close_up);
    traces.excerpt = UB_NEW(arena, 2 * sizes->excerpt, uint8_t);
    traces.candidate = UB_NEW(arena, sizes->excerpt, float);
    uint8_t *points = UB_NEW(arena, sizes->close_ups * 2 * sizes->points, uint8_t);
    for (size_t i = 0; !arena->failed && i < sizes->columns * traces.labels; i++) {
        traces.outline[i] = EMPTY;
    }
    for (size_t i = 0; !arena->failed && i < sizes->close_ups; i++) {
        traces.close_ups[i] =
            (ub_close_up){.variance = -1, .points = points + i * 2 * sizes->points};
    }
    return traces;
}

static inline void merge(ub_extent *extent, ub_extent other) {
    extent->low = other.low < extent->low ? other.low : extent->low;
    extent->high = other.high > extent->high ? other.high : extent->high;
    extent->count += other.count;
}

static inline void take_in(ub_extent *extent, double value) {
    merge(extent, (ub_extent){(float)value, (float)value, 1});
}

/* Long columns use several sets of extents in turn, so that a visit does not wait on one. */
static void add_to_column(size_t count, const double *values, const uint8_t *labels, size_t kinds,
                          ub_extent *extents) {
    enum { SETS = 4 };
    size_t t = 0;
    if (count > 4 * SETS * kinds) {
        ub_extent sets[UNBRAID_MAX_STATES + UB_EXTRA_LABELS][SETS];
        for (size_t i = 0; i < kinds * SETS; i++) {
            sets[i / SETS][i % SETS] = EMPTY;
        }
        for (; t + SETS <= count; t += SETS) {
            for (size_t i = 0; i < SETS; i++) {
                take_in(&sets[labels[t + i]][i], values[t + i]);
            }
        }
        for (size_t i = 0; i < kinds * SETS; i++) {
            merge(&extents[i / SETS], sets[i / SETS][i % SETS]);
        }
    }
    for (; t < count; t++) {
        take_in(&extents[labels[t]], values[t]);
    }
}

static void add_outline(const ub_trace_sizes *sizes, const ub_stretch *stretch, ub_traces *traces) {
    const bool joined = sizes->samples < JOINED_BELOW * sizes->columns;
    const double *values = stretch->values;
    for (size_t at = 0; at < stretch->count;) {
        const size_t t = stretch->first + at;
        const size_t column = t * sizes->columns / sizes->samples;
        const size_t end = ub_divide_up((column + 1) * sizes->samples, sizes->columns);
        const size_t stop = ub_min(end - stretch->first, stretch->count);
        ub_extent *extents = traces->outline + column * traces->labels;
        for (size_t i = at + (t == 0); joined && i < stop; i++) {
            if (stretch->marks[i] == 0 && (stretch->marks + i)[-1] < UB_HIDDEN) {
                const float last = (float)(values + i)[-1];
                merge(&extents[stretch->labels[i]], (ub_extent){last, last, 0});
            }
        }
        add_to_column(stop - at, values + at, stretch->labels + at, traces->labels, extents);
        at = stop;
    }
}

/* With fewer points than samples, each pair of points is a span's extremes in their own order. */
static void draw_close_up(const ub_trace_sizes *sizes, const double *values, const uint8_t *labels,
                          uint8_t hidden, ub_close_up *close_up) {
    double low = INFINITY;
    double high = -INFINITY;
    for (size_t t = 0; t < sizes->window; t++) {
        low = values[t] < low && labels[t] != hidden ? values[t] : low;
        high = values[t] > high && labels[t] != hidden ? values[t] : high;
    }
    close_up->low = low <= high ? low : 0;
    close_up->high = low <= high ? high : 0;
    const size_t together = sizes->points < sizes->window ? 2 : 1;
    for (size_t point = 0; point < sizes->points; point += together) {
        const size_t end = (point + together) * sizes->window / sizes->points;
        size_t lowest = point * sizes->window / sizes->points;
        size_t highest = lowest;
        for (size_t t = lowest + 1; t < end; t++) {
            lowest = values[t] < values[lowest] ? t : lowest;
            highest = values[t] > values[highest] ? t : highest;
        }
        for (size_t i = 0; i < together; i++) {
            const size_t t = i == 0 ? ub_min(lowest, highest) : ub_max(lowest, highest);
            close_up->points[point + i] = ub_height(values[t], low, high);
            close_up->points[sizes->points + point + i] = labels[t];
        }
    }
}

static double window_variance(size_t count, const double *values) {
    double sums[4] = {0};
    size_t t = 0;
    for (; t + 4 <= count; t += 4) {
        for (size_t i = 0; i < 4; i++) {
            sums[i] += values[t + i];
        }
    }
    for (; t < count; t++) {
        sums[0] += values[t];
    }
    const double mean = (sums[0] + sums[1] + sums[2] + sums[3]) / (double)count;
    return fmax(ub_dot(count, values, values) / (double)count - mean * mean, 0);
}

/* The last window moves back to end with the recording. */
static void add_close_ups(const ub_trace_sizes *sizes, const ub_stretch *stretch,
                          ub_traces *traces) {
    const size_t windows = ub_divide_up(sizes->samples, sizes->window);
    for (size_t window = stretch->first / sizes->window; window < windows; window++) {
        const size_t end = ub_min((window + 1) * sizes->window, sizes->samples);
        if (end > ub_stretch_end(stretch)) {
            break;
        }
        const ptrdiff_t at = ub_stretch_offset(stretch, end - sizes->window);
        const double variance = window_variance(sizes->window, stretch->values + at);
        ub_close_up *close_up = &traces->close_ups[window * sizes->close_ups / windows];
        if (variance > close_up->variance) {
            close_up->variance = variance;
            close_up->first = end - sizes->window;
        }
    }
    for (size_t i = 0; i < sizes->close_ups; i++) {
        ub_close_up *close_up = &traces->close_ups[i];
        if (close_up->variance >= 0 && close_up->first + sizes->window > stretch->first) {
            const ptrdiff_t at = ub_stretch_offset(stretch, close_up->first);
            draw_close_up(sizes, stretch->values + at, stretch->labels + at,
                          (uint8_t)(traces->labels - 1), close_up);
        }
    }
}

/* `candidate` is a ring that holds the samples before `end`. */
static void consider_excerpt(size_t length, size_t end, ub_traces *traces) {
    double energy = 0;
    float peak = 0;
    for (size_t t = 0; t < length; t++) {
        const float size = fabsf(traces->candidate[t]);
        energy += (double)size * size;
        peak = size > peak ? size : peak;
    }
    if (length > 0 && energy > traces->excerpt_energy) {
        traces->excerpt_energy = energy;
        traces->excerpt_first = end - length;
        const double gain = peak > 0 ? 0.9 / peak : 0;
        for (size_t t = 0, at = end % length; t < length; t++, at = at + 1 < length ? at + 1 : 0) {
            ub_store_fraction(gain * traces->candidate[at], traces->excerpt + 2 * t);
        }
    }
}

static void add_sound(const ub_trace_sizes *sizes, const ub_stretch *stretch, ub_traces *traces) {
    for (size_t at = 0; sizes->excerpt > 0 && at < stretch->count;) {
        const size_t filled = (stretch->first + at) % sizes->excerpt;
        const size_t count = ub_min(sizes->excerpt - filled, stretch->count - at);
        ub_to_float(count, stretch->values + at, traces->candidate + filled);
        at += count;
        if (filled + count == sizes->excerpt || stretch->first + at == sizes->samples) {
            consider_excerpt(sizes->excerpt, stretch->first + at, traces);
        }
    }
}

void ub_traces_add(const ub_trace_sizes *sizes, const ub_stretch *stretch, ub_traces *traces) {
    add_outline(sizes, stretch, traces);
    add_close_ups(sizes, stretch, traces);
    add_sound(sizes, stretch, traces);
}
