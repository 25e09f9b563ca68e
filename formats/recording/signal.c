#include "recording/signal.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/data.h"
#include "base/linalg.h"

/* Channels are gathered into rows a tile at a time, which stays in the first-level cache. */
enum { TILE_VALUES = 2048, MIN_TILE = 32 };

size_t ub_type_bytes(unbraid_type type) {
    return type == UNBRAID_FLOAT64 ? 8 : type == UNBRAID_INT16 ? 2 : 4;
}

void ub_narrow(unbraid_type type, size_t count, const double *values, void *narrowed) {
    if (type == UNBRAID_FLOAT64) {
        memcpy(narrowed, values, count * sizeof *values);
    } else if (type == UNBRAID_FLOAT32) {
        ub_to_float(count, values, narrowed);
    } else if (type == UNBRAID_INT16) {
        for (size_t i = 0; i < count; i++) {
            ((int16_t *)narrowed)[i] = (int16_t)values[i];
        }
    } else {
        for (size_t i = 0; i < count; i++) {
            ((int32_t *)narrowed)[i] = (int32_t)values[i];
        }
    }
}

/* The bytes from each channel to the next, if they are all one array of one type; else 0. */
static ptrdiff_t even_spacing(const ub_recording *recording) {
    const ub_piece *first = recording->channels[recording->signal[0]].pieces;
    uintptr_t spacing = ub_storage_bytes(first->storage);
    for (size_t c = 0; c < recording->data.channels; c++) {
        const ub_channel *channel = &recording->channels[recording->signal[c]];
        const ub_piece *piece = channel->pieces;
        const uintptr_t distance = (uintptr_t)piece->start - (uintptr_t)first->start;
        spacing = c == 1 ? distance : spacing;
        if (channel->piece_count > 1 || piece->storage != first->storage || piece->run > 0 ||
            piece->big_endian || piece->offset != 0 || piece->stride != first->stride ||
            distance != c * spacing) {
            return 0;
        }
    }
    return (ptrdiff_t)spacing;
}

/* Two layouts are faster than a channel at a time: the library reads a plain array by its strides,
 * and interleaved channels that differ only in their gains are decoded a row at a time. */
static void find_fast_layout(ub_recording *recording) {
    static const ub_storage STORAGE[] = {[UNBRAID_FLOAT64] = UB_F64,
                                         [UNBRAID_FLOAT32] = UB_F32,
                                         [UNBRAID_INT16] = UB_I16,
                                         [UNBRAID_INT32] = UB_I32};
    unbraid_data *data = &recording->data;
    const ub_piece *first = recording->channels[recording->signal[0]].pieces;
    const ptrdiff_t spacing = even_spacing(recording);
    double *gains =
        spacing != 0 ? UB_NEW(&recording->holdings->arena, data->channels, double) : NULL;
    bool plain = gains != NULL && first->storage == STORAGE[data->type];
    for (size_t c = 0; c < data->channels && gains != NULL; c++) {
        gains[c] = recording->channels[recording->signal[c]].pieces->gain;
        plain &= gains[c] == 1;
    }
    if (plain) {
        data->values = first->start;
        data->sample_stride = first->stride;
        data->channel_stride = spacing;
    } else if (spacing == (ptrdiff_t)ub_storage_bytes(first->storage) && data->channels > 1) {
        recording->gains = gains;
    }
}

static void read_interleaved(const ub_recording *recording, size_t first, size_t count,
                             double *rows) {
    const size_t channels = recording->data.channels;
    const ub_piece *down = recording->channels[recording->signal[0]].pieces;
    const ub_piece across = {
        .storage = down->storage, .stride = (ptrdiff_t)ub_storage_bytes(down->storage), .gain = 1};
    const size_t together = down->stride == across.stride * (ptrdiff_t)channels ? count : 1;
    for (size_t t = 0; t < count; t += together) {
        ub_decode_run(&across, down->start + (ptrdiff_t)(first + t) * down->stride,
                      together * channels, rows + t * channels, 1);
    }
    for (size_t t = 0; t < count; t++) {
        for (size_t c = 0; c < channels; c++) {
            rows[t * channels + c] *= recording->gains[c];
        }
    }
}

/* MNE's "BAD_blink" and "bad", and BrainVision's "Bad Interval", with or without a marker type. */
bool ub_marks_bad(const char *text) {
    const char *slash = strchr(text, '/');
    const bool comment = strncmp(text, "Comment/", 8) == 0;
    return strncasecmp(comment ? slash + 1 : text, "bad", 3) == 0;
}

/* MNE's "BAD boundary" and "EDGE boundary", EEGLAB's "boundary" and BrainVision's "New Segment",
 * as they come out of converters. */
bool ub_marks_boundary(const char *text) {
    const char *slash = strchr(text, '/');
    const char *last = slash != NULL ? slash + 1 : text;
    return strcasecmp(last, "boundary") == 0 || strcasecmp(last, "BAD boundary") == 0 ||
           strcasecmp(last, "EDGE boundary") == 0 || strncasecmp(text, "New Segment", 11) == 0;
}

static int by_value(const void *a, const void *b) {
    return (*(const size_t *)a > *(const size_t *)b) - (*(const size_t *)a < *(const size_t *)b);
}

/* Segments end at breaks, at boundary marks, and at both ends of each span in which the signal
 * is bad. */
static void find_segments(ub_recording *recording, ub_arena *arena) {
    unbraid_data *data = &recording->data;
    size_t *cuts =
        UB_NEW(arena, recording->break_count + 2 * recording->annotation_count + 1, size_t);
    if (cuts == NULL) {
        return;
    }
    size_t count = 0, marked = 0, bad = 0;
    for (size_t i = 0; i < recording->break_count; i++) {
        cuts[count++] = ub_sample_at(recording->breaks[i].onset, data->rate, data->samples);
    }
    uint8_t *unusable = NULL;
    for (size_t i = 0; i < recording->annotation_count; i++) {
        const ub_annotation *span = &recording->annotations[i];
        const size_t first = ub_sample_at(span->onset, data->rate, data->samples);
        const size_t end = ub_sample_at(span->onset + span->duration, data->rate, data->samples);
        if (ub_marks_boundary(span->text)) { /* EEGLAB's duration is that of the data cut out */
            cuts[count++] = first;
        } else if (ub_marks_bad(span->text) &&
                   (span->channel == 0 ||
                    recording->channels[span->channel - 1].left_out == NULL)) {
            cuts[count++] = first;
            cuts[count++] = end;
            const size_t from = ub_max(first, marked);
            if (end > from && (unusable || (unusable = UB_NEW(arena, data->samples, uint8_t)))) {
                memset(unusable + from, 1, end - from);
                bad += end - from;
                marked = end;
            }
        }
    }
    cuts[count++] = data->samples;
    qsort(cuts, count, sizeof *cuts, by_value);
    for (size_t i = 0, previous = 0; i < count; i++) {
        const size_t cut = cuts[i];
        if (cut > previous) {
            cuts[data->segments++] = cut - previous;
        }
        previous = cut;
    }
    data->segment_lengths = cuts;
    data->unusable = unusable;
    if (bad > 0) {
        ub_add_line(
            arena, &recording->notes,
            ub_print(arena, "%zu samples are annotated as bad: a fit leaves them out.", bad));
    }
}

static bool read_rows(const void *recording, size_t first, size_t count, double *rows) {
    ub_read_signal(recording, first, count, rows);
    return true;
}

unbraid_status ub_describe_signal(ub_recording *recording, bool with_names, unbraid_error *error) {
    ub_arena *arena = &recording->holdings->arena;
    unbraid_data *data = &recording->data;
    const char **names = UB_NEW(arena, data->channels, const char *);
    data->samples = recording->channels[recording->signal[0]].samples;
    data->rate = recording->channels[recording->signal[0]].rate;
    find_segments(recording, arena);
    if (arena->failed) {
        return UB_NO_MEMORY(error);
    }
    data->type = UNBRAID_INT16;
    for (size_t c = 0; c < data->channels; c++) {
        const ub_channel *channel = &recording->channels[recording->signal[c]];
        names[c] = channel->name;
        data->type = ub_wider_type(data->type, ub_channel_precision(channel));
    }
    data->channel_names = with_names ? names : NULL;
    data->audio = recording->audio;
    data->read = read_rows;
    data->read_context = recording;
    find_fast_layout(recording);
    return UNBRAID_OK;
}

void ub_read_signal(const ub_recording *recording, size_t first, size_t count, double *rows) {
    const size_t channels = recording->data.channels,
                 tile = ub_max(TILE_VALUES / channels, MIN_TILE);
    if (recording->data.values != NULL) {
        ub_data_read(&recording->data, first, count, rows);
        return;
    }
    for (size_t t = 0; t < count; t += tile) {
        if (recording->gains != NULL) {
            read_interleaved(recording, first + t, ub_min(tile, count - t), rows + t * channels);
            continue;
        }
        for (size_t c = 0; c < channels; c++) {
            ub_read_channel(&recording->channels[recording->signal[c]], first + t,
                            ub_min(tile, count - t), rows + t * channels + c, channels);
        }
    }
}

static bool read_window(const void *context, size_t first, size_t count, double *rows) {
    const ub_window *window = context;
    ub_read_signal(window->recording, window->first + first, count, rows);
    return true;
}

unbraid_data ub_signal_window(const ub_window *window, size_t count) {
    unbraid_data block = window->recording->data;
    block.samples = count;
    block.segment_lengths = NULL;
    block.segments = 0;
    block.unusable = block.unusable != NULL ? block.unusable + window->first : NULL;
    block.values = NULL;
    block.read = read_window;
    block.read_context = window;
    return block;
}

unbraid_status ub_rows_of_data(void *context, size_t first, size_t count, double *rows,
                               unbraid_error *error) {
    (void)error;
    ub_data_read(context, first, count, rows);
    return UNBRAID_OK;
}
