#include "beats.h"

#include <math.h>
#include <string.h>

#include "biosignals/wfdb_beats.h"
#include "files.h"
#include "report/beating.h"

/* Below this mean confidence a source gets a warning. */
#define WELL_FOLLOWED 0.8

static const char *const BEAT_COLUMNS[] = {"source", "sample", "time"};
static const char *const STRETCH_COLUMNS[] = {"source", "start", "end", "confidence",
                                              "beats_per_minute"};
enum { BEAT_WIDTH = 3, STRETCH_WIDTH = 5 };

static double rounded(double value, double steps_per_unit) {
    return round(value * steps_per_unit) / steps_per_unit;
}

static unbraid_status rows_of_beats(void *context, size_t first, size_t count, double *rows,
                                    unbraid_error *error) {
    (void)error;
    const unbraid_beat *beats = ((const unbraid_beats *)context)->beats + first;
    for (size_t i = 0; i < count; i++, rows += BEAT_WIDTH) {
        rows[0] = (double)beats[i].source;
        rows[1] = (double)beats[i].sample;
        rows[2] = rounded(beats[i].time, 1e4);
    }
    return UNBRAID_OK;
}

static unbraid_status rows_of_stretches(void *context, size_t first, size_t count, double *rows,
                                        unbraid_error *error) {
    (void)error;
    const unbraid_stretch *stretches = ((const unbraid_beats *)context)->stretches + first;
    for (size_t i = 0; i < count; i++, rows += STRETCH_WIDTH) {
        rows[0] = (double)stretches[i].source;
        rows[1] = stretches[i].start;
        rows[2] = stretches[i].end;
        rows[3] = rounded(stretches[i].confidence, 1e3);
        rows[4] = rounded(stretches[i].beats_per_minute, 10);
    }
    return UNBRAID_OK;
}

static const char *annotation_path(session *self, const char *record, size_t source) {
    return text(self, "%s.qrs%zu", record, source);
}

/* Only a table can hold no beats at all. */
static unbraid_status check_table(session *self, const char *path) {
    if (path == NULL) {
        return UNBRAID_OK;
    }
    if (!has_extension(path, "csv") && !has_extension(path, "tsv") && strcmp(path, "-") != 0) {
        return UB_FAIL(self->error, UNBRAID_BAD_SETTING,
                       "%s: beats and their confidence go into .csv or .tsv files", path);
    }
    return ub_check_output(&self->batch, path, NULL, self->error);
}

unbraid_status check_beats(session *self, unbraid_kind kind, beat_paths paths) {
    if (wants_beats(paths) && kind != UNBRAID_MODEL_CYCLIC) {
        return UB_FAIL(self->error, UNBRAID_BAD_SETTING, "only --model cyclic finds beats");
    }
    UB_TRY(check_table(self, paths.beats));
    UB_TRY(check_table(self, paths.confidence));
    return paths.record != NULL
               ? ub_batch_check(&self->batch, annotation_path(self, paths.record, 0), self->error)
               : UNBRAID_OK;
}

static void describe_source(session *self, const unbraid_beats *found, size_t source,
                            json_t *list) {
    const ub_beat_summary summary = ub_summarise_beats(found, source);
    json_array_append_new(list,
                          json_pack("{sIsIsoso}", "beats", (json_int_t)summary.beats, "ectopic",
                                    (json_int_t)summary.ectopic, "beats_per_minute",
                                    json_measure(summary.beats_per_minute), "confidence",
                                    json_measure(summary.confidence)));
    if (summary.confidence < WELL_FOLLOWED) {
        remark(self, "warnings",
               text(self, "The beats of source %zu are known for only %.0f%% of the time.", source,
                    100 * summary.confidence));
    }
}

unbraid_status write_beats(const application *work, beat_paths paths) {
    session *self = work->session;
    unbraid_beats *found = work->beats;
    ub_output table = {.rows = rows_of_beats,
                       .context = found,
                       .samples = found->count,
                       .columns = BEAT_WIDTH,
                       .type = UNBRAID_FLOAT64,
                       .names = BEAT_COLUMNS};
    if (paths.beats != NULL) {
        const char *mark = has_extension(paths.beats, "tsv") ? "\t" : ",";
        const char *header = text(self, "%s%s%s%s%s\n", BEAT_COLUMNS[0], mark, BEAT_COLUMNS[1],
                                  mark, BEAT_COLUMNS[2]);
        UB_TRY(found->count > 0 ? write_output(self, paths.beats, &table)
                                : write_text(self, paths.beats, header));
    }
    table.rows = rows_of_stretches;
    table.samples = found->stretch_count;
    table.columns = STRETCH_WIDTH;
    table.names = STRETCH_COLUMNS;
    UB_TRY(paths.confidence != NULL ? write_output(self, paths.confidence, &table) : UNBRAID_OK);
    json_t *list = json_array();
    for (size_t k = 0; k < work->model->sources; k++) {
        describe_source(self, found, k, list);
    }
    json_object_set_new(self->result, "beats", list);
    for (size_t k = 0; paths.record != NULL && k < work->model->sources; k++) {
        const ub_bytes bytes =
            ub_wfdb_annotations(&self->arena, found, k, work->recording->data.rate);
        UB_TRY(write_bytes(self, annotation_path(self, paths.record, k), bytes.start, bytes.size));
    }
    return UNBRAID_OK;
}

/* In EEG or MEG a heart is an artefact, which the labels deal with. */
void suggest_cyclic(session *self, const ub_recording *recording, const unbraid_model *model) {
    bool may_be_ecg = !recording->audio;
    for (size_t c = 0; c < recording->data.channels; c++) {
        const ub_channel_type type = recording->channels[recording->signal[c]].type;
        may_be_ecg &= type != UB_EEG && type != UB_MEG;
    }
    double rate = NAN;
    const size_t source =
        may_be_ecg ? ub_find_beating_source(&self->arena, model, &recording->data, &rate) : 0;
    if (!isnan(rate)) {
        remark(self, "notes",
               text(self,
                    "Source %zu beats %.0f times a minute. If this is an ECG, --model cyclic parts "
                    "hearts better, and times their beats.",
                    source, rate));
    }
}
