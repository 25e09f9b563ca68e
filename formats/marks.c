#include "marks.h"

#include <math.h>
#include <stdlib.h>

#include "biosignals/edf.h"

enum { RUN = 256 };

static void add(ub_arena *arena, ub_recording *marked, ub_annotation annotation) {
    ub_annotation *list =
        ub_grow(arena, marked->annotations, marked->annotation_count, sizeof *list);
    if (list != NULL) {
        marked->annotations = list;
        list[marked->annotation_count++] = annotation;
    }
}

static bool is_status_word(const ub_channel *channel) {
    return channel->edf != NULL && channel->edf->raw_bits;
}

/* Adds an event wherever the code changes to one that is not 0, unless `marked` is NULL. Returns
 * how many; or SIZE_MAX if the values are no codes. A status word has its code in the low 16 bits.
 */
static size_t find_events(ub_arena *arena, const ub_channel *trigger, const char *name,
                          ub_recording *marked) {
    const double tolerance = fmin(0.51 * ub_channel_step(trigger), 0.25);
    double values[RUN], previous = NAN;
    size_t events = 0;
    for (size_t first = 0; first < trigger->samples; first += RUN) {
        const size_t count = ub_min(RUN, trigger->samples - first);
        ub_read_channel(trigger, first, count, values, 1);
        for (size_t t = 0; t < count; t++) {
            const double value = isnan(values[t]) ? 0 : values[t];
            if (!(fabs(value - round(value)) <= tolerance && fabs(value) < 1e9)) {
                return SIZE_MAX;
            }
            const double code =
                is_status_word(trigger) ? (uint32_t)(int32_t)value & 0xFFFFU : round(value);
            const bool begins = code != previous && code != 0 && first + t > 0;
            events += begins;
            previous = code;
            if (begins && marked != NULL) {
                add(arena, marked,
                    (ub_annotation){.onset = (double)(first + t) / ub_rate_or_one(trigger->rate),
                                    .text = name != NULL
                                                ? ub_print(arena, "%s/%.0f", name, code)
                                                : ub_print(arena, "Stimulus/S%3.0f", code)});
            }
        }
    }
    return events;
}

/* A channel that changes at most samples is a measurement, whatever its name. */
static void add_events(const ub_writer *writer, ub_mark_style style, const size_t *columns,
                       ub_recording *marked) {
    const ub_recording *recording = writer->recording;
    bool *wanted = UB_NEW(writer->arena, recording->channel_count, bool);
    size_t triggers = 0;
    for (size_t c = 0; c < recording->channel_count && wanted != NULL; c++) {
        const ub_channel *channel = &recording->channels[c];
        const bool lost = columns[c] == 0 || (is_status_word(channel) && !style.reads_status);
        const size_t events = channel->type == UB_TRIGGER && lost
                                  ? find_events(writer->arena, channel, NULL, NULL)
                                  : 0;
        wanted[c] = events > 0 && events <= channel->samples / 4;
        triggers += wanted[c];
    }
    for (size_t c = 0; c < recording->channel_count && triggers > 0; c++) {
        if (wanted[c]) {
            find_events(writer->arena, &recording->channels[c],
                        triggers > 1 ? recording->channels[c].name : NULL, marked);
        }
    }
}

/* Sources mix the signal's channels, so what marks one of those marks them all. */
static void add_annotations(const ub_writer *writer, ub_mark_style style, const size_t *columns,
                            ub_recording *marked) {
    const ub_recording *recording = writer->recording;
    for (size_t i = 0; i < recording->annotation_count; i++) {
        ub_annotation annotation = recording->annotations[i];
        const ub_channel *channel =
            annotation.channel > 0 ? &recording->channels[annotation.channel - 1] : NULL;
        const size_t column = channel != NULL ? columns[annotation.channel - 1] : 0;
        if (channel != NULL && column == 0 && channel->left_out != NULL) {
            continue;
        }
        if (column > 0 && !style.numbers_channels) {
            annotation.text = ub_print(writer->arena, "%s@@%s", annotation.text, channel->name);
        }
        annotation.channel = (unsigned)column;
        add(writer->arena, marked, annotation);
    }
}

const ub_recording *ub_gather_marks(const ub_writer *writer, ub_mark_style style) {
    const ub_recording *recording = writer->recording;
    ub_recording *marked = UB_COPY(writer->arena, recording, 1, ub_recording);
    size_t *columns = UB_NEW(writer->arena, recording->channel_count, size_t); /* from 1 */
    ub_break *breaks = UB_NEW(writer->arena, recording->break_count, ub_break);
    if (writer->arena->failed) {
        return NULL;
    }
    bool has_status = false;
    for (size_t c = 0; c < writer->column_count; c++) {
        const ub_channel *channel = writer->columns[c].channel;
        if (channel != NULL) {
            columns[channel - recording->channels] = c + 1;
            has_status |= style.keeps_status && is_status_word(channel);
        }
    }
    marked->annotations = NULL;
    marked->breaks = breaks;
    marked->annotation_count = marked->break_count = 0;
    for (size_t i = 0; i < recording->break_count; i++) {
        breaks[marked->break_count] = recording->breaks[i];
        marked->break_count += !(has_status && recording->breaks[i].in_status);
    }
    add_annotations(writer, style, columns, marked);
    const size_t annotated = marked->annotation_count;
    add_events(writer, style, columns, marked);
    if (marked->annotation_count > annotated) {
        qsort(marked->annotations, marked->annotation_count, sizeof(ub_annotation), ub_by_onset);
    }
    return marked;
}
