#include "artefacts.h"

#include <string.h>

#include "files.h"

/* Hz: the least that the library labels. */
#define SLOWEST_LABELLED_HZ 20.0

static bool is_companion(const ub_channel *channel) {
    return channel->type == UB_EOG || channel->type == UB_ECG || channel->type == UB_EMG;
}

unbraid_sensor *sensors_of(session *self, const ub_recording *recording) {
    unbraid_sensor *sensors = UB_NEW(&self->arena, recording->data.channels, unbraid_sensor);
    for (size_t c = 0; sensors != NULL && c < recording->data.channels; c++) {
        const ub_channel *channel = &recording->channels[recording->signal[c]];
        sensors[c] = (unbraid_sensor){channel->unit, .located = channel->located};
        memcpy(sensors[c].position, channel->position, sizeof channel->position);
    }
    return sensors;
}

/* A lead beside an eye is large in any source of its own, and would make that look like a blink. */
unbraid_status adopt_sensors(session *self, const ub_recording *recording, unbraid_model *model) {
    unbraid_sensor *sensors = sensors_of(self, recording);
    UB_TRY(check_memory(self));
    for (size_t c = 0; c < recording->data.channels; c++) {
        sensors[c].located &= !is_companion(&recording->channels[recording->signal[c]]);
    }
    return model->channels == recording->data.channels
               ? unbraid_model_set_sensors(model, sensors, self->error)
               : UNBRAID_OK;
}

unbraid_status gather_channels(session *self, const ub_recording *recording, const bool *chosen,
                               unbraid_data *gathered) {
    const size_t samples = recording->data.samples;
    size_t count = 0;
    for (size_t c = 0; c < recording->channel_count; c++) {
        count += chosen[c];
    }
    const char **names = UB_NEW(&self->arena, count, const char *);
    double *values = UB_NEW(&self->arena, count * samples, double);
    UB_TRY(check_memory(self));
    for (size_t c = 0, done = 0; c < recording->channel_count; c++) {
        if (chosen[c]) {
            names[done] = recording->channels[c].name;
            ub_read_channel(&recording->channels[c], 0, samples, values + done++ * samples, 1);
        }
    }
    *gathered = (unbraid_data){.values = values,
                               .type = UNBRAID_FLOAT64,
                               .samples = samples,
                               .channels = count,
                               .sample_stride = sizeof(double),
                               .channel_stride = (ptrdiff_t)(samples * sizeof(double)),
                               .channel_names = names};
    return UNBRAID_OK;
}

bool calls_for_labels(const ub_recording *recording, const unbraid_model *model) {
    return recording->biosignal && recording->data.rate >= SLOWEST_LABELLED_HZ &&
           model->mixing != NULL && model->labels == NULL;
}

unbraid_status label_sources(session *self, const ub_recording *recording, unbraid_model *model) {
    static const ub_channel_type TYPES[] = {UB_EOG, UB_ECG, UB_EMG};
    unbraid_data gathered[3];
    bool *chosen = UB_NEW(&self->arena, recording->channel_count, bool);
    UB_TRY(check_memory(self));
    for (size_t i = 0; i < 3; i++) {
        for (size_t c = 0; c < recording->channel_count; c++) {
            const ub_channel *channel = &recording->channels[c];
            chosen[c] = channel->type == TYPES[i] && channel->samples == recording->data.samples;
        }
        UB_TRY(gather_channels(self, recording, chosen, &gathered[i]));
    }
    const unbraid_leads leads = {.eog = &gathered[0], .ecg = &gathered[1], .emg = &gathered[2]};
    return about_input(
        self, unbraid_label_sources(model, &recording->data, &leads, &self->settings, self->error));
}

/* An EOG tells of EEG whose names are not known. In a recording of a heart, the ECG is the point.
 */
const bool *companion_channels(session *self, const ub_recording *recording) {
    bool *companions = UB_NEW(&self->arena, recording->data.channels, bool);
    bool head = false;
    size_t count = 0;
    for (size_t c = 0; companions != NULL && c < recording->data.channels; c++) {
        const ub_channel *channel = &recording->channels[recording->signal[c]];
        head |= channel->type == UB_EEG || channel->type == UB_MEG || channel->type == UB_EOG;
        companions[c] = is_companion(channel);
        count += companions[c];
    }
    return head && count > 0 && count < recording->data.channels ? companions : NULL;
}

void describe_label(session *self, json_t *item, const unbraid_model *model, size_t source) {
    if (model->labels == NULL) {
        return;
    }
    const unbraid_label *label = &model->labels[source];
    json_object_set_new(item, "label", json_string(unbraid_label_name(label->kind)));
    json_object_set_new(item, "confidence", json_measure(label->confidence));
    json_object_set_new(item, "reason", json_text(self, label->reason ? label->reason : ""));
}
