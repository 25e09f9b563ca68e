#include "cyclic/beats.h"

#include <stdlib.h>

#include "cyclic/cycle.h"

/* A stretch holds several beats of the slowest heart, and is short against a deceleration. */
#define STRETCH_SECONDS 5.0

/* Neighbouring excerpts time the beat at their seam alike, to within this. */
#define SEAM_SECONDS 0.05

typedef struct {
    unbraid_beats beats;
    ub_arena arena;
} owned_beats;

void unbraid_beats_free(unbraid_beats *beats) {
    if (beats != NULL) {
        ub_release(&((owned_beats *)beats)->arena);
        free(beats);
    }
}

/* `segment_first` is the index of the source's first beat in the span's segment. */
static void append_track(unbraid_beats *list, double rate, ub_span span, const ub_beat_track *track,
                         size_t source, size_t segment_first) {
    const double longest = track->rhythm.period * UB_CYCLE_LONGEST / UB_CYCLE_CELLS;
    for (size_t j = 0; j < track->count; j++) {
        const ub_beat_event *beat = &track->beats[j];
        const double time = (double)span.first / rate + beat->time;
        const double interval =
            list->count > segment_first ? time - list->beats[list->count - 1].time : INFINITY;
        if (time < (double)span.core_first / rate - SEAM_SECONDS ||
            time > (double)span.core_end / rate + SEAM_SECONDS || interval < 2 * SEAM_SECONDS) {
            continue;
        }
        list->beats[list->count++] =
            (unbraid_beat){.source = source,
                           .sample = span.first + (size_t)fmin(fmax(round(beat->time * rate), 0),
                                                               (double)(span.samples - 1)),
                           .time = time,
                           .interval = interval <= longest ? interval : NAN,
                           .confidence = beat->confidence,
                           .ectopic = beat->shape != 0};
    }
}

/* Each beat vouches for the time since the one before it, as far as both are sure. The part of an
 * interval that an end of the recording cuts off goes by the nearest beat. */
static void rate_stretch(const unbraid_beat *beats, size_t count, double duration,
                         unbraid_stretch *stretch) {
    double vouched = 0, covered = 0, cycles = 0;
    for (size_t j = 0; j < count && (j == 0 || beats[j - 1].time < stretch->end); j++) {
        const unbraid_beat *beat = &beats[j];
        if (isnan(beat->interval) || j == 0) {
            continue;
        }
        double from = beat->time - beat->interval, to = beat->time;
        from = j == 1 && from < 1.2 * beat->interval ? 0 : from;
        to = j + 1 == count && duration - to < 1.2 * beat->interval ? duration : to;
        const double overlap = fmax(fmin(to, stretch->end) - fmax(from, stretch->start), 0);
        vouched += overlap * fmin(beat->confidence, beat[-1].confidence);
        covered += overlap;
        cycles += overlap / beat->interval;
    }
    stretch->confidence = fmin(vouched / (stretch->end - stretch->start), 1);
    stretch->beats_per_minute = covered > 0 ? 60 * cycles / covered : NAN;
}

static void append_stretches(unbraid_beats *list, size_t source, size_t first, size_t stretches,
                             double duration) {
    for (size_t i = 0; i < stretches; i++) {
        unbraid_stretch *stretch = &list->stretches[list->stretch_count++];
        *stretch = (unbraid_stretch){.source = source,
                                     .start = (double)i * STRETCH_SECONDS,
                                     .end = i + 1 < stretches ? (double)(i + 1) * STRETCH_SECONDS
                                                              : duration};
        while (first + 2 < list->count && list->beats[first + 1].time < stretch->start) {
            first++;
        }
        rate_stretch(list->beats + first, list->count - first, duration, stretch);
    }
}

unbraid_status ub_join_beats(const unbraid_data *data, size_t sources, size_t count,
                             const ub_span *spans, const ub_span_tracks *found,
                             unbraid_beats **beats, unbraid_error *error) {
    owned_beats *owned = calloc(1, sizeof *owned);
    if (owned == NULL) {
        return UB_NO_MEMORY(error);
    }
    const double duration = (double)data->samples / data->rate;
    const size_t stretches = (size_t)fmax(round(duration / STRETCH_SECONDS), 1);
    size_t most = 0;
    for (size_t i = 0; i < count * sources; i++) {
        most += found[i / sources].tracks[i % sources].count;
    }
    unbraid_beats *list = &owned->beats;
    list->beats = UB_NEW(&owned->arena, most, unbraid_beat);
    list->stretches = UB_NEW(&owned->arena, sources * stretches, unbraid_stretch);
    if (owned->arena.failed) {
        unbraid_beats_free(list);
        return UB_NO_MEMORY(error);
    }
    for (size_t k = 0; k < sources; k++) {
        const size_t first = list->count;
        for (size_t i = 0, segment_first = first; i < count; i++) {
            segment_first = spans[i].first == spans[i].core_first ? list->count : segment_first;
            append_track(list, data->rate, spans[i], &found[i].tracks[k], k, segment_first);
        }
        append_stretches(list, k, first, stretches, duration);
    }
    *beats = list;
    return UNBRAID_OK;
}
