/* Annotations and breaks as EEGLAB's events, and the list of each epoch's. */
#include <math.h>
#include <stdlib.h>

#include "biosignals/eeglab_parts.h"
#include "recording/signal.h"

typedef struct {
    const char *type;
    double latency;  /* in samples from 1, over all trials */
    double duration; /* in samples */
    size_t trial;
    size_t order; /* keeps simultaneous events as they were */
} event;

typedef struct {
    ub_trials trials;
    event *list;
    size_t count;
} timetable;

/* Seconds come back as samples with a rounding error, and EEGLAB indexes with latencies. */
static double tidy(double samples) {
    return isfinite(samples) ? round(samples * 1e6) / 1e6 : 0;
}

static size_t add_event(timetable *events, const char *type, double sample, double duration) {
    const double trial = floor((tidy(sample) + 0.5) / (double)events->trials.length);
    events->list[events->count] =
        (event){type, tidy(sample) + 1, tidy(duration),
                (size_t)fmin(fmax(trial, 0), (double)(events->trials.count - 1)), events->count};
    return events->list[events->count++].trial;
}

static int by_latency(const void *a, const void *b) {
    const event *left = a, *right = b;
    return left->latency != right->latency
               ? (left->latency > right->latency ? 1 : -1)
               : (left->order > right->order) - (left->order < right->order);
}

/* A break is a boundary between two samples. Readers need an event in every epoch, so one that has
 * none gets one at its time 0. */
static timetable list_events(const ub_writer *writer, ub_trials trials) {
    const ub_recording *recording = writer->recording;
    const size_t most = recording->annotation_count + recording->break_count + trials.count;
    timetable events = {trials, .list = UB_NEW(writer->arena, most, event)};
    bool *eventful = UB_NEW(writer->arena, trials.count, bool);
    if (writer->arena->failed) {
        return events;
    }
    for (size_t i = 0; i < recording->annotation_count; i++) {
        const ub_annotation *next = &recording->annotations[i];
        const char *type = ub_marks_boundary(next->text) ? "boundary" : next->text;
        eventful[add_event(&events, type, next->onset * writer->rate,
                           next->duration * writer->rate)] = true;
    }
    for (size_t i = 0; trials.count == 1 && i < recording->break_count; i++) {
        const ub_break *next = &recording->breaks[i];
        add_event(&events, "boundary", round(next->onset * writer->rate) - 0.5,
                  next->pause * writer->rate);
    }
    const double zero = fmin(fmax(round(-trials.start), 0), (double)(trials.length - 1));
    for (size_t i = 0; trials.count > 1 && i < trials.count; i++) {
        if (!eventful[i]) {
            add_event(&events, "epoch", (double)(i * trials.length) + zero, 0);
        }
    }
    qsort(events.list, events.count, sizeof *events.list, by_latency);
    return events;
}

typedef enum { TYPES, LATENCIES, DURATIONS, EPOCH_FIELDS } epoch_field;

/* An epoch has its events' fields in cells, with times in milliseconds from its time 0. */
static void put_epoch(const ub_mat_builder *out, const timetable *events, size_t first, size_t end,
                      double *numbers) {
    const double milliseconds = 1000 / out->writer->rate;
    for (size_t i = first; i < end; i++) {
        numbers[i - first] = (double)(i + 1);
    }
    ub_mat_put_matrix(out, "", numbers, 1, end - first);
    for (epoch_field field = 0; field < EPOCH_FIELDS; field++) {
        const long place = ub_mat_begin(out, "", UB_MX_CELL, 2, (size_t[]){1, end - first});
        for (const event *next = events->list + first; next < events->list + end; next++) {
            const double within = next->latency - 1 - (double)(next->trial * events->trials.length);
            if (field == TYPES) {
                ub_mat_put_text(out, "", next->type);
            } else {
                const double samples =
                    field == LATENCIES ? within + events->trials.start : next->duration;
                ub_mat_put_number(out, "", samples * milliseconds);
            }
        }
        ub_mat_end(out, place, 0);
    }
}

static void put_epochs(const ub_mat_builder *out, const timetable *events) {
    double *numbers = UB_NEW(out->writer->arena, events->count, double);
    const long place = ub_mat_begin_struct(out, "epoch", events->trials.count,
                                           "event eventtype eventlatency eventduration");
    for (size_t first = 0, end = 0; numbers != NULL && first < events->count; first = end) {
        while (end < events->count && events->list[end].trial == events->list[first].trial) {
            end++;
        }
        put_epoch(out, events, first, end, numbers);
    }
    ub_mat_end(out, place, 0);
}

void ub_put_eeglab_events(const ub_mat_builder *out, ub_trials trials) {
    const timetable events = list_events(out->writer, trials);
    const bool epoched = trials.count > 1;
    ub_mat_put_matrix(out, "urevent", NULL, 0, 0);
    if (epoched) {
        put_epochs(out, &events);
    } else {
        ub_mat_put_matrix(out, "epoch", NULL, 0, 0);
    }
    if (events.count == 0) {
        ub_mat_put_matrix(out, "event", NULL, 0, 0);
        return;
    }
    const long place =
        ub_mat_begin_struct(out, "event", events.count,
                            epoched ? "type latency duration epoch" : "type latency duration");
    for (const event *next = events.list; next < events.list + events.count; next++) {
        ub_mat_put_text(out, "", next->type);
        ub_mat_put_number(out, "", next->latency);
        ub_mat_put_number(out, "", next->duration);
        if (epoched) {
            ub_mat_put_number(out, "", (double)(next->trial + 1));
        }
    }
    ub_mat_end(out, place, 0);
}
