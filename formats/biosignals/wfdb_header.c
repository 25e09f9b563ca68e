#include <math.h>
#include <string.h>

#include "biosignals/wfdb.h"
#include "text/date.h"
#include "text/encoding.h"
#include "text/ini.h"
#include "text/number.h"

/* What the format says of fields that are left out. */
#define DEFAULT_RATE_HZ 250.0
#define DEFAULT_GAIN 200.0
#define DEFAULT_UNIT "mV"

/* Counts up to this can be multiplied by a frame's size and by a sample's bytes. */
#define MOST_COUNT 1e12
enum { MOST_PER_FRAME = 10000 };

typedef struct {
    const ub_input *input;
    ub_bytes text, line;
    size_t number;     /* of the line */
    ub_bytes word;     /* what is left of the field in hand */
    const char *wrong; /* the first field that is not as it should be */
} parser;

/* Passes over comments and empty lines. */
static bool next_line(parser *self) {
    while (ub_next_line(&self->text, &self->line)) {
        self->number++;
        self->line = ub_trim(self->line);
        if (self->line.size > 0 && self->line.start[0] != '#') {
            return true;
        }
    }
    return false;
}

static void complain(parser *self, const char *field) {
    self->wrong = self->wrong != NULL ? self->wrong : field;
}

static bool next_word(parser *self) {
    size_t size = 0;
    while (size < self->line.size && (unsigned char)self->line.start[size] > ' ') {
        size++;
    }
    self->word = (ub_bytes){self->line.start, size};
    self->line = ub_trim((ub_bytes){self->line.start + size, self->line.size - size});
    return size > 0;
}

static bool take_mark(parser *self, char mark) {
    const bool there = self->word.size > 0 && self->word.start[0] == mark;
    self->word = (ub_bytes){self->word.start + there, self->word.size - there};
    return there;
}

static double take_number(parser *self, const char *field) {
    const char *end = self->word.start + self->word.size;
    double value = 0;
    const char *next = ub_scan_number(self->word.start, end, '.', &value);
    if (next == NULL || !(fabs(value) < 1e30)) {
        complain(self, field);
        return 1;
    }
    self->word = (ub_bytes){next, (size_t)(end - next)};
    return value;
}

static size_t take_count(parser *self, const char *field) {
    const double value = take_number(self, field);
    if (value < 0 || value > MOST_COUNT || value != floor(value)) {
        complain(self, field);
        return 1;
    }
    return (size_t)value;
}

static void end_word(parser *self, const char *field) {
    if (self->word.size > 0) {
        complain(self, field);
    }
}

static double optional_number(parser *self, const char *field, double absent) {
    const double value = next_word(self) ? take_number(self, field) : absent;
    end_word(self, field);
    return value;
}

static unbraid_status end_line(const parser *self) {
    return self->wrong == NULL
               ? UNBRAID_OK
               : UB_REFUSE(self->input, "line %zu has no valid %s", self->number, self->wrong);
}

/* NAME[/SEGMENTS] SIGNALS [RATE[/COUNTER] [FRAMES [HH:MM:SS [DD/MM/YYYY]]]] */
static unbraid_status parse_record(parser *self, ub_wfdb_header *header) {
    next_word(self);
    const char *slash = memchr(self->word.start, '/', self->word.size);
    if (slash != NULL) {
        self->word =
            (ub_bytes){slash + 1, (size_t)(self->word.start + self->word.size - slash - 1)};
        header->segment_count = take_count(self, "number of segments");
    }
    next_word(self);
    header->signal_count = take_count(self, "number of signals");
    end_word(self, "number of signals");
    header->rate = next_word(self) ? take_number(self, "sampling frequency") : DEFAULT_RATE_HZ;
    if (!(header->rate > 1e-9 && header->rate < 1e12) ||
        (self->word.size > 0 && !take_mark(self, '/'))) {
        complain(self, "sampling frequency");
    }
    header->frames = next_word(self) ? take_count(self, "number of samples") : 0;
    end_word(self, "number of samples");
    next_word(self);
    const ub_bytes time = self->word;
    if (next_word(self)) {
        const char *moment =
            ub_print(self->input->arena, "%s %s", ub_decode_field(self->input->arena, self->word),
                     ub_decode_field(self->input->arena, time));
        header->start.known = ub_parse_ordered_time((ub_bytes){moment, strlen(moment)},
                                                    UB_DAY_FIRST, &header->start) &&
                              header->start.known;
    }
    return end_line(self);
}

/* FILE FORMAT[xPER_FRAME][:SKEW][+OFFSET] [GAIN[(BASELINE)][/UNIT] [BITS [ZERO [INITIAL [CHECKSUM
 * [BLOCK [DESCRIPTION]]]]]]] */
static unbraid_status parse_signal(parser *self, ub_wfdb_signal *signal) {
    ub_arena *arena = self->input->arena;
    next_word(self);
    *signal = (ub_wfdb_signal){
        .file = ub_decode_field(arena, self->word), .unit = DEFAULT_UNIT, .baseline = NAN};
    next_word(self);
    signal->format = (unsigned)ub_min(take_count(self, "format"), UINT16_MAX);
    signal->per_frame = take_mark(self, 'x') ? take_count(self, "number of samples in a frame") : 1;
    signal->skew = take_mark(self, ':') ? take_count(self, "skew") : 0;
    signal->offset = take_mark(self, '+') ? take_count(self, "byte offset") : 0;
    end_word(self, "format");
    if (signal->per_frame == 0 || signal->per_frame > MOST_PER_FRAME) {
        complain(self, "number of samples in a frame");
    }
    signal->gain = next_word(self) ? take_number(self, "gain") : 0;
    signal->gain = fabs(signal->gain) > 1e-30 ? signal->gain : DEFAULT_GAIN;
    if (take_mark(self, '(')) {
        signal->baseline = take_number(self, "baseline");
        take_mark(self, ')');
    } else if (self->word.size > 0 && self->word.start[0] != '/') {
        complain(self, "gain");
    }
    if (take_mark(self, '/') || self->word.size > 0) {
        signal->unit = ub_decode_field(arena, self->word);
    }
    optional_number(self, "resolution", 0);
    const double zero = optional_number(self, "ADC zero", 0);
    signal->baseline = isnan(signal->baseline) ? zero : signal->baseline;
    signal->initial = optional_number(self, "initial value", zero);
    signal->checksum = optional_number(self, "checksum", NAN);
    optional_number(self, "block size", 0);
    signal->name = ub_decode_field(arena, self->line);
    return end_line(self);
}

static unbraid_status parse_segment(parser *self, ub_wfdb_segment *segment) {
    next_word(self);
    segment->name = ub_decode_field(self->input->arena, self->word);
    next_word(self);
    segment->frames = take_count(self, "number of samples");
    return end_line(self);
}

unbraid_status ub_parse_wfdb_header(const ub_input *input, ub_wfdb_header *header) {
    if (input->bytes.size > UB_MAX_HEADER_BYTES) {
        return UB_FAIL(input->error, UNBRAID_TOO_LARGE,
                       "%s: %zu bytes are past the limit of %d MB for a WFDB header", input->path,
                       input->bytes.size, UB_MAX_HEADER_BYTES >> 20);
    }
    *header = (ub_wfdb_header){0};
    parser self = {.input = input};
    UB_TRY(ub_decode_file(input, input->bytes, &self.text));
    if (!next_line(&self)) {
        return UB_REFUSE(input, "it has no record line");
    }
    UB_TRY(parse_record(&self, header));
    const bool segmented = header->segment_count > 0;
    const size_t lines = segmented ? header->segment_count : header->signal_count;
    size_t present = 0;
    for (parser ahead = self; present < lines && next_line(&ahead);) {
        present++;
    }
    if (present < lines || header->signal_count == 0) {
        return UB_REFUSE(input, "it declares %zu %s, and describes %zu", lines,
                         segmented ? "segments" : "signals", present);
    }
    header->segments = segmented ? UB_NEW(input->arena, lines, ub_wfdb_segment) : NULL;
    header->signals = segmented ? NULL : UB_NEW(input->arena, lines, ub_wfdb_signal);
    if (header->segments == NULL && header->signals == NULL) {
        return UB_NO_MEMORY(input->error);
    }
    for (size_t i = 0; i < lines && next_line(&self); i++) {
        UB_TRY(segmented ? parse_segment(&self, &header->segments[i])
                         : parse_signal(&self, &header->signals[i]));
    }
    return UNBRAID_OK;
}
