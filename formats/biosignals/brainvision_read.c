#include <math.h>
#include <string.h>
#include <strings.h>

#include "biosignals/brainvision.h"
#include "files/map.h"
#include "recording/names.h"
#include "text/date.h"
#include "text/encoding.h"
#include "text/ini.h"
#include "text/number.h"

typedef struct {
    const ub_input *input;
    ub_bytes text;
    ub_bytes common;
    ub_bytes data;
    size_t channels;
    size_t stored;   /* the same; V-Amp's files hold one more, which is no signal */
    bool vectorized; /* channel after channel */
    double rate;
} header;

static const char *text_of(const header *found, ub_bytes section, const char *key) {
    return ub_decode_field(found->input->arena, ub_ini_value(section, key));
}

/* An optional whole number; 0 if it is absent. */
static unbraid_status count_of(const header *found, ub_bytes section, const char *key,
                               size_t *count) {
    const ub_bytes text = ub_ini_value(section, key);
    const double value = text.size > 0 ? ub_field_number(text) : 0;
    if (!(value >= 0 && value < 1e15 && value == floor(value))) {
        return UB_REFUSE(found->input, "%s is \"%s\"", key, text_of(found, section, key));
    }
    *count = (size_t)value;
    return UNBRAID_OK;
}

/* Takes the next field off a list with commas. */
static ub_bytes next_field(ub_bytes *list) {
    const char *comma = memchr(list->start, ',', list->size);
    const ub_bytes field = {list->start,
                            comma != NULL ? (size_t)(comma - list->start) : list->size};
    const size_t taken = field.size + (comma != NULL);
    *list = (ub_bytes){list->start + taken, list->size - taken};
    return ub_trim(field);
}

/* "\1" stands for a comma. */
static const char *next_text(ub_arena *arena, ub_bytes *list) {
    char *text = (char *)ub_decode_field(arena, next_field(list)), *to = strstr(text, "\\1");
    for (const char *from = to; from != NULL; from++) {
        const bool comma = from[0] == '\\' && from[1] == '1';
        from += comma;
        if ((*to++ = (char)(comma ? ',' : *from)) == '\0') {
            break;
        }
    }
    return text;
}

/* Of channels that lie one after another, only the header can tell where each begins. `spare`
 * bytes follow the last value. */
static unbraid_status count_samples(const header *found, size_t values, size_t spare,
                                    size_t *samples, size_t *length) {
    const ub_input *input = found->input;
    const size_t stored = found->stored;
    size_t declared = 0;
    UB_TRY(count_of(found, found->common, "DataPoints", &declared));
    const bool uneven = values % stored != 0 || spare > 0, is_short = declared > values / stored;
    *samples = *length = values / stored;
    if (found->vectorized && is_short && declared <= values / ub_max(stored - 1, 1)) {
        *length = declared;
        *samples = values - (stored - 1) * declared;
    } else if (found->vectorized && (uneven || (declared > 0 && declared != *samples))) {
        return UB_REFUSE(input,
                         "truncated or inconsistent: the data file's %zu values do not suit "
                         "DataPoints and NumberOfChannels, %zu",
                         values, found->channels);
    }
    if (is_short) {
        UB_WARN(input,
                "the data file is cut short: DataPoints is %zu, but only the first %zu are whole.",
                declared, *samples);
    } else if (uneven) {
        UB_WARN(input,
                "the data file is cut short within a sample, which is left out; %zu are whole.",
                *samples);
    } else if (declared > 0 && declared != *samples) {
        UB_NOTE(input, "DataPoints is %zu; the %zu that the data file holds are read.", declared,
                *samples);
    }
    return UNBRAID_OK;
}

static unbraid_status lay_out(const header *found, ub_piece layout, size_t values, size_t spare) {
    size_t samples = 0, length = 0;
    UB_TRY(count_samples(found, values, spare, &samples, &length));
    UB_TRY(ub_add_channels(found->input, found->channels, samples, found->rate));
    const ptrdiff_t bytes = (ptrdiff_t)ub_storage_bytes(layout.storage);
    layout.stride = found->vectorized ? bytes : bytes * (ptrdiff_t)found->stored;
    ub_lay_out(found->input->recording, layout,
               found->vectorized ? bytes * (ptrdiff_t)length : bytes);
    return UNBRAID_OK;
}

static unbraid_status read_binary(const header *found) {
    static const struct {
        const char *name;
        ub_storage storage;
    } FORMATS[] = {{"INT_16", UB_I16},
                   {"", UB_I16},
                   {"UINT_16", UB_U16},
                   {"INT_32", UB_I32},
                   {"IEEE_FLOAT_32", UB_F32}};
    const ub_bytes section = ub_ini_section(found->text, "[Binary Infos]");
    size_t i = 0, offset = 0, trailer = 0;
    while (i < sizeof FORMATS / sizeof *FORMATS &&
           !ub_spells(ub_ini_value(section, "BinaryFormat"), FORMATS[i].name)) {
        i++;
    }
    if (i == sizeof FORMATS / sizeof *FORMATS) {
        return UB_REFUSE(found->input,
                         "BinaryFormat is \"%s\", not INT_16, UINT_16, INT_32 or IEEE_FLOAT_32",
                         text_of(found, section, "BinaryFormat"));
    }
    UB_TRY(count_of(found, section, "DataOffset", &offset));
    UB_TRY(count_of(found, section, "TrailerSize", &trailer));
    for (int k = 0; k < 2; k++) {
        const char *key = k == 0 ? "SegmentHeaderSize" : "ChannelOffset";
        size_t gap = 0;
        UB_TRY(count_of(found, section, key, &gap));
        if (gap > 0) {
            return UB_REFUSE(found->input, "%s is %zu: data with such gaps are not read", key, gap);
        }
    }
    const size_t bytes = ub_storage_bytes(FORMATS[i].storage);
    if (offset + trailer > found->data.size) {
        return UB_REFUSE(found->input,
                         "truncated or inconsistent: the data file's %zu bytes do not suit "
                         "DataOffset and TrailerSize",
                         found->data.size);
    }
    const ub_piece layout = {.start = found->data.start + offset,
                             .storage = FORMATS[i].storage,
                             .big_endian =
                                 ub_spells(ub_ini_value(section, "UseBigEndianOrder"), "YES")};
    const size_t size = found->data.size - offset - trailer;
    return lay_out(found, layout, size / bytes, size % bytes);
}

static bool divides(char c, char mark) {
    return (unsigned char)c <= ' ' || c == ';' || (c == ',' && mark != ',');
}

static unbraid_status read_ascii(const header *found) {
    const ub_bytes section = ub_ini_section(found->text, "[ASCII Infos]");
    const char mark = ub_spells(ub_ini_value(section, "DecimalSymbol"), ",") ? ',' : '.';
    size_t skipped_lines = 0, skipped_columns = 0, count = 0, number = 1;
    UB_TRY(count_of(found, section, "SkipLines", &skipped_lines));
    UB_TRY(count_of(found, section, "SkipColumns", &skipped_columns));
    double *values = UB_NEW(found->input->arena, found->data.size / 2 + 1, double);
    if (values == NULL) {
        return UB_NO_MEMORY(found->input->error);
    }
    for (ub_bytes text = found->data, line; ub_next_line(&text, &line); number++) {
        const char *next = line.start, *end = line.start + line.size;
        for (size_t column = 0; number > skipped_lines && next < end; column++) {
            const char *start = next;
            while (next < end && !divides(*next, mark)) {
                next++;
            }
            if (column >= skipped_columns &&
                ub_scan_number(start, next, mark, &values[count++]) != next) {
                return UB_REFUSE(
                    found->input,
                    "line %zu of the data file: \"%s\" is not a number; see SkipLines, SkipColumns "
                    "and DecimalSymbol",
                    number,
                    ub_decode_field(found->input->arena,
                                    (ub_bytes){start, ub_min((size_t)(next - start), 40)}));
            }
            while (next < end && divides(*next, mark)) {
                next++;
            }
        }
    }
    return lay_out(found, (ub_piece){.start = (const char *)values, .storage = UB_F64}, count, 0);
}

/* The channel that a key such as "Ch12" is for, or NULL. */
static ub_channel *channel_of(const ub_recording *recording, ub_bytes key) {
    const double number = key.size > 2 && strncasecmp(key.start, "Ch", 2) == 0
                              ? ub_field_number((ub_bytes){key.start + 2, key.size - 2})
                              : 0;
    return number >= 1 && number <= (double)recording->channel_count
               ? &recording->channels[(size_t)number - 1]
               : NULL;
}

static unbraid_status read_channels(const header *found) {
    const ub_input *input = found->input;
    ub_bytes section = ub_ini_section(found->text, "[Channel Infos]");
    for (ub_bytes key, list; ub_next_entry(&section, &key, &list);) {
        ub_channel *channel = channel_of(input->recording, key);
        if (channel == NULL) {
            return UB_REFUSE(input, "[Channel Infos] has %s, but NumberOfChannels is %zu",
                             ub_decode_field(input->arena, key), found->channels);
        }
        channel->name = next_text(input->arena, &list);
        channel->reference = next_text(input->arena, &list);
        const ub_bytes resolution = next_field(&list);
        const char *unit = next_text(input->arena, &list);
        channel->unit = unit[0] == '\0' ? "\u00B5V" : strcmp(unit, "n/a") == 0 ? "" : unit;
        channel->type = ub_type_from_name(channel->name);
        channel->pieces->gain = resolution.size > 0 ? ub_field_number(resolution) : 1;
        if (!isnormal(channel->pieces->gain)) {
            return UB_REFUSE(input, "the resolution of %s is \"%s\"",
                             ub_decode_field(input->arena, key),
                             ub_decode_field(input->arena, resolution));
        }
    }
    for (size_t c = 0; c < found->channels; c++) {
        if (input->recording->channels[c].reference == NULL) {
            return UB_REFUSE(input, "NumberOfChannels is %zu, but [Channel Infos] lacks Ch%zu",
                             found->channels, c + 1);
        }
    }
    section = ub_ini_section(found->text, "[Coordinates]");
    for (ub_bytes key, list; ub_next_entry(&section, &key, &list);) {
        ub_channel *channel = channel_of(input->recording, key);
        const double radius = ub_field_number(next_field(&list));
        const double theta = ub_field_number(next_field(&list)) * M_PI / 180; /* from the top */
        const double phi = ub_field_number(next_field(&list)) * M_PI / 180;   /* from the right */
        if (channel != NULL) {
            ub_locate(channel, radius * sin(theta) * cos(phi), radius * sin(theta) * sin(phi),
                      radius * cos(theta));
        }
    }
    return UNBRAID_OK;
}

/* YYYYMMDDhhmmssuuuuuu */
static ub_start read_date(ub_bytes text) {
    static const unsigned char WIDTHS[] = {4, 2, 2, 2, 2, 2, 6};
    int parts[sizeof WIDTHS] = {0};
    for (size_t i = 0; i < sizeof WIDTHS && text.size == 20; text.start += WIDTHS[i++]) {
        const double part = ub_field_number((ub_bytes){text.start, WIDTHS[i]});
        parts[i] = part >= 0 && part < 1e6 ? (int)part : -1;
    }
    return ub_make_start(parts[0], parts[1], parts[2], parts[3], parts[4],
                         parts[5] + parts[6] / 1e6);
}

static unbraid_status read_markers(const header *found, ub_bytes text) {
    const ub_input *input = found->input;
    ub_recording *recording = input->recording;
    ub_bytes section = ub_ini_section(text, "[Marker Infos]");
    double paused = 0;
    for (ub_bytes key, list; ub_next_entry(&section, &key, &list);) {
        const char *type = next_text(input->arena, &list),
                   *description = next_text(input->arena, &list);
        const double position = ub_field_number(next_field(&list)),
                     size = ub_field_number(next_field(&list));
        const double channel = ub_field_number(next_field(&list)),
                     onset = (position - 1) / found->rate;
        if (!(position >= 0 && position < 1e15)) {
            return UB_REFUSE(input, "the marker %s has no valid position",
                             ub_decode_field(input->arena, key));
        }
        const ub_start date = read_date(next_field(&list));
        if (strcmp(type, "New Segment") != 0) {
            ub_annotate(recording, (ub_annotation){
                                       .onset = onset,
                                       .duration = size / found->rate,
                                       .text = ub_print(input->arena, "%s/%s", type, description),
                                       .channel = channel >= 1 && channel <= (double)found->channels
                                                      ? (unsigned)channel
                                                      : 0});
        } else if (position <= 1) {
            recording->start = date;
        } else {
            const double elapsed = (double)(date.seconds - recording->start.seconds) +
                                   date.fraction - recording->start.fraction;
            const double pause =
                date.known && recording->start.known ? fmax(elapsed - onset - paused, 0) : 0;
            paused += pause;
            ub_add_break(recording, onset, pause);
        }
    }
    return UNBRAID_OK;
}

static unbraid_status decode_header(const ub_input *input, ub_bytes bytes, ub_bytes *text) {
    if (bytes.size > UB_MAX_HEADER_BYTES) {
        return UB_FAIL(input->error, UNBRAID_TOO_LARGE,
                       "%s: a header or marker file of %zu bytes is past the limit of %d MB",
                       input->path, bytes.size, UB_MAX_HEADER_BYTES >> 20);
    }
    return ub_decode_file(input, bytes, text);
}

static unbraid_status read_common(header *found) {
    const ub_input *input = found->input;
    const ub_bytes common = found->common = ub_ini_section(found->text, "[Common Infos]");
    const ub_bytes orientation = ub_ini_value(common, "DataOrientation"),
                   type = ub_ini_value(common, "DataType");
    UB_TRY(count_of(found, common, "NumberOfChannels", &found->channels));
    found->stored = found->channels + (strcasecmp(ub_extension(input->path), "ahdr") == 0);
    found->rate = 1e6 / ub_field_number(ub_ini_value(common, "SamplingInterval"));
    /* An interval such as 3333.333333 stands for a whole rate. */
    found->rate = fabs(found->rate - round(found->rate)) < 1e-9 * found->rate ? round(found->rate)
                                                                              : found->rate;
    found->vectorized = ub_spells(orientation, "VECTORIZED");
    const char *wrong =
        ub_ini_value(common, "DataFile").size == 0    ? "DataFile"
        : found->channels == 0                        ? "NumberOfChannels"
        : !(found->rate > 1e-6 && found->rate < 1e12) ? "SamplingInterval"
        : orientation.size > 0 && !found->vectorized && !ub_spells(orientation, "MULTIPLEXED")
            ? "DataOrientation"
        : type.size > 0 && !ub_spells(type, "TIMEDOMAIN") ? "DataType"
                                                          : NULL;
    if (wrong != NULL) {
        return UB_REFUSE(input, "[Common Infos] has no valid %s: it is \"%s\"", wrong,
                         text_of(found, common, wrong));
    }
    return ub_map_companion(input, "DataFile", text_of(found, common, "DataFile"), &found->data);
}

static unbraid_status read_marker_file(const header *found) {
    const ub_input *input = found->input;
    const char *name = text_of(found, found->common, "MarkerFile");
    const char *path = name[0] != '\0' ? ub_find_companion(input, "MarkerFile", name) : NULL;
    if (path == NULL) {
        if (name[0] != '\0') {
            UB_WARN(
                input,
                "MarkerFile names %s, which is missing: there are no markers, and no start time.",
                name);
        }
        return UNBRAID_OK;
    }
    ub_bytes bytes;
    UB_TRY(ub_map_file(input, path, &bytes));
    UB_TRY(decode_header(input, bytes, &bytes));
    return read_markers(found, bytes);
}

/* Epochs of one length. Markers usually begin them too, but need not. */
static unbraid_status cut_into_segments(const header *found) {
    ub_recording *recording = found->input->recording;
    const ub_bytes type = ub_ini_value(found->common, "SegmentationType");
    size_t length = 0;
    UB_TRY(count_of(found, found->common, "SegmentDataPoints", &length));
    if (length == 0 || type.size == 0 || ub_spells(type, "NOTSEGMENTED")) {
        return UNBRAID_OK;
    }
    const size_t samples = recording->data.samples, marked = recording->break_count;
    bool *begun = UB_NEW(found->input->arena, samples / length + 1, bool);
    if (begun == NULL) {
        return UB_NO_MEMORY(found->input->error);
    }
    for (size_t i = 0; i < marked; i++) {
        const size_t sample = ub_sample_at(recording->breaks[i].onset, found->rate, samples);
        begun[sample / length] |= sample % length == 0;
    }
    for (size_t t = length; t < samples; t += length) {
        if (!begun[t / length]) {
            ub_add_break(recording, (double)t / found->rate, 0);
        }
    }
    return UNBRAID_OK;
}

unbraid_status ub_read_brainvision(const ub_input *input) {
    header found = {.input = input};
    UB_TRY(decode_header(input, input->bytes, &found.text));
    UB_TRY(read_common(&found));
    UB_TRY(ub_spells(ub_ini_value(found.common, "DataFormat"), "ASCII") ? read_ascii(&found)
                                                                        : read_binary(&found));
    UB_TRY(read_channels(&found));
    ub_recording *recording = input->recording;
    const ub_bytes comment = ub_ini_section(found.text, "[Comment]");
    recording->format = "BrainVision";
    recording->named = recording->biosignal = true;
    recording->origin->comment = ub_print(input->arena, "%.*s", (int)comment.size, comment.start);
    UB_TRY(read_marker_file(&found));
    return cut_into_segments(&found);
}
