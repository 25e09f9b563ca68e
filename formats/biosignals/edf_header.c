/* The texts of a header that is being written. They must be printable ASCII. */
#include <string.h>

#include "biosignals/edf.h"
#include "recording/names.h"
#include "text/ascii.h"
#include "text/date.h"
#include "text/encoding.h"

static const char *as_ascii(ub_arena *arena, ub_bytes field) {
    bool whole = true;
    return ub_to_ascii(arena, ub_decode_field(arena, field), &whole);
}

/* Many files hold Latin-1 by custom. Their other fields stay byte for byte. */
static void mend(ub_arena *arena, char *field, size_t width) {
    size_t i = 0;
    while (i < width && field[i] >= ' ' && field[i] <= '~') {
        i++;
    }
    if (i < width) {
        ub_put_edf_field(field, width, as_ascii(arena, (ub_bytes){field, width}));
    }
}

static void put_label(const ub_writer *writer, size_t column, ub_edf_fields *fields) {
    const char *name = ub_written_name(&writer->columns[column]);
    bool whole = true;
    const char *label = ub_to_ascii(writer->arena, name, &whole);
    label = whole ? label : ub_print(writer->arena, "ch%zu", column);
    if (!UB_EDF_PUT(fields->label, label) || strcmp(label, name) != 0) {
        UB_WRITER_NOTE(writer,
                       "the name %s becomes %.16s, as this format holds 16 characters of ASCII.",
                       name, label);
    }
}

/* Readers such as MNE know mV and uV, and take a value in any other unit as it stands. So other
 * small units become microvolts, or lose their prefix. */
static double convert_unit(const char **unit) {
    static const char PREFIXES[] = "unpf";
    static const double TO_BASE[] = {1e-6, 1e-9, 1e-12, 1e-15}, TO_MICRO[] = {1, 1e-3, 1e-6, 1e-9};
    const char *text = *unit, *prefix = text[0] != '\0' ? strchr(PREFIXES, text[0]) : NULL;
    const bool small = prefix != NULL && (strcmp(text + 1, "Ohm") == 0 ||
                                          (text[1] != '\0' && strchr("VSATFW", text[1]) != NULL &&
                                           (text[2] == '\0' || text[2] == '/')));
    if (!small) {
        return 1;
    }
    const bool volts = strcmp(text + 1, "V") == 0;
    *unit = volts ? "uV" : text + 1;
    return (volts ? TO_MICRO : TO_BASE)[prefix - PREFIXES];
}

double ub_name_edf_signal(const ub_writer *writer, size_t column, ub_edf_fields *fields) {
    const ub_column *named = &writer->columns[column];
    if (named->channel != NULL && named->channel->edf != NULL) {
        *fields = named->channel->edf->fields;
        if (strcmp(as_ascii(writer->arena, UB_EDF_FIELD(fields->label)),
                   ub_decode_field(writer->arena, UB_EDF_FIELD(fields->label))) != 0) {
            put_label(writer, column, fields);
        }
        for (size_t i = 0, place = 0; i < sizeof UB_EDF_WIDTHS; place += UB_EDF_WIDTHS[i++]) {
            mend(writer->arena, (char *)fields + place, UB_EDF_WIDTHS[i]);
        }
        return 1;
    }
    memset(fields, ' ', sizeof *fields);
    put_label(writer, column, fields);
    const char *unit = as_ascii(writer->arena, (ub_bytes){named->unit, strlen(named->unit)});
    const double factor = convert_unit(&unit);
    if (!UB_EDF_PUT(fields->unit, unit)) {
        UB_WRITER_NOTE(writer, "the unit %s is cut to the 8 characters that this format holds.",
                       named->unit);
    }
    if (factor != 1 && (column == 0 || strcmp(named->unit, named[-1].unit) != 0)) {
        UB_WRITER_NOTE(writer, "values in %s are written in %s, which other readers scale rightly.",
                       named->unit, unit);
    }
    return factor;
}

/* EDF+ wants certain words first, with X for the unknown; a plain input's free text follows. Two
 * digits tell the years 1985 to 2084: a later one is "yy", and stands only in the words. */
void ub_describe_edf_subject(const ub_writer *writer, bool plus, ub_edf_header *header) {
    static const char MONTHS[] = "JANFEBMARAPRMAYJUNJULAUGSEPOCTNOVDEC";
    const ub_recording *recording = writer->recording;
    const ub_edf_file *old = recording->origin->edf;
    ub_arena *arena = writer->arena;
    long microseconds = 0;
    const struct tm start =
        recording->start.known
            ? ub_calendar((ub_start){true, recording->start.seconds, 0}, 0, &microseconds)
            : (struct tm){.tm_mday = 1, .tm_year = 85};
    const int year = start.tm_year + 1900;
    UB_EDF_PUT(header->date, ub_print(arena, "%02d.%02d.%s", start.tm_mday, start.tm_mon + 1,
                                      year > 2084 ? "yy" : ub_print(arena, "%02d", year % 100)));
    UB_EDF_PUT(header->time,
               ub_print(arena, "%02d.%02d.%02d", start.tm_hour, start.tm_min, start.tm_sec));
    if (old != NULL && old->plus == plus) {
        memcpy(header->patient, old->header.patient, sizeof header->patient);
        memcpy(header->recording, old->header.recording, sizeof header->recording);
        mend(arena, header->patient, sizeof header->patient);
        mend(arena, header->recording, sizeof header->recording);
        return;
    }
    const char *patient = old != NULL ? as_ascii(arena, UB_EDF_FIELD(old->header.patient)) : "";
    const char *session = old != NULL ? as_ascii(arena, UB_EDF_FIELD(old->header.recording)) : "";
    const char *date = recording->start.known ? ub_print(arena, "%02d-%.3s-%04d", start.tm_mday,
                                                         MONTHS + 3 * start.tm_mon, year)
                                              : "X";
    UB_EDF_PUT(header->patient, ub_print(arena, "X X X X %s", patient));
    UB_EDF_PUT(header->recording, ub_print(arena, "Startdate %s X X X %s", date, session));
}
