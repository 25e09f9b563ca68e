/* What is measured of a source to label it. A sign that cannot be measured is NaN. */
#ifndef UB_SIGNS_H
#define UB_SIGNS_H

#include "artefacts/trace.h"

typedef enum { UB_EOG_LEAD, UB_ECG_LEAD, UB_EMG_LEAD, UB_LEAD_KINDS } ub_lead_kind;

/* A reference channel, in the band where its organ shows. */
typedef struct {
    ub_lead_kind kind;
    const char *name;
    ub_trace band;
} ub_lead;

typedef struct {
    double variance; /* above 1 Hz, without the mains */

    /* The spectrum above 1 Hz. All but the first two are taken without the mains. */
    double mains;    /* the share of the power in the lines of the mains */
    double mains_hz; /* 50 or 60 */
    double slow;     /* the share below 5 Hz, of the power below 40 Hz */
    double rise; /* dB: the highest median density of a band above 22 Hz, over that of 2 to 12 Hz */
    double rhythm; /* dB: the peak from 7 to 14 Hz, over the densities on both sides */

    /* The waveform. Kurtosis is the excess over a Gaussian's. */
    double skewness;  /* the size of that of the slow waves: blinks all go one way */
    double bumps;     /* a minute: waves as long as a blink that go that way, less the others */
    double spikes;    /* the kurtosis in the band of a heart's spikes */
    double sharpness; /* that in its upper part, which no evoked response reaches */
    double bursts;    /* that above 30 Hz, less that of the slow waves */
    double beat;      /* a minute */
    double pulse;     /* the beat of the recording's sharpest source that has one */

    /* The closest reference of each kind: the size of the correlation, and its name. */
    double correlations[UB_LEAD_KINDS];
    const char *leads[UB_LEAD_KINDS];

    /* The pattern, over the channels of the unit in which the source is strongest. */
    size_t strongest; /* the channel */
    double dominance; /* the source's share of that channel's variance */
    double solitary;  /* that channel's share of the pattern's energy */
    double spread;    /* the share of the channels that the pattern fills */
    double ocular;    /* the largest weight near the eyes, over the largest far from them */
} ub_signs;

/* Check the arena. */
ub_lead ub_lead_create(ub_arena *arena, const ub_trace *channel, ub_lead_kind kind,
                       const char *name);

/* Fills the signs of the spectrum, and with the second call those of the waveform and the
 * references. Check the arena. */
void ub_spectrum_signs(ub_arena *arena, const ub_trace *source, ub_signs *signs);
void ub_waveform_signs(ub_arena *arena, const ub_trace *source, const ub_lead *leads, size_t count,
                       ub_signs *signs);

/* Fills those of the patterns, for all sources, which have their variances. Check the arena. */
void ub_pattern_signs(ub_arena *arena, const unbraid_model *model, const unbraid_sensor *sensors,
                      ub_signs *signs);

enum { UB_REASON_BYTES = 256 };

typedef struct {
    unbraid_label_kind kind;
    double confidence;
    char reason[UB_REASON_BYTES];
    const char *event; /* what the artefact is called while it shows */
} ub_verdict;

/* `channel` names the strongest one. */
ub_verdict ub_judge(const ub_signs *signs, const char *channel);

/* Whether the spectrum alone is a muscle's. */
bool ub_sounds_like_muscle(const ub_signs *signs);

#endif
