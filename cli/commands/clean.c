/* clean: which sources go, from where, and out of which channels. */
#include <string.h>

#include "artefacts.h"
#include "commands/commands.h"
#include "files.h"

/* Adds the sources of the named labels. A model that has no labels gets them from this input. */
static unbraid_status add_labelled(application *work, unbraid_model *model, unsigned kinds,
                                   bool *listed) {
    session *self = work->session;
    if (kinds != 0 && model->labels == NULL) {
        UB_TRY(label_sources(self, work->recording, model));
        remark(self, "notes", "The model has no labels, so they were found from this input.");
    }
    for (unbraid_label_kind kind = 0; unbraid_label_name(kind) != NULL; kind++) {
        size_t found = 0;
        for (size_t i = 0; (kinds >> kind & 1U) && i < model->sources; i++) {
            listed[i] |= model->labels[i].kind == kind;
            found += model->labels[i].kind == kind;
        }
        if ((kinds >> kind & 1U) && found == 0) {
            remark(self, "notes",
                   text(self, "No source is labelled %s.", unbraid_label_name(kind)));
        }
    }
    return UNBRAID_OK;
}

static unbraid_status find_artefacts(application *work, int16_t **states) {
    session *self = work->session;
    size_t count = 0;
    for (size_t i = 0; i < work->model->sources; i++) {
        count += work->remove[i];
    }
    double *waveforms = UB_NEW(&self->arena, work->samples * count, double);
    *states = UB_NEW(&self->arena, work->samples * count, int16_t);
    UB_TRY(check_memory(self));
    work->artefacts = (unbraid_data){waveforms, .channels = count};
    const unbraid_artefacts outputs = {{waveforms, UNBRAID_FLOAT64}, .states = *states};
    return about_input(self,
                       unbraid_find_artefacts(work->model, &work->recording->data, work->remove,
                                              &self->settings, &outputs, self->error));
}

/* `states` is the source's column. */
static void describe_events(const application *work, size_t source, const int16_t *states,
                            json_t *item) {
    const size_t stride = work->artefacts.channels;
    size_t events = 0;
    size_t active = 0;
    size_t quiet = 0;
    for (size_t t = 0; t < work->samples; t++) {
        active += states[t * stride] == 1;
        quiet += states[t * stride] == 0;
        events += states[t * stride] == 1 && (t == 0 || states[(t - 1) * stride] != 1);
    }
    const char *event = work->model->labels != NULL ? work->model->labels[source].event : NULL;
    json_object_set_new(item, "event", json_text(work->session, event != NULL ? event : "event"));
    json_object_set_new(item, "events", json_integer((json_int_t)events));
    json_object_set_new(item, "active", json_measure((double)active / (double)(active + quiet)));
}

static void describe_removed(const application *work, const int16_t *states) {
    session *self = work->session;
    json_t *numbers = json_array();
    json_t *items = json_array();
    for (size_t i = 0; i < work->model->sources; i++) {
        if (work->remove[i]) {
            json_t *item = json_pack("{sI}", "source", (json_int_t)i);
            describe_label(self, item, work->model, i);
            if (states != NULL) {
                describe_events(work, i, states++, item);
            }
            json_array_append_new(numbers, json_integer((json_int_t)i));
            json_array_append_new(items, item);
        }
    }
    json_t *spared = json_array();
    for (size_t c = 0; work->as_recorded != NULL && c < work->model->channels; c++) {
        const char *name = work->recording->channels[work->recording->signal[c]].name;
        if (work->as_recorded[c]) {
            json_array_append_new(spared, json_text(self, name));
        }
    }
    if (work->keep != NULL && work->model->kind == UNBRAID_MODEL_CYCLIC) {
        remark(self, "notes", "The background is removed too. --remove would leave it in.");
    } else if (json_array_size(numbers) == 0) {
        remark(self, "notes", "No source is removed, so the output equals the input.");
    }
    json_object_set_new(self->result, "removed", numbers);
    json_object_set_new(self->result, "removals", items);
    json_object_set_new(self->result, "as_recorded", spared);
}

unbraid_status run_clean(session *self) {
    const arguments *asked = &self->arguments;
    const bool keeps = asked->keep != NULL;
    if (keeps && (asked->remove != NULL || asked->keep[0] == '\0')) {
        return UB_FAIL(self->error, UNBRAID_BAD_SETTING, "%s",
                       asked->remove ? "give --remove or --keep, not both" : "--keep is empty");
    }
    unbraid_model *model = NULL;
    ub_recording *recording = NULL;
    UB_TRY(read_whole_model(self, asked->operands[0], &model));
    bool *remove = UB_NEW(&self->arena, model->sources, bool);
    unsigned kinds = 0;
    UB_TRY(check_memory(self));
    UB_TRY(parse_sources(keeps ? "--keep" : "--remove", keeps ? asked->keep : asked->remove,
                         model->sources, remove, &kinds, self->error));
    UB_TRY(read_input(self, 1, model, &recording));
    if ((asked->when == WHEN_ACTIVE || (kinds != 0 && model->labels == NULL)) &&
        recording->data.rate == 0 && model->rate == 0) {
        return UB_FAIL(self->error, UNBRAID_BAD_SETTING,
                       "labels and --when active need the sampling rate: give --rate");
    }
    application work = application_of(self, model, recording);
    work.remove = remove;
    work.as_recorded = asked->all_channels ? NULL : companion_channels(self, recording);
    UB_TRY(check_cleaned(&work, asked->output));
    UB_TRY(add_labelled(&work, model, kinds, remove));
    if (keeps && memchr(remove, true, model->sources) == NULL) {
        return UB_FAIL(self->error, UNBRAID_BAD_DATA, "--keep %s: no source has that label",
                       asked->keep);
    }
    work.keep = keeps ? UB_COPY(&self->arena, remove, model->sources, bool) : NULL;
    UB_TRY(check_memory(self));
    for (size_t i = 0; i < model->sources; i++) {
        remove[i] ^= keeps;
    }
    int16_t *states = NULL;
    UB_TRY(asked->when == WHEN_ACTIVE ? find_artefacts(&work, &states) : UNBRAID_OK);
    describe_removed(&work, states);
    return write_cleaned(&work, asked->output);
}
