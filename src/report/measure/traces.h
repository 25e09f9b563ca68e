/* What is kept of a source to look at and listen to: an outline of all of it, close-ups, and an
 * excerpt of sound. Their sizes do not grow with the recording. */
#ifndef UB_TRACES_H
#define UB_TRACES_H

#include "report/measure/stretch.h"

typedef struct {
    size_t samples;
    size_t columns;   /* of the outline; no more than the samples */
    size_t window;    /* the samples of a close-up */
    size_t points;    /* that it is drawn with: as many, or fewer and even */
    size_t close_ups; /* no more than there are windows */
    size_t excerpt;   /* samples; 0 for none */
} ub_trace_sizes;

/* The samples of one column of the outline that have one label. */
typedef struct {
    float low, high;
    uint32_t count;
} ub_extent;

/* The window with the most variance in one part of the recording. */
typedef struct {
    size_t first;
    double variance;
    double low, high;
    uint8_t *points; /* heights from 0 (low) to 255 (high), then labels */
} ub_close_up;

typedef struct {
    size_t labels;
    ub_extent *outline; /* columns x labels */
    ub_close_up *close_ups;

    size_t excerpt_first;
    double excerpt_energy;
    uint8_t *excerpt; /* the loudest: 16-bit little-endian samples, with the peak near full scale */
    float *candidate;
} ub_traces;

/* Check the arena. */
ub_traces ub_traces_create(ub_arena *arena, const ub_trace_sizes *sizes, size_t states);
void ub_traces_add(const ub_trace_sizes *sizes, const ub_stretch *stretch, ub_traces *traces);

/* A value's place from 0 (low) to 255 (high). */
static inline uint8_t ub_height(double value, double low, double high) {
    const double place = (value - low) / (high - low);
    return place > 0 ? (uint8_t)(place < 1 ? 255 * place + 0.5 : 255) : 0;
}

/* Stores a value from -1 to 1 as a little-endian 16-bit integer; NaN as the lowest, -32768. */
void ub_store_fraction(double value, uint8_t *bytes);

#endif
