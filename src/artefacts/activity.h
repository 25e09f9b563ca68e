/* When an artefact shows in its source. The source is s = b + a: brain signal b that leaks into it
 * all the time, and an artefact a that comes and goes. A hidden Markov chain runs over the frames;
 * in state k, band j is Gaussian with variance v[k][j]. The quiet states give b's variances q[j].
 * In the others, the best estimate of a is Wiener's: each band times 1 - q[j] / v[k][j].
 *
 * The last band is measured from a baseline that only quiet frames shape. So a blink goes whole,
 * with its slowest part, and the drift under it stays. */
#ifndef UB_ACTIVITY_H
#define UB_ACTIVITY_H

#include "artefacts/bands.h"

/* Hz: most of what the eyes do is slower. */
#define UB_EYES_EDGE 5.0

/* A trace's frames, and what a chain makes of them. */
typedef struct {
    ub_frames frames;
    unbraid_label_kind kind;
    double *powers;   /* bands x frames */
    double *levels;   /* frames: the last band's means */
    double *baseline; /* frames */
    double *gains;    /* bands x frames: all 0 in a quiet frame */
    uint8_t *active;  /* frames */
} ub_track;

/* Room for what ub_track_learn finds at this rate. Check the arena. */
unbraid_activity ub_activity_create(ub_arena *arena, double rate);

/* Whether a chain was learned at this rate. */
bool ub_activity_suits(const unbraid_activity *activity, double rate);

/* Measures the powers. Check the arena. */
ub_track ub_track_create(ub_arena *arena, const ub_trace *trace, unbraid_label_kind kind);

unbraid_status ub_track_learn(ub_track *track, unbraid_activity *activity, unbraid_error *error);

/* Fills the track's baseline, gains and active frames. */
unbraid_status ub_track_decode(ub_track *track, const unbraid_activity *activity,
                               unbraid_error *error);

/* Whether any state stands out from the quiet ones. If none does, the artefact never pauses. */
bool ub_track_pauses(const ub_track *track, const unbraid_activity *activity);

/* Sets `flag` in flags (samples) at the active frames. */
void ub_track_flag(const ub_track *track, uint8_t flag, uint8_t *flags);

/* Adds the estimate to `artefact` (samples), and uses up the trace's values. Check the arena. */
void ub_track_extract(const ub_track *track, ub_arena *arena, double *artefact);

#endif
