/* The model's own part of the model file: the list "cycles". */
#include <stdio.h>

#include "cyclic/cyclic.h"
#include "cyclic/spans.h"
#include "cyclic/track.h"
#include "model/check.h"
#include "model/model.h"

#define BAD(error, ...) UB_FAIL((error), UNBRAID_BAD_MODEL, __VA_ARGS__)

static void read_cycles(ub_model_file *file) {
    unbraid_model *model = file->model;
    json_t *list = ub_json_take(&file->top, "cycles");
    if (list != NULL && !json_is_array(list)) {
        UB_JSON_FAIL(file->top.reader, UNBRAID_BAD_MODEL, "cycles must be a list");
    } else if (list != NULL &&
               ub_json_extent(&file->top, "cycles", &file->sources, json_array_size(list))) {
        model->cycles = UB_NEW(ub_model_arena(model), model->sources, unbraid_cycle);
    }
    for (size_t k = 0; model->cycles != NULL && k < model->sources; k++) {
        unbraid_cycle *cycle = &model->cycles[k];
        char name[40];
        (void)snprintf(name, sizeof name, "cycles[%zu]", k);
        ub_json_object object =
            ub_json_open(file->top.reader, json_incref(json_array_get(list, k)), name);
        ub_json_axis samples =
            ub_json_axis_of(&cycle->length, (size_t)UB_MOST_VALUES_PER_SECOND, "samples");
        cycle->period = ub_json_number(&object, "period", NAN);
        cycle->variability = ub_json_number(&object, "variability", 0);
        cycle->channel = ub_json_count(&object, "channel");
        cycle->peak = ub_json_count(&object, "peak");
        cycle->waveform = UB_JSON_ARRAY(&object, "waveform", &file->channels, &samples);
        ub_json_close(&object);
    }
    json_decref(list);
}

static void write_cycles(ub_json_writer *out, const unbraid_model *model) {
    if (model->cycles == NULL) {
        return;
    }
    ub_json_begin(out, "cycles", "[");
    for (const unbraid_cycle *cycle = model->cycles; cycle < model->cycles + model->sources;
         cycle++) {
        ub_json_begin(out, NULL, "{");
        ub_json_write_number(out, "period", cycle->period);
        ub_json_write_number(out, "variability", cycle->variability);
        ub_json_write_count(out, "channel", cycle->channel);
        ub_json_write_count(out, "peak", cycle->peak);
        ub_json_write_matrix(out, "waveform", cycle->waveform, model->channels, cycle->length);
        ub_json_end(out, "}");
    }
    ub_json_end(out, "]");
}

static unbraid_status check_cycle(const unbraid_model *model, size_t index, unbraid_error *error) {
    const unbraid_cycle *cycle = &model->cycles[index];
    char owner[40];
    (void)snprintf(owner, sizeof owner, "cycles[%zu].", index);
    UB_TRY(ub_check_values(
        (ub_named_array){owner, "waveform", cycle->waveform, model->channels, cycle->length},
        UB_ANY_SIGN, true, error));
    if (!(cycle->period >= UB_SHORTEST_PERIOD && cycle->period <= UB_LONGEST_PERIOD)) {
        return BAD(error, "%speriod must be from %g to %g s, not %g", owner, UB_SHORTEST_PERIOD,
                   UB_LONGEST_PERIOD, cycle->period);
    }
    if (cycle->peak >= cycle->length) {
        return BAD(error, "%speak must be below the waveform's %zu samples, not %zu", owner,
                   cycle->length, cycle->peak);
    }
    if (cycle->channel >= model->channels) {
        return BAD(error, "%schannel must be below %zu, not %zu", owner, model->channels,
                   cycle->channel);
    }
    return UNBRAID_OK;
}

static unbraid_status check_cycles(const unbraid_model *model, bool complete,
                                   unbraid_error *error) {
    if (model->cycles == NULL || model->sources == 0) {
        return complete ? BAD(error, "the model has no cycles") : UNBRAID_OK;
    }
    if (model->sources > UNBRAID_MAX_CYCLES) {
        return UB_FAIL(error, UNBRAID_TOO_LARGE, "cycles: %zu is past the limit of %d",
                       model->sources, UNBRAID_MAX_CYCLES);
    }
    if (model->rate < UB_LEAST_RATE_HZ ||
        model->rate * (double)model->channels > UB_MOST_VALUES_PER_SECOND) {
        return BAD(error,
                   "rate must be that of the waveforms, from %g Hz to %.0f values a second, not %g",
                   UB_LEAST_RATE_HZ, UB_MOST_VALUES_PER_SECOND, model->rate);
    }
    for (size_t k = 0; k < model->sources; k++) {
        UB_TRY(check_cycle(model, k, error));
    }
    return UNBRAID_OK;
}

const ub_own_fields ub_cyclic_fields = {
    .read = read_cycles, .write = write_cycles, .check = check_cycles};
