/* The rate of a beat of 30 to 240 a minute, such as a heart's. Windows of about ten seconds each
 * give a period from the autocorrelation of the source's envelope, and most of them must agree. */
#ifndef UB_BEAT_H
#define UB_BEAT_H

#include "report/measure/stretch.h"

enum { UB_BEAT_BINS = 1024, UB_BEAT_WINDOWS = 24 };

typedef struct {
    double bin_rate; /* Hz */
    size_t width;    /* of a bin, in samples */
    size_t bins;     /* of a window */
    size_t windows;  /* 0 if the rate is unknown or too low, or the recording too short */
    size_t spacing;  /* between their first samples */
} ub_beat_plan;

/* Starts as {0}. */
typedef struct {
    double sums[UB_BEAT_BINS], squares[UB_BEAT_BINS]; /* of the window in hand */
    size_t hidden;
    bool broken;                   /* it spans two segments */
    size_t judged, found;          /* windows, and those of them with a beat */
    double rates[UB_BEAT_WINDOWS]; /* found */
} ub_beat;

ub_beat_plan ub_plan_beats(size_t samples, double rate);
void ub_beat_add(const ub_beat_plan *plan, const ub_stretch *stretch, ub_beat *beat);

/* Beats a minute, or NaN. */
double ub_beat_rate(const ub_beat *beat);

#endif
