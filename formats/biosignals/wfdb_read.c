#include <math.h>
#include <string.h>

#include "biosignals/wfdb.h"
#include "files/map.h"
#include "recording/names.h"

/* A record of segments is held in memory, with its gaps. It may have this many values for each that
 * its files hold, and this many in any case. */
#define MOST_VALUES_PER_STORED 100.0
#define ALWAYS_ALLOWED_VALUES 1e7

static unbraid_status check_signal_count(const ub_input *input, const ub_wfdb_header *header) {
    return header->signal_count <= UB_MAX_FILE_CHANNELS
               ? UNBRAID_OK
               : ub_add_channels(input, header->signal_count, 1, 0);
}

static unbraid_status add_channels(const ub_input *input, const ub_wfdb_header *layout,
                                   size_t frames, double rate) {
    UB_TRY(ub_add_channels(input, layout->signal_count, frames, rate));
    for (size_t c = 0; c < layout->signal_count; c++) {
        const ub_wfdb_signal *signal = &layout->signals[c];
        ub_channel *channel = &input->recording->channels[c];
        ub_name_channel(input->recording, c, signal->name);
        channel->unit = signal->unit;
        channel->rate = rate * (double)signal->per_frame;
        channel->samples = frames * signal->per_frame;
    }
    return UNBRAID_OK;
}

typedef struct {
    ub_wfdb_header header; /* with no signals for a gap */
    ub_piece *pieces;
} part;

static unbraid_status read_samples(const ub_input *input, part *self) {
    self->pieces = UB_NEW(input->arena, self->header.signal_count, ub_piece);
    return self->pieces == NULL ? UB_NO_MEMORY(input->error)
                                : ub_read_wfdb_signals(input, &self->header, self->pieces);
}

/* A segment of no frames only lists the signals that the others draw from. */
static unbraid_status read_segment(const ub_input *input, const ub_wfdb_header *whole, size_t index,
                                   part *self) {
    const ub_wfdb_segment *segment = &whole->segments[index];
    if (strcmp(segment->name, "~") == 0) {
        return UNBRAID_OK;
    }
    ub_input inner = *input;
    inner.path =
        ub_find_beside(input, ub_print(input->arena, "%s.hea", ub_file_name(segment->name)));
    if (inner.path == NULL) {
        return UB_REFUSE(input, "the segment %s.hea is not in the same folder", segment->name);
    }
    UB_TRY(ub_map_file(&inner, inner.path, &inner.bytes));
    UB_TRY(ub_parse_wfdb_header(&inner, &self->header));
    UB_TRY(check_signal_count(&inner, &self->header));
    if (self->header.signals == NULL || self->header.rate != whole->rate) {
        return UB_REFUSE(&inner, "a segment must have signals, at the %g Hz of its record",
                         whole->rate);
    }
    self->header.frames = segment->frames;
    return segment->frames > 0 ? read_samples(&inner, self) : UNBRAID_OK;
}

/* Under a list of signals a segment has some of them, by name; without one, all in order. */
static unbraid_status copy_segment(const ub_input *input, const part *layout, const part *segment,
                                   size_t first) {
    for (size_t i = 0; segment->pieces != NULL && i < segment->header.signal_count; i++) {
        const ub_wfdb_signal *signal = &segment->header.signals[i], *known = layout->header.signals;
        size_t c = layout->pieces != NULL ? i : 0;
        while (layout->pieces == NULL && c < layout->header.signal_count &&
               strcmp(known[c].name, signal->name) != 0) {
            c++;
        }
        if (c >= layout->header.signal_count || known[c].per_frame != signal->per_frame ||
            strcmp(known[c].unit, signal->unit) != 0) {
            return UB_REFUSE(
                input,
                "the signal \"%s\" of %s is not one of the record's, or has another rate or unit",
                signal->name, signal->file);
        }
        const ub_piece *piece = &segment->pieces[i];
        double *values = (double *)input->recording->channels[c].pieces->start;
        ub_decode_run(piece, piece->start, piece->count, values + first * signal->per_frame, 1);
    }
    return UNBRAID_OK;
}

static unbraid_status allocate_missing(const ub_input *input, double stored) {
    const ub_recording *recording = input->recording;
    double total = 0;
    for (size_t c = 0; c < recording->channel_count; c++) {
        total += (double)recording->channels[c].samples;
    }
    if (total > ALWAYS_ALLOWED_VALUES + MOST_VALUES_PER_STORED * stored) {
        return UB_FAIL(input->error, UNBRAID_TOO_LARGE,
                       "%s: over 99%% of it is gaps: give the headers of its segments instead",
                       input->path);
    }
    for (size_t c = 0; c < recording->channel_count; c++) {
        const size_t count = recording->channels[c].samples;
        double *values = UB_NEW(input->arena, count, double);
        if (values == NULL) {
            return UB_NO_MEMORY(input->error);
        }
        for (size_t t = 0; t < count; t++) {
            values[t] = NAN;
        }
        *recording->channels[c].pieces = (ub_piece){.count = count,
                                                    .start = (const char *)values,
                                                    .storage = UB_F64,
                                                    .stride = sizeof *values,
                                                    .gain = 1};
    }
    return UNBRAID_OK;
}

static unbraid_status read_segments(const ub_input *input, const ub_wfdb_header *whole) {
    part *parts = UB_NEW(input->arena, whole->segment_count, part);
    if (parts == NULL) {
        return UB_NO_MEMORY(input->error);
    }
    const part *layout = NULL;
    double frames = 0, stored = 0;
    for (size_t s = 0; s < whole->segment_count; s++) {
        UB_TRY(read_segment(input, whole, s, &parts[s]));
        layout = layout == NULL && parts[s].header.signals != NULL ? &parts[s] : layout;
        frames += (double)whole->segments[s].frames;
        for (size_t i = 0; parts[s].pieces != NULL && i < parts[s].header.signal_count; i++) {
            stored += (double)parts[s].pieces[i].count;
        }
    }
    if (layout == NULL || stored == 0) {
        return UB_REFUSE(input, "it holds no samples");
    }
    UB_TRY(add_channels(input, &layout->header, (size_t)fmin(frames, 1e14), whole->rate));
    UB_TRY(allocate_missing(input, stored));
    for (size_t s = 0, first = 0; s < whole->segment_count; first += whole->segments[s++].frames) {
        UB_TRY(copy_segment(input, layout, &parts[s], first));
    }
    return UNBRAID_OK;
}

unbraid_status ub_read_wfdb(const ub_input *input) {
    part whole = {0};
    UB_TRY(ub_parse_wfdb_header(input, &whole.header));
    UB_TRY(check_signal_count(input, &whole.header));
    ub_recording *recording = input->recording;
    recording->format = "WFDB";
    recording->biosignal = true;
    recording->start = whole.header.start;
    if (whole.header.segments != NULL) {
        return read_segments(input, &whole.header);
    }
    UB_TRY(read_samples(input, &whole));
    UB_TRY(add_channels(input, &whole.header, whole.header.frames, whole.header.rate));
    for (size_t c = 0; c < recording->channel_count; c++) {
        *recording->channels[c].pieces = whole.pieces[c];
    }
    return UNBRAID_OK;
}
