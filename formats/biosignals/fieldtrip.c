#include "biosignals/fieldtrip.h"

#include <math.h>
#include <string.h>

bool ub_is_fieldtrip(ub_mat_value *value) {
    if (value == NULL || (value->handle != NULL && ub_mat_size(value, UB_MAT_STRUCT) != 1)) {
        return false;
    }
    const ub_mat_value *trials = ub_mat_field(value, 0, "trial");
    return ub_mat_size(trials, UB_MAT_CELLS) + ub_mat_size(trials, UB_MAT_NUMBERS) > 0 &&
           ub_mat_texts(ub_mat_field(value, 0, "label")) > 0;
}

/* `fsample` is optional, as the times of the first trial tell it too. */
static double find_rate(ub_mat_value *data) {
    double rate = ub_mat_number(ub_mat_field(data, 0, "fsample"));
    ub_mat_value *times = ub_mat_field(data, 0, "time");
    times = ub_mat_size(times, UB_MAT_CELLS) > 0 ? times->file->child(times, 0, 0) : times;
    if (isnan(rate) && ub_mat_size(times, UB_MAT_NUMBERS) > 1 && ub_mat_load_numbers(times)) {
        const size_t steps = ub_array_size(&times->array) - 1;
        rate = (double)steps /
               (ub_array_value(&times->array, steps) - ub_array_value(&times->array, 0));
        rate = fabs(rate - round(rate)) < 1e-6 * rate ? round(rate) : rate;
    }
    return rate > 1e-6 && rate < 1e12 ? rate : 0;
}

/* Each trial is channels x samples, column-major, so one after another they are rows. They may be
 * stored in different types. */
static unbraid_status join_trials(const ub_input *input, ub_mat_value *cells, size_t channels,
                                  double rate) {
    const size_t count = ub_mat_size(cells, UB_MAT_CELLS);
    const ub_array **trials = NULL;
    size_t values = 0;
    bool single = true;
    for (size_t i = 0; i < count; i++) {
        ub_mat_value *trial = cells->file->child(cells, 0, i);
        if (!ub_mat_load_numbers(trial) || trial->array.shape[0] != channels ||
            trial->array.axes > 2) {
            return UB_REFUSE(input, "trial{%zu} is no matrix with a row for each of the %zu labels",
                             i + 1, channels);
        }
        if ((trials = ub_grow(input->arena, trials, i, sizeof(ub_array *))) == NULL) {
            return UB_NO_MEMORY(input->error);
        }
        trials[i] = &trial->array;
        values += ub_array_size(&trial->array);
        single &= trial->array.storage == UB_F32 && !trial->array.big_endian;
    }
    UB_TRY(ub_add_channels(input, channels, values / channels, rate));
    const size_t bytes = single ? sizeof(float) : sizeof(double);
    char *rows = ub_allocate(input->arena, values, bytes);
    for (size_t i = 0, done = 0; i < count && rows != NULL; done += ub_array_size(trials[i++])) {
        const ub_array *trial = trials[i];
        const ub_piece stored = {.storage = trial->storage,
                                 .big_endian = trial->big_endian,
                                 .stride = (ptrdiff_t)ub_storage_bytes(trial->storage),
                                 .gain = 1};
        if (single) {
            memcpy(rows + done * bytes, trial->start, ub_array_size(trial) * bytes);
        } else {
            ub_decode_run(&stored, trial->start, ub_array_size(trial), (double *)rows + done, 1);
        }
        const size_t sample = done / channels;
        if (i > 0) {
            ub_add_break(input->recording, (double)sample / ub_rate_or_one(rate), 0);
        }
    }
    if (rows == NULL) {
        return UB_NO_MEMORY(input->error);
    }
    ub_lay_out(input->recording,
               (ub_piece){.start = rows,
                          .storage = single ? UB_F32 : UB_F64,
                          .stride = (ptrdiff_t)(channels * bytes)},
               (ptrdiff_t)bytes);
    return UNBRAID_OK;
}

/* `hdr` describes the file that the data came from, whose channels may be more. */
static void read_types(ub_recording *recording, ub_mat_value *header) {
    ub_mat_value *labels = ub_mat_field(header, 0, "label"),
                 *types = ub_mat_field(header, 0, "chantype"),
                 *units = ub_mat_field(header, 0, "chanunit");
    for (size_t i = 0; i < ub_min(ub_mat_texts(labels), UB_MAX_FILE_CHANNELS); i++) {
        const size_t c = ub_find_channel(recording, ub_mat_text(labels, i));
        if (c < recording->channel_count) {
            ub_channel *channel = &recording->channels[c];
            const char *unit = ub_mat_text(units, i);
            ub_set_type(channel, ub_mat_text(types, i));
            channel->unit = strcmp(unit, "unknown") != 0 ? unit : "";
        }
    }
}

unbraid_status ub_read_fieldtrip(const ub_input *input, ub_mat_value *data) {
    ub_recording *recording = input->recording;
    ub_mat_value *trials = ub_mat_field(data, 0, "trial"), *labels = ub_mat_field(data, 0, "label");
    const size_t channels = ub_mat_texts(labels);
    if (ub_mat_size(trials, UB_MAT_CELLS) > 0) {
        UB_TRY(join_trials(input, trials, channels, find_rate(data)));
    } else if (ub_mat_load_numbers(trials)) { /* time-locked: trials x channels x samples */
        UB_TRY(ub_read_array(input, &trials->array, false, channels, find_rate(data)));
        *recording->origin = (ub_origin){0};
    }
    if (recording->channel_count != channels) {
        return UB_REFUSE(input, "trial is damaged, or does not suit the %zu labels", channels);
    }
    for (size_t c = 0; c < channels; c++) {
        ub_name_channel(recording, c, ub_mat_text(labels, c));
    }
    read_types(recording, ub_mat_field(data, 0, "hdr"));
    recording->format = "FieldTrip";
    recording->biosignal = true;
    return UNBRAID_OK;
}
