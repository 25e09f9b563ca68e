#include "prepare/shuffle.h"

#include <string.h>

#include "base/data.h"
#include "base/random.h"

size_t ub_sorting_channel(const unbraid_data *data, const ub_channel_survey *channels) {
    size_t found = data->channels;
    size_t monotonic = 0;
    for (size_t c = 0; c < data->channels; c++) {
        found = channels[c].monotonic ? c : found;
        monotonic += channels[c].monotonic;
    }
    return monotonic == 1 && data->channels > 1 ? found : data->channels;
}

static bool read_shuffled(const void *context, size_t first, size_t count, double *rows) {
    const ub_shuffled *view = context;
    for (size_t t = 0; t < count; t++) {
        ub_data_read(view->original, view->order[first + t], 1, rows + t * view->data.channels);
    }
    return true;
}

const unbraid_data *ub_shuffle(ub_shuffled *view, ub_arena *arena, const unbraid_data *data) {
    size_t *order = UB_NEW(arena, data->samples, size_t);
    uint8_t *unusable = UB_NEW(arena, data->samples, uint8_t);
    ub_random random = ub_random_stream(0, 0);
    for (size_t t = 0; !arena->failed && t < data->samples; t++) {
        const size_t other = ub_random_bits(&random) % (t + 1);
        order[t] = order[other];
        order[other] = t;
    }
    for (size_t t = 0; !arena->failed && data->unusable != NULL && t < data->samples; t++) {
        unusable[t] = data->unusable[order[t]];
    }
    *view = (ub_shuffled){.data = *data, .original = data, .order = order};
    view->data.values = NULL;
    view->data.segment_lengths = NULL;
    view->data.unusable = unusable;
    view->data.read = read_shuffled;
    view->data.read_context = view;
    return &view->data;
}

void ub_unshuffle(const ub_shuffled *view, uint8_t *marks, uint8_t *scratch) {
    memcpy(scratch, marks, view->data.samples);
    for (size_t t = 0; t < view->data.samples; t++) {
        marks[view->order[t]] = scratch[t];
    }
}
