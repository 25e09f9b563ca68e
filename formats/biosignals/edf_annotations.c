/* EDF+ keeps annotations in lists of the form +onset[\25duration]\24text\24...\0. Onsets follow the
 * clock, pauses included. The first list of each record has an empty text, and tells when the
 * record begins. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "biosignals/edf.h"
#include "text/encoding.h"
#include "text/number.h"

enum { ENDS_TEXT = '\24', BEGINS_DURATION = '\25' };

/* Reads a list's onset and duration, and returns where its texts begin; or NULL. */
static const char *read_times(const char *next, const char *end, ub_annotation *annotation) {
    *annotation = (ub_annotation){0};
    next = next < end && (*next == '+' || *next == '-')
               ? ub_scan_number(next, end, '.', &annotation->onset)
               : NULL;
    if (next != NULL && next < end && *next == BEGINS_DURATION) {
        const char *after = ub_scan_number(next + 1, end, '.', &annotation->duration);
        next = after != NULL ? after : next + 1;
    }
    return next != NULL && next < end && *next == ENDS_TEXT ? next + 1 : NULL;
}

/* False if something in it could not be read. */
static bool read_lists(const ub_input *input, const char *next, const char *end) {
    while (next < end && *next != '\0') {
        ub_annotation annotation;
        next = read_times(next, end, &annotation);
        if (next == NULL) {
            return false;
        }
        for (bool empty = false; next < end && *next != '\0';) {
            ub_annotation unseparated; /* Nihon Kohden leaves out the zero after the first list */
            if (empty && read_times(next, end, &unseparated) != NULL) {
                next--;
                break;
            }
            const char *stop = next;
            while (stop < end && *stop != ENDS_TEXT && *stop != '\0') {
                stop++;
            }
            empty = stop == next;
            if (!empty) {
                annotation.text =
                    ub_decode_field(input->arena, (ub_bytes){next, (size_t)(stop - next)});
                ub_annotate(input->recording, annotation);
            }
            next = stop + (stop < end && *stop == ENDS_TEXT);
        }
        next += next < end;
    }
    return true;
}

/* Where a time on the clock lies along the stored samples. `resumes` has the clock's time at each
 * break; a time within a pause goes to its end, and `lead` tells by how much. */
static double stored_time(const ub_recording *recording, const double *resumes, double time,
                          double *lead) {
    size_t passed = 0;
    for (size_t high = recording->break_count; passed < high;) {
        const size_t middle = (passed + high) / 2;
        const bool before = resumes[middle] <= time;
        passed = before ? middle + 1 : passed;
        high = before ? high : middle;
    }
    const double stored =
        passed > 0 ? time - resumes[passed - 1] + recording->breaks[passed - 1].onset : time;
    const bool in_pause =
        passed < recording->break_count && stored > recording->breaks[passed].onset;
    *lead = in_pause ? resumes[passed] - time : 0;
    return in_pause ? recording->breaks[passed].onset : stored;
}

static void place_annotations(const ub_input *input, double origin) {
    ub_recording *recording = input->recording;
    double *resumes = UB_NEW(input->arena, recording->break_count, double), paused = 0;
    for (size_t i = 0; i < recording->break_count && resumes != NULL; i++) {
        paused += recording->breaks[i].pause;
        resumes[i] = recording->breaks[i].onset + paused;
    }
    for (size_t i = 0; i < recording->annotation_count && resumes != NULL; i++) {
        ub_annotation *annotation = &recording->annotations[i];
        const double onset = annotation->onset - origin;
        double unused = 0;
        annotation->onset = stored_time(recording, resumes, onset, &annotation->lead);
        const double end = stored_time(recording, resumes, onset + annotation->duration, &unused);
        annotation->paused = annotation->duration - (end - annotation->onset);
        annotation->paused = annotation->paused > 1e-7 ? annotation->paused : 0;
        annotation->duration = fmax(annotation->duration - annotation->paused, 0);
    }
}

unbraid_status ub_read_edf_annotations(const ub_input *input, const ub_edf_file *file) {
    ub_recording *recording = input->recording;
    const bool discontinuous = file->plus && file->header.reserved[4] == 'D';
    double origin = 0, previous = 0;
    size_t damaged = 0;
    bool keeps_time = true;
    for (const ub_edf_signal *signal = file->signals; signal < file->signals + file->signal_count;
         signal++) {
        for (size_t r = 0; signal->holds_annotations && r < file->records; r++) {
            const char *start = file->first_record + r * file->record_bytes + signal->place;
            const char *end = start + signal->samples * file->sample_bytes;
            damaged += !read_lists(input, start, end);
            ub_annotation begins;
            const char *texts = keeps_time ? read_times(start, end, &begins) : NULL;
            const bool timed =
                texts != NULL && texts < end && *texts == ENDS_TEXT && fabs(begins.onset) < 1e10;
            if (keeps_time && discontinuous && !timed) {
                return UB_REFUSE(input,
                                 "record %zu of this discontinuous file lacks the annotation that "
                                 "gives its time",
                                 r);
            }
            const double pause = timed ? begins.onset - previous - file->duration : 0;
            if (timed && r > 0 && discontinuous && fabs(pause) * recording->data.rate > 0.5) {
                ub_add_break(recording, (double)r * file->duration, pause);
            }
            origin = timed && r == 0 ? begins.onset : origin;
            previous = timed ? begins.onset : previous;
        }
        keeps_time &= !signal->holds_annotations;
    }
    if (damaged > 0) {
        UB_NOTE(input, "The annotations of %zu records are damaged, and are read only in part.",
                damaged);
    }
    recording->start.seconds += (int64_t)floor(origin);
    recording->start.fraction = origin - floor(origin);
    place_annotations(input, origin);
    return UNBRAID_OK;
}

/* ---- Writing ---- */

enum { TIME_BYTES = 32 };

typedef struct ub_edf_list {
    ub_bytes text;
    size_t record; /* in which its onset lies */
    size_t number;
} list_to_write;

/* To a tenth of a microsecond, with no exponent. */
static const char *print_time(char text[TIME_BYTES], double seconds) {
    int length = snprintf(text, TIME_BYTES, "%+.7f", fmax(fmin(seconds, 1e15), -1e15));
    while (text[length - 1] == '0') {
        length--;
    }
    text[length - (text[length - 1] == '.')] = '\0';
    return text;
}

/* `stored` is the onset along the samples, and `onset` that on the clock. */
static void add_list(const ub_writer *writer, ub_edf_annotator *annotator, double stored,
                     double onset, double duration, const char *text) {
    char onset_text[TIME_BYTES], duration_text[TIME_BYTES];
    const char *list = ub_print(writer->arena, "%s%s%s\24%s\24",
                                print_time(onset_text, onset + writer->recording->start.fraction),
                                duration > 0 ? "\25" : "",
                                duration > 0 ? print_time(duration_text, duration) + 1 : "", text);
    const double record = fmin(fmax(floor(stored / annotator->duration + 1e-9), 0), 1e9);
    annotator->lists[annotator->count] =
        (list_to_write){{list, strlen(list) + 1}, (size_t)record, annotator->count};
    annotator->count++;
}

/* Adds the pauses that end by this time. */
static void pass_breaks(const ub_writer *writer, ub_edf_annotator *annotator, double time) {
    const ub_recording *recording = writer->recording;
    for (; annotator->next_break < recording->break_count &&
           recording->breaks[annotator->next_break].onset <= time + 1e-7;
         annotator->next_break++) {
        annotator->paused +=
            annotator->discontinuous ? recording->breaks[annotator->next_break].pause : 0;
    }
}

static int by_record(const void *a, const void *b) {
    const list_to_write *left = a, *right = b;
    const int order = (left->record > right->record) - (left->record < right->record);
    return order != 0 ? order : (left->number > right->number) - (left->number < right->number);
}

/* Whether the lists fit, if each goes into its own record or else the next that has room. */
static bool lists_fit(const ub_edf_annotator *annotator, size_t records, size_t room) {
    size_t record = 0, used = 0;
    for (const list_to_write *list = annotator->lists; list < annotator->lists + annotator->count;
         list++) {
        if (list->record > record || used + list->text.size > room) {
            record = ub_max(list->record, record + 1);
            used = 0;
        }
        used += list->text.size;
    }
    return record < records;
}

/* Every record has room for the busiest one's lists, unless a crowd would bloat them all. */
static size_t room_for_lists(ub_edf_annotator *annotator, size_t records) {
    for (size_t i = 0; i < annotator->count; i++) {
        annotator->lists[i].record = ub_min(annotator->lists[i].record, records - 1);
    }
    qsort(annotator->lists, annotator->count, sizeof *annotator->lists, by_record);
    size_t busiest = 0, longest = 0;
    for (size_t i = 0, used = 0; i < annotator->count; i++) {
        const list_to_write *list = &annotator->lists[i];
        used = (i > 0 && list[-1].record == list->record ? used : 0) + list->text.size;
        busiest = ub_max(busiest, used);
        longest = ub_max(longest, list->text.size);
    }
    size_t room = ub_max(longest, UB_EDF_ANNOTATION_BYTES);
    while (room < busiest && !lists_fit(annotator, records, room)) {
        room *= 2;
    }
    return ub_min(room, busiest);
}

unbraid_status ub_plan_edf_annotations(const ub_writer *writer, size_t records, double padding,
                                       ub_edf_annotator *annotator) {
    const ub_recording *recording = writer->recording;
    annotator->lists = UB_NEW(
        writer->arena, recording->annotation_count + recording->break_count + 1, list_to_write);
    if (annotator->lists == NULL) {
        return UB_NO_MEMORY(writer->error);
    }
    const bool kept = annotator->discontinuous;
    for (size_t i = 0; i < recording->annotation_count; i++) {
        const ub_annotation *annotation = &recording->annotations[i];
        pass_breaks(writer, annotator, annotation->onset);
        add_list(writer, annotator, annotation->onset,
                 annotation->onset + annotator->paused - (kept ? annotation->lead : 0),
                 annotation->duration + (kept ? annotation->paused : 0), annotation->text);
    }
    double paused = 0;
    for (size_t i = 0; i < recording->break_count; i++) {
        const ub_break *jump = &recording->breaks[i];
        paused += kept ? jump->pause : 0;
        if (!kept || jump->pause == 0) {
            add_list(writer, annotator, jump->onset, jump->onset + paused, 0, "EDGE boundary");
        }
    }
    const double end = (double)records * annotator->duration + paused;
    if (padding > 0) { /* MNE's mark for this */
        add_list(writer, annotator, end - paused - padding, end - padding, padding, "BAD_ACQ_SKIP");
    }
    const size_t keeping_time = (size_t)snprintf(NULL, 0, "%+.7f", fmin(end + 1, 1e15)) + 3;
    annotator->bytes = keeping_time + room_for_lists(annotator, records);
    annotator->next_break = 0;
    annotator->paused = 0;
    return UNBRAID_OK;
}

void ub_put_edf_annotations(const ub_writer *writer, ub_edf_annotator *annotator, size_t record,
                            char *place) {
    const double time = (double)record * annotator->duration;
    char text[TIME_BYTES];
    pass_breaks(writer, annotator, time);
    memset(place, 0, annotator->bytes);
    size_t used = 1 + (size_t)snprintf(place, annotator->bytes, "%s\24\24",
                                       print_time(text, time + annotator->paused +
                                                            writer->recording->start.fraction));
    for (; annotator->written < annotator->count; annotator->written++) {
        const list_to_write *list = &annotator->lists[annotator->written];
        if (list->record > record || used + list->text.size > annotator->bytes) {
            break;
        }
        memcpy(place + used, list->text.start, list->text.size);
        used += list->text.size;
    }
}
