/* unbraid_label_sources: measures every source, judges it, and learns when each artefact shows. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "artefacts/activity.h"
#include "artefacts/heartbeat.h"
#include "artefacts/signs.h"
#include "model/check.h"
#include "model/model.h"
#include "report/measure/marks.h"
#include "report/measure/montage.h"

/* Hz. Below it, nothing is left of the bands that tell a blink from the brain. */
static const double LEAST_RATE = 20;

typedef struct {
    unbraid_model *model;
    const unbraid_data *references[UB_LEAD_KINDS];
    ub_arena arena;
    ub_source_walk walk;
    ub_lead *leads;
    size_t lead_count;
    ub_signs *signs;       /* sources */
    unbraid_label *labels; /* sources, in the model's arena */
} labelling;

static const char *const LEAD_NAMES[UB_LEAD_KINDS] = {"the EOG", "the ECG", "the EMG"};

static unbraid_status add_leads(labelling *work, ub_lead_kind kind, ub_arena *scratch,
                                unbraid_error *error) {
    ub_watch watch;
    const unbraid_data *given = ub_watch_data(&watch, work->references[kind]);
    const unbraid_data *data = work->walk.data;
    double *values = UB_NEW(scratch, given->samples * given->channels, double);
    if (values != NULL) {
        ub_data_read(given, 0, given->samples, values);
    }
    for (size_t c = 0; !scratch->failed && c < given->channels; c++) {
        const ub_trace channel =
            ub_trace_of_column(scratch, values + c, given->channels, data->samples,
                               ub_rate_of(work->model, data), work->walk.marks);
        const char *name =
            given->channel_names != NULL ? given->channel_names[c] : LEAD_NAMES[kind];
        if (!scratch->failed) {
            work->leads[work->lead_count++] = ub_lead_create(&work->arena, &channel, kind, name);
        }
    }
    return ub_watch_result(
        &watch, scratch->failed || work->arena.failed ? UB_NO_MEMORY(error) : UNBRAID_OK, error);
}

static unbraid_status read_leads(labelling *work, unbraid_error *error) {
    size_t count = 0;
    for (ub_lead_kind kind = 0; kind < UB_LEAD_KINDS; kind++) {
        UB_TRY(ub_check_references(work->references[kind], work->walk.data, error));
        count += work->references[kind] != NULL ? work->references[kind]->channels : 0;
    }
    work->leads = UB_NEW(&work->arena, count, ub_lead);
    unbraid_status status = work->arena.failed ? UB_NO_MEMORY(error) : UNBRAID_OK;
    for (ub_lead_kind kind = 0; status == UNBRAID_OK && kind < UB_LEAD_KINDS; kind++) {
        if (work->references[kind] != NULL && work->references[kind]->channels > 0) {
            ub_arena scratch = {0};
            status = add_leads(work, kind, &scratch, error);
            ub_release(&scratch);
        }
    }
    return status;
}

static unbraid_status measure(void *context, size_t source, size_t rank, ub_trace *trace,
                              ub_arena *scratch, unbraid_error *error) {
    (void)rank;
    const labelling *work = context;
    ub_spectrum_signs(scratch, trace, &work->signs[source]);
    ub_waveform_signs(scratch, trace, work->leads, work->lead_count, &work->signs[source]);
    return scratch->failed ? UB_NO_MEMORY(error) : UNBRAID_OK;
}

static char *keep_text(unbraid_model *model, const char *text) {
    return text != NULL ? UB_COPY(ub_model_arena(model), text, strlen(text) + 1, char) : NULL;
}

static void share_pulse(ub_signs *signs, size_t sources) {
    const ub_signs *spikiest = signs;
    for (const ub_signs *next = signs; next < signs + sources; next++) {
        const bool better = isnan(spikiest->beat) || next->sharpness > spikiest->sharpness;
        spikiest = better && !isnan(next->beat) ? next : spikiest;
    }
    for (size_t i = 0; i < sources; i++) {
        signs[i].pulse = spikiest->beat;
    }
}

/* Flags the sources whose artefacts may come and go. */
static void judge(labelling *work, const char *const *names, bool *intermittent) {
    for (size_t i = 0; i < work->model->sources; i++) {
        const size_t strongest = work->signs[i].strongest;
        char numbered[32];
        (void)snprintf(numbered, sizeof numbered, "channel %zu", strongest);
        const ub_verdict verdict =
            ub_judge(&work->signs[i], names != NULL ? names[strongest] : numbered);
        unbraid_label *label = &work->labels[i];
        *label = (unbraid_label){.kind = verdict.kind,
                                 .confidence = verdict.confidence,
                                 .reason = keep_text(work->model, verdict.reason),
                                 .event = keep_text(work->model, verdict.event),
                                 .steady = verdict.kind == UNBRAID_LABEL_MAINS};
        intermittent[i] = verdict.kind != UNBRAID_LABEL_OTHER && !label->steady;
        if (intermittent[i]) {
            label->activity = ub_activity_create(ub_model_arena(work->model),
                                                 ub_rate_of(work->model, work->walk.data));
        }
    }
}

/* A muscle that is tense all the time has louder spells too, but no pause between them. */
static bool tense_when_quiet(ub_arena *scratch, const ub_track *track) {
    ub_trace quiet = *track->frames.trace;
    quiet.marks = UB_COPY(scratch, quiet.marks, quiet.samples, uint8_t);
    ub_signs signs = {0};
    if (!scratch->failed) {
        ub_track_flag(track, UB_HIDDEN, quiet.marks);
        ub_spectrum_signs(scratch, &quiet, &signs);
    }
    return ub_sounds_like_muscle(&signs);
}

static unbraid_status learn(void *context, size_t source, size_t rank, ub_trace *trace,
                            ub_arena *scratch, unbraid_error *error) {
    (void)rank;
    unbraid_label *label = &((const labelling *)context)->labels[source];
    bool beats = false;
    if (label->kind == UNBRAID_LABEL_HEART) {
        double *average = UB_NEW(scratch, trace->samples, double);
        uint8_t *spikes = UB_NEW(scratch, trace->samples, uint8_t);
        beats = ub_take_beats(scratch, trace, average, spikes);
    }
    ub_track track = ub_track_create(scratch, trace, label->kind);
    UB_TRY(scratch->failed ? UB_NO_MEMORY(error) : ub_track_learn(&track, &label->activity, error));
    label->steady =
        !beats && (!ub_track_pauses(&track, &label->activity) ||
                   (label->kind == UNBRAID_LABEL_MUSCLE && tense_when_quiet(scratch, &track)));
    if (label->steady) {
        label->activity = (unbraid_activity){0};
    }
    return scratch->failed ? UB_NO_MEMORY(error) : UNBRAID_OK;
}

static unbraid_status label_cycles(labelling *work, const unbraid_data *data,
                                   unbraid_error *error) {
    static const char REASON[] = "it repeats at the rate of a heart";
    UB_TRY(ub_model_check_use(work->model, data, error));
    ub_arena *arena = ub_model_arena(work->model);
    work->labels = UB_NEW(arena, work->model->sources, unbraid_label);
    char *reason = UB_COPY(arena, REASON, sizeof REASON, char);
    for (size_t i = 0; !arena->failed && i < work->model->sources; i++) {
        work->labels[i] =
            (unbraid_label){.kind = UNBRAID_LABEL_HEART, .confidence = 1, .reason = reason};
    }
    return arena->failed ? UB_NO_MEMORY(error) : UNBRAID_OK;
}

static unbraid_status label_all(ub_job *job, const unbraid_data *data, void *context) {
    labelling *work = context;
    unbraid_model *model = work->model;
    if (model->kind == UNBRAID_MODEL_CYCLIC) {
        return label_cycles(work, data, job->error);
    }
    UB_TRY(ub_check_patterns(model, data, job->error));
    if (ub_rate_of(model, data) < LEAST_RATE) {
        return UB_FAIL(job->error, UNBRAID_BAD_SETTING,
                       "labels need a known sampling rate of %g Hz or more", LEAST_RATE);
    }
    uint8_t *marks = UB_NEW(&work->arena, data->samples, uint8_t);
    bool *intermittent = UB_NEW(&work->arena, model->sources, bool);
    work->signs = UB_NEW(&work->arena, model->sources, ub_signs);
    work->labels = UB_NEW(ub_model_arena(model), model->sources, unbraid_label);
    const unbraid_sensor *sensors = ub_sensors_of(&work->arena, model, data, NULL);
    if (work->arena.failed || work->labels == NULL) {
        return UB_NO_MEMORY(job->error);
    }
    UB_TRY(ub_mark_samples(job, model, data, marks));
    work->walk = (ub_source_walk){model, data, NULL, marks, "labelling"};
    UB_TRY(read_leads(work, job->error));
    UB_TRY(ub_each_source(job, &work->walk, measure, work));
    ub_pattern_signs(&work->arena, model, sensors, work->signs);
    share_pulse(work->signs, model->sources);
    judge(work, ub_names_of(model, data), intermittent);
    if (work->arena.failed || ub_model_arena(model)->failed) {
        return UB_NO_MEMORY(job->error);
    }
    work->walk.chosen = intermittent;
    return ub_each_source(job, &work->walk, learn, work);
}

unbraid_status unbraid_label_sources(unbraid_model *model, const unbraid_data *data,
                                     const unbraid_leads *leads, const unbraid_settings *settings,
                                     unbraid_error *error) {
    if (model == NULL) {
        return UB_FAIL(error, UNBRAID_BAD_MODEL, "no model was given");
    }
    const unbraid_leads given = leads != NULL ? *leads : (unbraid_leads){0};
    labelling work = {model, .references = {given.eog, given.ecg, given.emg}};
    const unbraid_status status = ub_job_run(data, settings, label_all, &work, error);
    if (status == UNBRAID_OK) {
        model->labels = work.labels;
    }
    ub_release(&work.arena);
    return status;
}
