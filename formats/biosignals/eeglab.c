#include "biosignals/eeglab.h"

#include <math.h>
#include <string.h>
#include <strings.h>

#include "files/map.h"
#include "recording/names.h"

ub_mat_value *ub_find_eeglab(ub_mat_value *root) {
    for (size_t i = 0; i <= root->field_count; i++) {
        ub_mat_value *dataset = i > 0 ? root->file->child(root, i - 1, 0) : root;
        if (ub_mat_size(dataset, UB_MAT_STRUCT) == 1 &&
            ub_mat_field(dataset, 0, "nbchan") != NULL &&
            ub_mat_field(dataset, 0, "pnts") != NULL) {
            return dataset;
        }
    }
    return NULL;
}

static double number_of(ub_mat_value *parent, size_t index, const char *name) {
    return ub_mat_number(ub_mat_field(parent, index, name));
}

static const char *text_of(ub_mat_value *parent, size_t index, const char *name) {
    return ub_mat_text(ub_mat_field(parent, index, name), 0);
}

static unbraid_status count_of(const ub_input *input, ub_mat_value *dataset, const char *name,
                               size_t *count) {
    const double value = number_of(dataset, 0, name);
    if (!(value >= 1 && value < 0x1p31 && value == floor(value))) {
        return UB_REFUSE(input, "%s is %g", name, value);
    }
    *count = (size_t)value;
    return UNBRAID_OK;
}

/* Channels x samples x trials, column-major: in the file, or as float32 in an .fdt file. The older
 * .dat file has the transpose. If `*trials` is 0, the number of values tells it. */
static unbraid_status find_values(const ub_input *input, ub_mat_value *dataset, size_t channels,
                                  size_t length, size_t *trials, ub_piece *layout,
                                  bool *transposed) {
    ub_mat_value *data = ub_mat_field(dataset, 0, "data");
    size_t values = 0, needed = 0;
    if (ub_mat_size(data, UB_MAT_TEXT) > 0) {
        const char *name = ub_mat_text(data, 0);
        ub_bytes bytes;
        UB_TRY(ub_map_companion(input, "data", name, &bytes));
        *layout = (ub_piece){.start = bytes.start, .storage = UB_F32};
        *transposed = strcasecmp(ub_extension(name), "dat") == 0;
        values = bytes.size / sizeof(float);
    } else if (ub_mat_load_numbers(data)) {
        const ub_array array = data->array;
        if (array.shape[0] != channels && channels > 1) {
            return UB_REFUSE(input, "nbchan is %zu, but data is %s", channels,
                             ub_array_shape(&array, input->arena));
        }
        *layout = (ub_piece){
            .start = array.start, .storage = array.storage, .big_endian = array.big_endian};
        values = ub_array_size(&array);
    } else {
        return UB_REFUSE(input, "the field data is missing or damaged");
    }
    *trials = *trials > 0 ? *trials : ub_max(values / channels / length, 1);
    const size_t samples = length * *trials;
    if (__builtin_mul_overflow(channels, samples, &needed) || values != needed) {
        return UB_REFUSE(input, "%s: nbchan x pnts x trials is %.0f, but the data hold %zu values",
                         values < needed ? "truncated" : "inconsistent",
                         (double)channels * (double)samples, values);
    }
    return UNBRAID_OK;
}

/* The nose is along "+X", unless `nose` names another axis. Z is up, and the axes right-handed. */
static void locate(ub_channel *channel, const char *nose, double x, double y, double z) {
    const double sign = nose[0] == '-' ? -1 : 1;
    const bool along_y = strpbrk(nose, "yY") != NULL;
    ub_locate(channel, sign * (along_y ? x : -y), sign * (along_y ? y : x), z);
}

static void read_locations(const ub_input *input, ub_mat_value *dataset) {
    const char *nose = text_of(ub_mat_field(dataset, 0, "chaninfo"), 0, "nosedir");
    ub_recording *recording = input->recording;
    ub_mat_value *locations = ub_mat_field(dataset, 0, "chanlocs");
    const size_t count = ub_mat_size(locations, UB_MAT_STRUCT);
    for (size_t c = 0; c < recording->channel_count; c++) {
        ub_channel *channel = &recording->channels[c];
        channel->unit = "\u00B5V";
        if (count < recording->channel_count) {
            continue;
        }
        ub_name_channel(recording, c, text_of(locations, c, "labels"));
        ub_set_type(channel, text_of(locations, c, "type"));
        /* On the flat map, theta runs from X away from Y, and a radius of 1/2 is the equator. */
        locate(channel, nose, number_of(locations, c, "X"), number_of(locations, c, "Y"),
               number_of(locations, c, "Z"));
        const double theta = number_of(locations, c, "theta") * M_PI / 180,
                     down = number_of(locations, c, "radius") * M_PI;
        if (!channel->located) {
            locate(channel, nose, sin(down) * cos(theta), -sin(down) * sin(theta), cos(down));
        }
        channel->radius = 1; /* the unit varies */
    }
    if (count > 0 && count < recording->channel_count) {
        UB_NOTE(input, "chanlocs has %zu entries for %zu channels, and is not used.", count,
                recording->channel_count);
    }
}

unbraid_status ub_read_eeglab(const ub_input *input, ub_mat_value *dataset) {
    ub_recording *recording = input->recording;
    size_t channels = 0, length = 0, trials = 0;
    UB_TRY(count_of(input, dataset, "nbchan", &channels));
    UB_TRY(count_of(input, dataset, "pnts", &length));
    if (!isnan(number_of(dataset, 0, "trials"))) {
        UB_TRY(count_of(input, dataset, "trials", &trials));
    }
    const double rate = number_of(dataset, 0, "srate");
    if (!(rate > 1e-6 && rate < 1e12)) {
        return UB_REFUSE(input, "srate is %g", rate);
    }
    ub_piece layout;
    bool transposed = false;
    UB_TRY(find_values(input, dataset, channels, length, &trials, &layout, &transposed));
    UB_TRY(ub_add_channels(input, channels, length * trials, rate));
    const ptrdiff_t bytes = (ptrdiff_t)ub_storage_bytes(layout.storage);
    layout.stride = transposed ? bytes : bytes * (ptrdiff_t)channels;
    ub_lay_out(recording, layout, transposed ? bytes * (ptrdiff_t)(length * trials) : bytes);
    for (size_t i = 1; i < trials; i++) {
        ub_add_break(recording, (double)(i * length) / rate, 0);
    }
    recording->origin->trial_length = trials > 1 ? length : 0;
    recording->origin->trial_start = number_of(dataset, 0, "xmin") * rate;
    read_locations(input, dataset);
    ub_mat_value *events = ub_mat_field(dataset, 0, "event"), *latency = NULL;
    for (size_t i = 0; (latency = ub_mat_field(events, i, "latency")) != NULL; i++) {
        /* Where types are numbers, EEGLAB and ERPLAB write -99 for a boundary. */
        const char *type = text_of(events, i, "type");
        type = strcmp(type, "-99") == 0 ? "boundary" : type;
        ub_annotate(recording, (ub_annotation){.onset = (ub_mat_number(latency) - 1) / rate,
                                               .duration = number_of(events, i, "duration") / rate,
                                               .text = type[0] != '\0' ? type : "event"});
    }
    recording->format = "EEGLAB";
    recording->biosignal = true;
    return UNBRAID_OK;
}
