/* From a decoded track back to samples. */
#include <math.h>

#include "artefacts/activity.h"
#include "base/linalg.h"

void ub_track_flag(const ub_track *track, uint8_t flag, uint8_t *flags) {
    const uint8_t *active = track->active;
    const size_t length = track->frames.length;
    for (ub_run run = {0}; ub_next_run(track->frames.trace, &run);) {
        for (size_t t = 0; t < run.length; t++) {
            flags[run.first + t] |= active[t / length] ? flag : 0U;
        }
        active += ub_divide_up(run.length, length);
    }
}

/* Widens the gains by a frame, and rounds them off over three. They then take some 60 ms to rise,
 * in the quiet frames beside an event, so that its removal leaves no click. */
static void soften(const ub_frames *frames, const double *gains, double *wide, double *soft) {
    for (size_t f = 0; f < frames->count; f++) {
        wide[f] =
            fmax(gains[f], fmax(gains[f - !frames->starts[f]], gains[f + !frames->starts[f + 1]]));
    }
    for (size_t f = 0; f < frames->count; f++) {
        soft[f] =
            (wide[f - !frames->starts[f]] + 2 * wide[f] + wide[f + !frames->starts[f + 1]]) / 4;
    }
}

void ub_track_extract(const ub_track *track, ub_arena *arena, double *artefact) {
    const ub_frames *frames = &track->frames;
    const size_t samples = frames->trace->samples;
    double *rows[] = {frames->trace->values, UB_NEW(arena, samples, double)};
    double *curve = UB_NEW(arena, samples, double);
    double *gains = UB_NEW(arena, 2 * frames->count, double);
    for (size_t j = 0; !arena->failed && j < frames->bands; j++) {
        double *band = rows[j % 2];
        if (j + 1 < frames->bands) {
            ub_split_band(frames, j, band, rows[1 - j % 2]);
        } else {
            ub_frames_to_samples(frames, track->baseline, curve);
            ub_add_scaled(samples, -1, curve, band);
        }
        soften(frames, track->gains + j * frames->count, gains + frames->count, gains);
        ub_frames_to_samples(frames, gains, curve);
        for (size_t t = 0; t < samples; t++) {
            artefact[t] += curve[t] > 0 ? curve[t] * band[t] : 0;
        }
    }
}
