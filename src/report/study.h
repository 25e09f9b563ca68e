/* All that a report finds out about a model's sources in a recording. */
#ifndef UB_STUDY_H
#define UB_STUDY_H

#include "base/job.h"
#include "report/measure/beat.h"
#include "report/measure/scalp.h"
#include "report/measure/spectrum.h"
#include "report/measure/stack.h"
#include "report/measure/tally.h"
#include "report/measure/traces.h"

/* EEG, magnetometers and gradiometers. */
enum { UB_MOST_MAPS = 3 };

typedef struct {
    double level; /* the constant that was taken off the values; NaN until one is seen */
    ub_power_sums sums;
} ub_channel_study;

typedef struct {
    size_t states;         /* that it is shown with */
    const int16_t *events; /* its column of the study's, which then are its states; or NULL */
    ub_channel_study signal;
    ub_visits visits;
    ub_cross_sums *crossed; /* references */
    double *density;
    ub_beat beat;
    ub_traces traces;
} ub_source_study;

typedef struct {
    const unbraid_model *model;
    const unbraid_data *data;
    const unbraid_report_options *options;
    ub_arena arena;

    double rate;              /* Hz, or 0 if unknown */
    double cutoff;            /* of the model's high-pass, in cycles per sample; or 0 */
    const char *const *names; /* of the channels, or NULL */
    unbraid_sensor *sensors;  /* channels */
    uint8_t *marks;           /* samples */

    ub_scalp scalps[UB_MOST_MAPS]; /* one for each unit, the commonest first */
    size_t scalp_count;
    ub_welch welch;
    ub_beat_plan beats;
    ub_trace_sizes sizes;
    ub_stack stack;

    int16_t *events; /* samples x event_count: the states of the artefacts that come and go */
    size_t event_count;

    ub_source_study *sources;
    size_t reference_count;
    ub_channel_study *references;
} ub_study;

/* A spectrum is drawn with at most this many points. */
enum { UB_SPECTRUM_POINTS = 512 };

/* Takes a study with its first three fields set. Release its arena afterwards, even on failure. */
unbraid_status ub_study_plan(ub_job *job, ub_study *study);

/* Goes through the recording once, a chunk at a time, and feeds every measure. */
unbraid_status ub_study_scan(ub_job *job, ub_study *study);

/* The index of the chain that a source follows. */
static inline size_t ub_chain_of_source(const unbraid_model *model, size_t source) {
    return model->kind == UNBRAID_MODEL_COUPLED ? 0 : source;
}

#endif
