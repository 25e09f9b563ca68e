/* A trace in octave bands that add up to it, and in short frames. Band 0 is the top octave, and the
 * last band holds all below about 4 Hz. */
#ifndef UB_BANDS_H
#define UB_BANDS_H

#include "artefacts/trace.h"

typedef struct {
    const ub_trace *trace;
    size_t bands;
    size_t length;   /* of a frame, in samples; a run's last may be shorter */
    double rate;     /* of the frames, in Hz */
    size_t count;    /* of the frames, run after run */
    uint8_t *starts; /* count + 1: a run starts here, or all have ended */
} ub_frames;

size_t ub_band_count(double rate);

/* Check the arena. */
ub_frames ub_frames_create(ub_arena *arena, const ub_trace *trace);

/* A band's upper edge in Hz, and the independent values that it has in a frame. */
double ub_band_top(const ub_frames *frames, size_t band);
double ub_band_values(const ub_frames *frames, size_t band);

/* `wide` holds `band` and all below it. Leaves that band there, and puts the rest in `narrow`. */
void ub_split_band(const ub_frames *frames, size_t band, double *wide, double *narrow);

/* The mean in each frame, of the values or of their squares. */
void ub_frame_means(const ub_frames *frames, const double *values, bool squared, double *means);

/* One value for each frame, as straight lines between the frames' centres. */
void ub_frames_to_samples(const ub_frames *frames, const double *means, double *values);

#endif
