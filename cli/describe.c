#include "describe.h"

#include <math.h>
#include <time.h>

#include "artefacts.h"

static void set_count(json_t *object, const char *key, size_t count) {
    json_object_set_new(object, key, json_integer((json_int_t)count));
}

/* The library gives 0 for a rate that is unknown. */
static void set_rate(json_t *object, double rate) {
    json_object_set_new(object, "rate", json_measure(rate > 0 ? rate : NAN));
}

static json_t *new_part(json_t *object, const char *key, json_t *part) {
    return json_object_set_new(object, key, part) == 0 ? part : NULL;
}

static json_t *new_item(json_t *list, json_t *item) {
    return json_array_append_new(list, item) == 0 ? item : NULL;
}

void describe_input(session *self, const char *const *paths, size_t count,
                    const ub_recording *recording) {
    const unbraid_data *data = &recording->data;
    const char *name = count == 1 ? paths[0] : text(self, "%s and %zu more", paths[0], count - 1);
    json_t *input = new_part(self->result, "input", json_object());
    new_part(input, "name", json_text(self, name));
    new_part(input, "format", json_string(recording->format));
    set_count(input, "channels", data->channels);
    set_count(input, "samples", data->samples);
    set_count(input, "segments", data->segment_lengths != NULL ? data->segments : 1);
    set_rate(input, data->rate);
    json_t *left_out = new_part(input, "left_out", json_array());
    for (size_t c = 0; c < recording->channel_count; c++) {
        const ub_channel *channel = &recording->channels[c];
        if (channel->left_out != NULL) {
            new_item(left_out, json_pack("{soso}", "name", json_text(self, channel->name), "reason",
                                         json_text(self, channel->left_out)));
        }
    }
}

static json_t *describe_start(const ub_start *start) {
    const time_t seconds = start->seconds;
    struct tm parts;
    char printed[64];
    if (!start->known || gmtime_r(&seconds, &parts) == NULL) {
        return json_null();
    }
    const size_t length = strftime(printed, sizeof printed, "%Y-%m-%dT%H:%M:%S", &parts);
    if (start->fraction > 0) {
        snprintf(printed + length, sizeof printed - length, ".%06d", (int)(start->fraction * 1e6));
    }
    return json_string(printed);
}

void describe_contents(session *self, const ub_recording *recording) {
    json_t *input = json_object_get(self->result, "input");
    new_part(input, "start", describe_start(&recording->start));
    size_t bad = 0;
    for (size_t t = 0; recording->data.unusable != NULL && t < recording->data.samples; t++) {
        bad += recording->data.unusable[t] != 0;
    }
    set_count(input, "bad_samples", bad);
    json_t *channels = new_part(input, "all_channels", json_array());
    for (size_t c = 0; c < recording->channel_count; c++) {
        const ub_channel *channel = &recording->channels[c];
        json_t *item = new_item(channels, json_object());
        new_part(item, "name", json_text(self, channel->name));
        new_part(item, "type", json_string(ub_channel_type_name(channel->type)));
        new_part(item, "unit", json_text(self, channel->unit));
        set_rate(item, channel->rate);
        new_part(item, "left_out",
                 channel->left_out != NULL ? json_text(self, channel->left_out) : json_null());
    }
    json_t *annotations = new_part(input, "annotations", json_array());
    for (size_t i = 0; i < recording->annotation_count; i++) {
        const ub_annotation *next = &recording->annotations[i];
        new_item(annotations,
                 json_pack("{sososo}", "onset", json_measure(next->onset), "duration",
                           json_measure(next->duration), "text", json_text(self, next->text)));
    }
}

static json_t *measure_at(const double *values, size_t index) {
    return json_measure(values != NULL ? values[index] : NAN);
}

/* Lists the groups of two or more sources. */
static void describe_groups(json_t *list, const size_t *groups, size_t sources) {
    for (size_t i = 0; groups != NULL && i < sources; i++) {
        json_t *members = json_array();
        for (size_t j = 0; j < sources; j++) {
            if (groups[j] == groups[i]) {
                new_item(members, json_integer((json_int_t)j));
            }
        }
        const bool leads = (size_t)json_integer_value(json_array_get(members, 0)) == i;
        if (leads && json_array_size(members) > 1) {
            json_array_append(list, members);
        }
        json_decref(members);
    }
}

json_t *describe_model(session *self, const unbraid_model *model) {
    const unbraid_fit_info *fit = &model->fit;
    json_t *part = new_part(self->result, "model", json_object());
    new_part(part, "kind", json_string(unbraid_kind_name(model->kind)));
    set_count(part, "channels", model->channels);
    set_rate(part, model->rate);
    new_part(part, "highpass", json_measure(model->highpass));
    if (model->kind == UNBRAID_MODEL_COUPLED) {
        set_count(part, "shared_states", model->shared_chain.states);
        new_part(part, "innovations", json_string(unbraid_form_name(model->innovations)));
    }
    new_part(part, "status", json_string(unbraid_outcome_name(fit->outcome)));
    new_part(part, "algorithm", json_string(unbraid_algorithm_name(fit->algorithm)));
    set_count(part, "iterations", fit->iterations);
    set_count(part, "samples", fit->samples);
    set_count(part, "glitches", fit->glitch_count);
    new_part(part, "log_likelihood", json_measure(fit->log_likelihood));
    new_part(part, "noise_corrected", json_boolean(fit->noise_corrected));
    json_t *notes = new_part(part, "notes", json_array());
    for (size_t i = 0; i < fit->note_count; i++) {
        new_item(notes, json_text(self, fit->notes[i]));
    }
    json_t *sources = new_part(part, "sources", json_array());
    for (size_t i = 0; i < model->sources; i++) {
        json_t *item = new_item(sources, json_object());
        if (model->source != NULL && model->source[i].name != NULL) {
            new_part(item, "name", json_text(self, model->source[i].name));
        }
        if (model->source != NULL && model->source[i].chain.states > 0) {
            if (model->kind != UNBRAID_MODEL_COUPLED) {
                set_count(item, "states", model->source[i].chain.states);
            }
            if (model->room == NULL) {
                set_count(item, "order", model->source[i].order);
            }
        }
        if (model->cycles != NULL) {
            new_part(item, "beats_per_minute", json_measure(60 / model->cycles[i].period));
            set_count(item, "channel", model->cycles[i].channel);
        }
        new_part(item, "variance_share", measure_at(fit->variance_share, i));
        new_part(item, "predicted_sir", measure_at(fit->predicted_sir, i));
        describe_label(self, item, model, i);
    }
    describe_groups(new_part(part, "inseparable", json_array()), fit->groups, model->sources);
    return part;
}
