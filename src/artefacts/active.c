/* Artefacts where they show: unbraid_find_artefacts and unbraid_clean_active. */
#include "artefacts/active.h"

#include <math.h>
#include <string.h>

#include "artefacts/activity.h"
#include "artefacts/heartbeat.h"
#include "base/linalg.h"
#include "report/measure/marks.h"

typedef struct {
    const unbraid_model *model;
    const bool *chosen;
    size_t count; /* of those */
    unbraid_artefacts outputs;
    const uint8_t *unusable; /* samples, or NULL */
    unbraid_buffer cleaned;
} request;

/* One source's artefact. */
typedef struct {
    ub_trace *trace;
    double *waveform; /* samples */
    uint8_t *shows;   /* samples */
    ub_arena *arena;
    unbraid_error *error;
} finding;

/* Hz. An artefact that never pauses still keeps to one side of such a frequency: eyes below, and
 * muscles and the mains above. 0 for any frequency. */
static double steady_edge(unbraid_label_kind kind) {
    return kind == UNBRAID_LABEL_EYES     ? UB_EYES_EDGE
           : kind == UNBRAID_LABEL_MUSCLE ? 12
           : kind == UNBRAID_LABEL_MAINS  ? 30
                                          : 0;
}

/* The source on its side of the edge, but for each segment's mean. */
static void take_steady(const finding *found, unbraid_label_kind kind) {
    const ub_trace *trace = found->trace;
    for (size_t first = 0, end = 0; first < trace->samples; first = end) {
        double sum = 0;
        double count = 0;
        do {
            sum += trace->marks[end] & UB_HIDDEN ? 0 : trace->values[end];
            count += !(trace->marks[end] & UB_HIDDEN);
        } while (++end < trace->samples && !(trace->marks[end] & UB_BEGINS));
        for (size_t t = first; t < end; t++) {
            found->waveform[t] = trace->marks[t] & UB_HIDDEN ? 0 : trace->values[t] - sum / count;
        }
    }
    memset(found->shows, 1, trace->samples);
    const double edge = steady_edge(kind);
    if (edge == 0 || 2 * edge >= trace->rate) {
        return;
    }
    const ub_trace above = ub_trace_band(found->arena, trace, edge, INFINITY);
    for (size_t t = 0; !found->arena->failed && t < trace->samples; t++) {
        found->waveform[t] =
            kind == UNBRAID_LABEL_EYES ? found->waveform[t] - above.values[t] : above.values[t];
    }
}

/* Spans marked as bad are cleaned too, but teach the chain nothing unless they are all there is. */
static unbraid_status learn(const finding *found, const uint8_t *unusable, ub_track *track,
                            unbraid_activity *activity) {
    ub_trace usable = *found->trace;
    usable.marks = UB_COPY(found->arena, usable.marks, usable.samples, uint8_t);
    *activity = ub_activity_create(found->arena, usable.rate);
    ub_track part = {0};
    if (unusable != NULL && !found->arena->failed) {
        for (size_t t = 0; t < usable.samples; t++) {
            usable.marks[t] |= unusable[t] ? UB_HIDDEN : 0U;
        }
        part = ub_track_create(found->arena, &usable, track->kind);
    }
    return found->arena->failed
               ? UB_NO_MEMORY(found->error)
               : ub_track_learn(part.frames.count > 0 ? &part : track, activity, found->error);
}

static unbraid_status find(const finding *found, const unbraid_label *label,
                           const uint8_t *unusable) {
    ub_trace *trace = found->trace;
    const bool beats = label->kind == UNBRAID_LABEL_HEART &&
                       ub_take_beats(found->arena, trace, found->waveform, found->shows);
    ub_track track = ub_track_create(found->arena, trace, label->kind);
    if (found->arena->failed) {
        return UB_NO_MEMORY(found->error);
    }
    unbraid_activity activity = label->activity;
    const bool may_pause = !label->steady && track.frames.count > 0;
    if (may_pause && !ub_activity_suits(&activity, trace->rate)) {
        UB_TRY(learn(found, unusable, &track, &activity));
    }
    if (may_pause && ub_track_pauses(&track, &activity)) {
        UB_TRY(ub_track_decode(&track, &activity, found->error));
        ub_track_flag(&track, !beats, found->shows);
        ub_track_extract(&track, found->arena, found->waveform);
    } else if (!beats) {
        take_steady(found, label->kind);
    }
    return found->arena->failed ? UB_NO_MEMORY(found->error) : UNBRAID_OK;
}

static unbraid_status find_in_source(void *context, size_t source, size_t rank, ub_trace *trace,
                                     ub_arena *scratch, unbraid_error *error) {
    const request *asked = context;
    const unbraid_label none = {0};
    const finding found = {trace, UB_NEW(scratch, trace->samples, double),
                           UB_NEW(scratch, trace->samples, uint8_t), scratch, error};
    UB_TRY(scratch->failed
               ? UB_NO_MEMORY(error)
               : find(&found, asked->model->labels != NULL ? &asked->model->labels[source] : &none,
                      asked->unusable));
    for (size_t t = 0; t < trace->samples; t++) {
        const size_t at = t * asked->count + rank;
        if (asked->outputs.waveforms.values != NULL) {
            ub_buffer_write(asked->outputs.waveforms, at, 1, &found.waveform[t]);
        }
        if (asked->outputs.states != NULL) {
            asked->outputs.states[at] =
                (int16_t)(trace->marks[t] & UB_HIDDEN ? -1 : found.shows[t]);
        }
    }
    return UNBRAID_OK;
}

static unbraid_status check_request(request *asked, const unbraid_data *data,
                                    unbraid_error *error) {
    UB_TRY(ub_check_patterns(asked->model, data, error));
    if (ub_rate_of(asked->model, data) == 0) {
        return UB_FAIL(error, UNBRAID_BAD_SETTING,
                       "finding when an artefact shows needs the sampling rate, which is unknown");
    }
    for (size_t i = 0; i < asked->model->sources; i++) {
        asked->count += asked->chosen[i];
    }
    return UNBRAID_OK;
}

static unbraid_status find_all(ub_job *job, const unbraid_data *data, request *asked,
                               ub_arena *arena) {
    unbraid_data all = *data;
    all.unusable = NULL;
    asked->unusable = data->unusable;
    uint8_t *marks = UB_NEW(arena, data->samples, uint8_t);
    UB_TRY(ub_mark_samples(job, asked->model, &all, marks));
    const ub_source_walk walk = {asked->model, &all, asked->chosen, marks, "finding artefacts"};
    return ub_each_source(job, &walk, find_in_source, asked);
}

void ub_subtract_artefacts(const unbraid_model *model, const bool *remove, size_t count,
                           const double *waveforms, double *rows) {
    for (size_t t = 0; t < count; t++, rows += model->channels) {
        for (size_t i = 0; i < model->sources; i++) {
            const double value = remove[i] ? *waveforms++ : 0;
            for (size_t c = 0; value != 0 && c < model->channels; c++) {
                rows[c] -= value * model->mixing[c * model->sources + i];
            }
        }
    }
}

static unbraid_status clean(ub_job *job, const unbraid_data *data, request *asked,
                            ub_arena *arena) {
    enum { BLOCK = 256 };
    double *waveforms = UB_NEW(arena, data->samples * asked->count, double);
    double *rows = UB_NEW(arena, BLOCK * data->channels, double);
    asked->outputs.waveforms = (unbraid_buffer){waveforms, UNBRAID_FLOAT64};
    UB_TRY(arena->failed ? UB_NO_MEMORY(job->error) : find_all(job, data, asked, arena));
    for (size_t first = 0; first < data->samples; first += BLOCK) {
        const size_t count = ub_min(BLOCK, data->samples - first);
        ub_data_read(data, first, count, rows);
        ub_subtract_artefacts(asked->model, asked->chosen, count, waveforms + first * asked->count,
                              rows);
        ub_buffer_write(asked->cleaned, first * data->channels, count * data->channels, rows);
    }
    return UNBRAID_OK;
}

static unbraid_status serve(ub_job *job, const unbraid_data *data, void *context) {
    request *asked = context;
    UB_TRY(check_request(asked, data, job->error));
    ub_arena arena = {0};
    const unbraid_status status = asked->cleaned.values != NULL
                                      ? clean(job, data, asked, &arena)
                                      : find_all(job, data, asked, &arena);
    ub_release(&arena);
    return status;
}

unbraid_status unbraid_find_artefacts(const unbraid_model *model, const unbraid_data *data,
                                      const bool *chosen, const unbraid_settings *settings,
                                      const unbraid_artefacts *outputs, unbraid_error *error) {
    if (chosen == NULL || outputs == NULL) {
        return UB_FAIL(error, UNBRAID_BAD_SETTING,
                       "finding artefacts needs a flag per source and outputs");
    }
    UB_TRY(ub_buffer_check(outputs->waveforms, error));
    request asked = {.model = model, .chosen = chosen, .outputs = *outputs};
    return ub_job_run(data, settings, serve, &asked, error);
}

unbraid_status unbraid_clean_active(const unbraid_model *model, const unbraid_data *data,
                                    const bool *remove, const unbraid_settings *settings,
                                    unbraid_buffer cleaned, unbraid_error *error) {
    UB_TRY(ub_buffer_check(cleaned, error));
    if (remove == NULL || cleaned.values == NULL) {
        return UB_FAIL(error, UNBRAID_BAD_SETTING, "cleaning needs a flag per source and a buffer");
    }
    request asked = {.model = model, .chosen = remove, .cleaned = cleaned};
    return ub_job_run(data, settings, serve, &asked, error);
}
