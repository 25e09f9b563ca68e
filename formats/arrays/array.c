#include "arrays/array.h"

#include <string.h>
#include <strings.h>

/* An axis this many times as long as the other is time, beyond doubt. Likewise for variables. */
enum { CLEAR_RATIO = 10, MIN_CLEAR_SAMPLES = 100 };

size_t ub_array_size(const ub_array *array) {
    size_t size = 1;
    for (size_t i = 0; i < array->axes; i++) {
        if (__builtin_mul_overflow(size, array->shape[i], &size)) {
            return SIZE_MAX;
        }
    }
    return size;
}

double ub_array_value(const ub_array *array, size_t index) {
    ub_piece piece = {.count = index + 1,
                      .start = array->start,
                      .storage = array->storage,
                      .big_endian = array->big_endian,
                      .stride = (ptrdiff_t)ub_storage_bytes(array->storage),
                      .gain = 1};
    double value = 0;
    ub_read_channel(&(ub_channel){.pieces = &piece, .piece_count = 1}, index, 1, &value, 1);
    return value;
}

const char *ub_array_shape(const ub_array *array, ub_arena *arena) {
    const char *text = array->axes == 0 ? "one value" : ub_print(arena, "%zu", array->shape[0]);
    for (size_t i = 1; i < array->axes; i++) {
        text = ub_print(arena, "%s x %zu", text, array->shape[i]);
    }
    return text;
}

unbraid_status ub_orient(const ub_input *input, size_t rows, size_t columns, size_t known,
                         bool *channels_first) {
    const ub_read_options *options = input->options;
    known = known == 0 && options->model != NULL ? options->model->channels : known;
    if (options->orientation != UB_ORIENT_AUTO) {
        *channels_first = options->orientation == UB_CHANNELS_FIRST;
        return UNBRAID_OK;
    }
    if (known > 0 && (rows == known || columns == known)) {
        *channels_first = columns != known;
        return UNBRAID_OK;
    }
    *channels_first = columns > rows;
    if (*channels_first && (columns / CLEAR_RATIO < rows || columns < MIN_CLEAR_SAMPLES)) {
        return UB_REFUSE(input,
                         "%zu x %zu would be too few samples for so many channels. Say which axis "
                         "is time: --orientation samples-first or channels-first",
                         rows, columns);
    }
    if (*channels_first && rows > 1) {
        UB_NOTE(input,
                "%zu x %zu is read as channels x samples: the far longer axis is time, unless "
                "--orientation says otherwise.",
                rows, columns);
    }
    return UNBRAID_OK;
}

unbraid_status ub_read_array(const ub_input *input, const ub_array *array, bool epochs_last,
                             size_t known, double rate) {
    const size_t axes = array->axes;
    if (axes == 0 || axes > 3 || ub_array_size(array) == 0) {
        return UB_REFUSE(input, "the array is %s; a recording has samples, on one to three axes",
                         ub_array_shape(array, input->arena));
    }
    rate = rate > 1e-6 && rate < 1e12 ? rate : 0;
    size_t shape[3] = {1, 1, 1};
    ptrdiff_t strides[3] = {0}, stride = (ptrdiff_t)ub_storage_bytes(array->storage);
    for (size_t i = 0; i < axes; i++) {
        const size_t axis = array->column_major ? i : axes - 1 - i;
        shape[axis] = array->shape[axis];
        strides[axis] = stride;
        stride *= (ptrdiff_t)shape[axis];
    }
    const size_t epoch = axes == 3 && !epochs_last ? 0 : 2, row = epoch == 0 ? 1 : 0;
    ub_origin *origin = input->recording->origin;
    if (axes > 1) {
        UB_TRY(ub_orient(input, shape[row], shape[row + 1], known, &origin->channels_first));
    }
    const size_t time = row + origin->channels_first, across = row + !origin->channels_first;
    UB_TRY(ub_add_channels(input, shape[across], shape[time] * shape[epoch], rate));
    const bool one_run =
        shape[epoch] == 1 || strides[epoch] == strides[time] * (ptrdiff_t)shape[time];
    ub_lay_out(input->recording,
               (ub_piece){.start = array->start,
                          .storage = array->storage,
                          .big_endian = array->big_endian,
                          .stride = strides[time],
                          .run = one_run ? 0 : shape[time],
                          .run_stride = strides[epoch]},
               strides[across]);
    for (size_t i = 1; i < shape[epoch]; i++) {
        ub_add_break(input->recording, (double)(i * shape[time]) / ub_rate_or_one(rate), 0);
    }
    origin->array = true;
    origin->vector = axes == 1;
    origin->epochs = axes == 3 ? shape[epoch] : 0;
    if (axes == 3) {
        UB_NOTE(input, "The array is read as %zu epochs of %zu channels and %zu samples.",
                shape[epoch], shape[across], shape[time]);
    }
    return UNBRAID_OK;
}

static const char *list_variables(const ub_input *input, const ub_variable *variables,
                                  size_t count) {
    const char *text = "";
    for (size_t i = 0, shown = 0; i < count && shown < 8; i++) {
        if (ub_array_size(&variables[i].array) > 1) {
            text = ub_print(input->arena, "%s%s%s (%s)", text, shown++ > 0 ? ", " : "",
                            variables[i].name, ub_array_shape(&variables[i].array, input->arena));
        }
    }
    return text[0] != '\0' ? text : "none";
}

/* A list of times or labels beside a matrix, however long, is no rival for it. */
static bool is_vector(const ub_array *array) {
    size_t long_axes = 0;
    for (size_t i = 0; i < array->axes; i++) {
        long_axes += array->shape[i] > 1;
    }
    return long_axes <= 1;
}

unbraid_status ub_choose_variable(const ub_input *input, const ub_variable *variables, size_t count,
                                  const ub_variable **chosen) {
    const char *wanted = input->options->variable;
    const ub_variable *best = NULL;
    for (const ub_variable *next = variables; next < variables + count; next++) {
        if (wanted != NULL ? strcmp(next->name, wanted) == 0
                           : !best || ub_array_size(&next->array) > ub_array_size(&best->array)) {
            best = next;
        }
    }
    if (best == NULL && wanted != NULL) {
        return UB_FAIL(input->error, UNBRAID_BAD_SETTING,
                       "--variable: %s has no array of real numbers named %s; it has %s",
                       input->path, wanted, list_variables(input, variables, count));
    }
    if (best == NULL) {
        return UB_REFUSE(input, "it holds no array of real numbers");
    }
    for (const ub_variable *next = variables; wanted == NULL && next < variables + count; next++) {
        if (next != best &&
            ub_array_size(&next->array) > ub_array_size(&best->array) / CLEAR_RATIO &&
            ub_array_size(&next->array) > 1 &&
            (is_vector(&best->array) || !is_vector(&next->array))) {
            return UB_REFUSE(input, "say with --variable which array is the recording: %s",
                             list_variables(input, variables, count));
        }
    }
    if (wanted == NULL && count > 1) {
        UB_NOTE(input,
                "The recording is %s, by far the largest array; --variable can name another.",
                best->name);
    }
    input->recording->origin->variable = best->name;
    *chosen = best;
    return UNBRAID_OK;
}

static bool is_among(const char *name, const char *const *list) {
    const char *dot = strrchr(name, '.'); /* a field of a struct */
    while (*list != NULL && strcasecmp(*list, dot != NULL ? dot + 1 : name) != 0) {
        list++;
    }
    return *list != NULL;
}

bool ub_names_a_rate(const char *name) {
    static const char *const NAMES[] = {
        "rate",       "fs",          "srate",        "sfreq",         "fsample", "sr",
        "samplerate", "sample_rate", "samplingrate", "sampling_rate", NULL};
    return is_among(name, NAMES);
}

bool ub_names_the_labels(const char *name) {
    static const char *const NAMES[] = {"labels",        "label",      "channels", "ch_names",
                                        "channel_names", "chanlabels", "names",    NULL};
    return is_among(name, NAMES);
}
