/* From the evidence for a beat at each sample to a track. */
#ifndef UB_FOLLOW_H
#define UB_FOLLOW_H

#include "cyclic/cycle.h"

/* One worker's memory. */
typedef struct {
    ub_leads
        evidence;     /* one row, to be filled: the log-likelihood ratio of a beat at each sample */
    ub_leads scratch; /* UB_FOLLOWER_ROWS rows, free between calls */
    ub_cycle cycle;
} ub_follower;

enum { UB_FOLLOWER_ROWS = 4 };

/* Check the arena. */
ub_follower ub_follower_create(ub_arena *arena, const ub_leads *like);

/* Sets the track's beats and score, under its rhythm. `wide` is as for ub_cycle_moves_of. */
void ub_follow_beats(ub_follower *follower, bool wide, ub_beat_track *track);

/* Straight after ub_follow_beats: the nats by which its score is a matter of chance. Each peak of
 * the evidence that the track passed over might as well have fallen in step with it. */
double ub_score_scatter(const ub_follower *follower);

/* The mean score, under the narrow chain, of the same evidence in pieces of about a period,
 * shuffled. Spikes that come at random times score as well that way as they do in order, and a
 * rhythm does not. */
double ub_shuffled_score(ub_follower *follower, ub_rhythm rhythm, size_t draws);

#endif
