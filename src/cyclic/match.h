/* The evidence for a beat at each sample, from the template that a track gives. */
#ifndef UB_MATCH_H
#define UB_MATCH_H

#include "cyclic/background.h"
#include "cyclic/follow.h"

/* One worker's memory. */
typedef struct {
    const ub_background *background;
    float *sums;     /* pieces x rows x length: of the weighted beats in each */
    double *weights; /* pieces x 2: the sums of the weights, and of the variances that they leave */
    float *template; /* rows x length, with room to serve as scratch for ub_centre_beats */
    float *taper, *profile; /* length */
} ub_matcher;

/* Check the arena. */
ub_matcher ub_matcher_create(ub_arena *arena, const ub_background *background);

/* Fills the follower's evidence. Each few seconds are judged by a template from the beats outside
 * them, the nearer ones counting for more. So the template follows a foetus that moves, and noise
 * cannot vouch for itself. With `changing`, the shape may also change within seconds. */
void ub_match_beats(const ub_matcher *matcher, const ub_beat_track *track, bool changing,
                    const ub_follower *follower);

#endif
