#include "recording/recording.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct ub_cleanup {
    struct ub_cleanup *older;
    void (*release)(void *, size_t);
    void *pointer;
    size_t size;
};

bool ub_hold(ub_holdings *holdings, void (*release)(void *, size_t), void *pointer, size_t size) {
    struct ub_cleanup *cleanup = UB_NEW(&holdings->arena, 1, struct ub_cleanup);
    if (cleanup == NULL) {
        release(pointer, size);
        return false;
    }
    *cleanup = (struct ub_cleanup){holdings->cleanups, release, pointer, size};
    holdings->cleanups = cleanup;
    return true;
}

static void release_memory(void *start, size_t size) {
    (void)size;
    free(start);
}

bool ub_hold_memory(ub_holdings *holdings, void *from_malloc) {
    return ub_hold(holdings, release_memory, from_malloc, 0);
}

void ub_holdings_release(ub_holdings *holdings) {
    for (const struct ub_cleanup *next = holdings->cleanups; next != NULL; next = next->older) {
        next->release(next->pointer, next->size);
    }
    ub_arena arena = holdings->arena; /* the holdings may lie inside it */
    ub_release(&arena);
}

void ub_recording_free(ub_recording *recording) {
    if (recording != NULL) {
        ub_holdings_release(recording->holdings);
    }
}

const char *ub_print(ub_arena *arena, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    char *text = UB_NEW(arena, (size_t)length + 1, char);
    if (text == NULL || length < 0) {
        return "";
    }
    va_start(arguments, format);
    vsnprintf(text, (size_t)length + 1, format, arguments);
    va_end(arguments);
    return text;
}

void *ub_grow(ub_arena *arena, void *list, size_t count, size_t size) {
    const bool full = (count & (count - 1)) == 0; /* capacities are powers of two */
    if (!full) {
        return list;
    }
    void *larger = ub_allocate(arena, ub_max(2 * count, 1), size);
    if (larger != NULL && count > 0) {
        memcpy(larger, list, count * size);
    }
    return larger;
}

void ub_add_line(ub_arena *arena, ub_notes *notes, const char *line) {
    const char **lines = ub_grow(arena, notes->lines, notes->count, sizeof *lines);
    if (lines != NULL) {
        notes->lines = lines;
        lines[notes->count++] = line;
    }
}

/* No NaN, and short enough to print. */
static bool is_time(double seconds) {
    return fabs(seconds) < 1e12;
}

void ub_annotate(ub_recording *recording, ub_annotation annotation) {
    if (!is_time(annotation.onset)) {
        return;
    }
    annotation.duration = is_time(annotation.duration) ? fmax(annotation.duration, 0) : 0;
    ub_annotation *list = ub_grow(&recording->holdings->arena, recording->annotations,
                                  recording->annotation_count, sizeof *list);
    if (list != NULL) {
        recording->annotations = list;
        list[recording->annotation_count++] = annotation;
    }
}

void ub_put_break(ub_recording *recording, ub_break jump) {
    ub_break *list = ub_grow(&recording->holdings->arena, recording->breaks, recording->break_count,
                             sizeof *list);
    if (list != NULL) {
        jump.onset = is_time(jump.onset) ? jump.onset : 0;
        jump.pause = is_time(jump.pause) && jump.pause > 0 ? jump.pause : 0;
        recording->breaks = list;
        list[recording->break_count++] = jump;
    }
}

void ub_add_break(ub_recording *recording, double onset, double pause) {
    ub_put_break(recording, (ub_break){.onset = onset, .pause = pause});
}

size_t ub_sample_at(double onset, double rate, size_t samples) {
    /* EEGLAB puts boundaries halfway between samples: those go up, whatever the rounding error. */
    const double place = floor(onset * ub_rate_or_one(rate) + 0.5001);
    return place >= (double)samples ? samples : place > 0 ? (size_t)place : 0;
}

unbraid_status ub_add_channels(const ub_input *input, size_t count, size_t samples, double rate) {
    if (count == 0 || samples == 0) {
        return UB_REFUSE(input, "it holds no samples");
    }
    if (count > UB_MAX_FILE_CHANNELS) {
        return UB_FAIL(input->error, UNBRAID_TOO_LARGE,
                       "%s: %zu channels are past the limit of %d for a file", input->path, count,
                       UB_MAX_FILE_CHANNELS);
    }
    ub_recording *recording = input->recording;
    recording->channels = UB_NEW(input->arena, count, ub_channel);
    ub_piece *pieces = UB_NEW(input->arena, count, ub_piece);
    if (input->arena->failed) {
        return UB_NO_MEMORY(input->error);
    }
    recording->channel_count = count;
    recording->data.samples = samples;
    recording->data.rate = rate;
    for (size_t c = 0; c < count; c++) {
        pieces[c] = (ub_piece){.count = samples, .gain = 1};
        recording->channels[c] = (ub_channel){.name = "",
                                              .unit = "",
                                              .rate = rate,
                                              .samples = samples,
                                              .pieces = &pieces[c],
                                              .piece_count = 1};
    }
    return UNBRAID_OK;
}

void ub_lay_out(ub_recording *recording, ub_piece layout, ptrdiff_t spacing) {
    layout.count = recording->data.samples;
    layout.gain = layout.gain != 0 ? layout.gain : 1;
    for (size_t c = 0; c < recording->channel_count; c++) {
        ub_piece *piece = recording->channels[c].pieces;
        *piece = layout;
        piece->start += (ptrdiff_t)c * spacing;
    }
}

void ub_locate(ub_channel *channel, double right, double front, double up) {
    const double radius = sqrt(right * right + front * front + up * up);
    if (isnormal(radius)) {
        channel->located = true;
        channel->radius = radius;
        channel->position[0] = right / radius;
        channel->position[1] = front / radius;
        channel->position[2] = up / radius;
    }
}

int ub_by_onset(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}
