#include <math.h>

#include "columns.h"
#include "commands/commands.h"
#include "files.h"
#include "platform/files.h"

/* The newest file with this stem, as an earlier run may have left another format; or NULL. */
static const char *find_output(session *self, const char *folder, const char *stem) {
    const char *newest = NULL;
    double newest_time = -INFINITY;
    for (unsigned i = 0; output_formats(i) != NULL; i++) {
        const char *path = text(self, "%s/%s.%s", folder, stem, output_formats(i));
        ub_file_facts file;
        const double time = ub_os_stat(path, &file) ? file.modified : NAN;
        if (time > newest_time) {
            newest = path;
            newest_time = time;
        }
    }
    return newest;
}

/* Steps and states can look like triggers, so columns named as ours are taken whatever they hold.
 */
static unbraid_status read_columns(session *self, const char *path, const char *pattern,
                                   unbraid_data *data) {
    ub_read_options options = {.channels = pattern, .orientation = UB_SAMPLES_FIRST};
    ub_recording *recording = NULL;
    if (read_recording(self, &path, 1, &options, &recording) != UNBRAID_OK) {
        options.channels = has_extension(path, "npy") ? "*" : NULL;
        options.orientation = UB_ORIENT_AUTO;
        UB_TRY(read_recording(self, &path, 1, &options, &recording));
    }
    *data = recording->data;
    return UNBRAID_OK;
}

static unbraid_status read_states(session *self, const char *path, unbraid_separation *side) {
    unbraid_data data;
    UB_TRY(read_columns(self, path, "state*", &data));
    if (data.samples != side->sources.samples) {
        return UB_FAIL(self->error, UNBRAID_BAD_DATA, "%s has %zu samples, and the sources %zu",
                       path, data.samples, side->sources.samples);
    }
    side->chains = data.channels;
    if (data.type == UNBRAID_INT16 && data.values != NULL && (uintptr_t)data.values % 2 == 0 &&
        data.channel_stride == 2 && data.sample_stride == 2 * (ptrdiff_t)data.channels) {
        side->states = data.values;
        return UNBRAID_OK;
    }
    int16_t *states = UB_NEW(&self->arena, data.samples * data.channels, int16_t);
    double *row = UB_NEW(&self->arena, data.channels, double);
    if (states == NULL || row == NULL) {
        return UB_NO_MEMORY(self->error);
    }
    for (size_t t = 0; t < data.samples; t++) {
        UB_TRY(ub_rows_of_data(&data, t, 1, row, self->error));
        for (size_t c = 0; c < data.channels; c++) {
            states[t * data.channels + c] = (int16_t)(row[c] > INT16_MAX ? INT16_MAX
                                                      : row[c] >= 0      ? row[c]
                                                                         : -1);
        }
    }
    side->states = states;
    return UNBRAID_OK;
}

/* Leaves `sources` empty if there is a model and no sources. */
static unbraid_status read_side(session *self, const char *path, unbraid_separation *side) {
    const bool folder = ub_os_is_folder(path);
    if (!folder && !has_extension(path, "json")) {
        return read_columns(self, path, "source*", &side->sources);
    }
    const char *model_path = folder ? text(self, "%s/model.json", path) : path;
    if (!folder || ub_os_exists(model_path)) {
        unbraid_model *model = NULL;
        UB_TRY(read_whole_model(self, model_path, &model));
        side->model = model;
    }
    const char *sources = folder ? find_output(self, path, "sources") : NULL;
    if (sources == NULL) {
        return UNBRAID_OK;
    }
    UB_TRY(read_columns(self, sources, "source*", &side->sources));
    const char *states = find_output(self, path, "states");
    return states != NULL ? read_states(self, states, side) : UNBRAID_OK;
}

static unbraid_status apply_to_mixture(session *self, unbraid_separation *result) {
    const char *const *operands = self->arguments.operands;
    const char *path = find_output(self, operands[0], "mixture");
    if (result->model == NULL || path == NULL) {
        return UB_FAIL(self->error, UNBRAID_BAD_DATA,
                       "%s holds no %s.npy, nor another format of it",
                       operands[result->model == NULL], result->model ? "mixture" : "sources");
    }
    ub_recording *mixture = NULL;
    UB_TRY(read_recording(self, &path, 1, &(ub_read_options){.model = result->model}, &mixture));
    application work = application_of(self, result->model, mixture);
    work.sources_whole = true;
    work.in_pieces = false;
    UB_TRY(decode(&work, (bool[OUTPUT_KINDS]){[SOURCES] = true, [STATES] = true}));
    result->sources = (unbraid_data){work.whole.sources.values, work.whole.sources.type,
                                     work.samples, .channels = result->model->sources};
    result->states = work.whole.states;
    result->chains = unbraid_model_chains(result->model);
    return UNBRAID_OK;
}

static json_t *describe_quality(const unbraid_quality *quality) {
    return json_pack("{sososo}", "sir", json_measure(quality->sir), "sdr",
                     json_measure(quality->sdr), "state_accuracy",
                     json_measure(quality->state_accuracy));
}

static void describe_scores(session *self, const unbraid_scores *scores,
                            const unbraid_match *matches, size_t count) {
    json_t *sources = json_array();
    for (size_t i = 0; i < count; i++) {
        const bool matched = matches[i].estimate >= 0;
        json_t *item = describe_quality(&matches[i].quality);
        json_object_set_new(item, "estimate",
                            matched ? json_integer(matches[i].estimate) : json_null());
        json_object_set_new(item, "sign", matched ? json_integer(matches[i].sign) : json_null());
        json_array_append_new(sources, item);
    }
    json_t *score = describe_quality(&scores->mean);
    json_object_set_new(score, "index", json_measure(scores->index));
    json_object_set_new(score, "sources", sources);
    json_object_set_new(self->result, "score", score);
    if (scores->matched < count) {
        remark(self, "warnings",
               text(self, "The result has %zu of the %zu sources, and the means cover only those.",
                    scores->matched, count));
    }
}

unbraid_status run_score(session *self) {
    const char *const *operands = self->arguments.operands;
    unbraid_separation truth = {0};
    unbraid_separation result = {0};
    UB_TRY(read_side(self, operands[0], &truth));
    if (truth.sources.samples == 0) {
        return UB_FAIL(self->error, UNBRAID_BAD_DATA,
                       "%s holds no sources.npy, nor another format of it", operands[0]);
    }
    UB_TRY(read_side(self, operands[1], &result));
    if (result.sources.samples == 0) {
        UB_TRY(apply_to_mixture(self, &result));
    }
    result.taps = self->arguments.taps != UNBRAID_AUTO ? (size_t)self->arguments.taps : 0;
    result.settings = &self->settings;
    unbraid_scores scores;
    unbraid_match *matches = UB_NEW(&self->arena, truth.sources.channels, unbraid_match);
    if (matches == NULL) {
        return UB_NO_MEMORY(self->error);
    }
    UB_TRY(unbraid_score(&truth, &result, &scores, matches, self->error));
    describe_scores(self, &scores, matches, truth.sources.channels);
    return UNBRAID_OK;
}
