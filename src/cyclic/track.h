/* One source's beats in an excerpt. */
#ifndef UB_TRACK_H
#define UB_TRACK_H

#include "cyclic/leads.h"

/* The usual period lies within these seconds: 240 to 30 beats a minute. */
#define UB_SHORTEST_PERIOD 0.25
#define UB_LONGEST_PERIOD 2.0

/* Half of an adult's QRS complex. */
#define UB_QRS_SECONDS 0.045

/* The usual shape, and up to two ectopic ones. */
enum { UB_SHAPES = 3 };

typedef struct {
    double time;      /* seconds */
    float confidence; /* the posterior probability of a beat near that time */
    float evidence;   /* the log-likelihood ratio of the samples there alone */
    unsigned shape;
} ub_beat_event;

typedef struct {
    double period;      /* seconds */
    double variability; /* the scale of the change from one interval to the next, over the period */
    double irregularity; /* the share of the intervals that bear no relation to the last */
} ub_rhythm;

typedef struct {
    ub_rhythm rhythm;
    double score; /* the log-likelihood ratio of the whole chain, against no source */
    size_t count;
    ub_beat_event *beats; /* in order of time */
} ub_beat_track;

/* With room for any track in these rows. Check the arena. */
ub_beat_track ub_beat_track_create(ub_arena *arena, const ub_leads *leads);
size_t ub_beat_track_capacity(const ub_leads *leads);
void ub_beat_track_copy(ub_beat_track *to, const ub_beat_track *from);

/* The number of beats before this time. */
size_t ub_beats_before(const ub_beat_track *track, double time);

/* Learns the rhythm from the intervals between the track's sure beats. */
void ub_learn_rhythm(ub_beat_track *track);

/* The share of the evidence for `track` that lies at one delay from the beats of `other`. */
double ub_locked_share(const ub_beat_track *track, const ub_beat_track *other);

/* The mean evidence at the best phase between the beats, over that at the beats. */
double ub_share_between_beats(const ub_leads *evidence, const ub_beat_track *track);

/* The sum of squares of all rows, within `half` samples of this one. */
double ub_energy_near(const ub_leads *leads, size_t sample, size_t half);

/* Sets `mean` (rows x (2 half + 1)) to the mean of the rows around the beats of the usual shape.
 * Those with more than the median energy count for less. */
void ub_mean_beat(const ub_leads *leads, const ub_beat_track *track, size_t half, float *mean);

/* Moves the beats to the peak of their mean's power over the leads, within `reach` seconds. A
 * complex with two peaks of nearly one height is timed between them, so that the choice cannot flip
 * from minute to minute. `reach` is at most half the longest period, and `mean` is scratch. */
void ub_centre_beats(const ub_leads *signal, double reach, float *mean, ub_beat_track *track);

static inline size_t ub_centring_floats(const ub_leads *signal) {
    return (signal->rows + 1) * (2 * ub_samples_in(signal, UB_LONGEST_PERIOD / 2) + 1);
}

/* If `part` beats at about the track's rate, and mostly where that is lost, adds its beats to the
 * track, which has room for `capacity`, and returns true. */
bool ub_merge_tracks(ub_beat_track *track, const ub_beat_track *part, size_t capacity);

/* Drops the beats that the data do not bear out. */
void ub_drop_unsupported(ub_beat_track *track, const ub_leads *seen);

#endif
