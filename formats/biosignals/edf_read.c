#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "biosignals/edf.h"
#include "recording/names.h"
#include "text/date.h"
#include "text/encoding.h"

#define NUMBER(field) ub_field_number(UB_EDF_FIELD(field))
#define TEXT(field) ub_decode_field(input->arena, UB_EDF_FIELD(field))

static bool is_count(double value) {
    return value >= 0 && value < 1e8 && value == floor(value);
}

void ub_calibrate_edf_signal(ub_edf_signal *signal) {
    const double low = NUMBER(signal->fields.physical_min),
                 high = NUMBER(signal->fields.physical_max);
    signal->digital_min = NUMBER(signal->fields.digital_min);
    signal->digital_max = NUMBER(signal->fields.digital_max);
    /* Exporters give a flat channel equal limits. */
    signal->gain = (high != low ? high - low : 1) / (signal->digital_max - signal->digital_min);
    signal->offset = low - signal->gain * signal->digital_min;
    if (fabs(signal->offset) < 1e-7 * fabs(signal->gain)) {
        signal->offset = 0; /* but for rounding */
    }
}

static unbraid_status read_signals(const ub_input *input, ub_edf_file *file) {
    const char *next = input->bytes.start + UB_EDF_BLOCK;
    for (size_t field = 0, offset = 0; field < sizeof UB_EDF_WIDTHS;
         offset += UB_EDF_WIDTHS[field++]) {
        for (size_t s = 0; s < file->signal_count; s++, next += UB_EDF_WIDTHS[field]) {
            memcpy((char *)&file->signals[s].fields + offset, next, UB_EDF_WIDTHS[field]);
        }
    }
    file->first_record = next;
    for (size_t s = 0; s < file->signal_count; s++) {
        ub_edf_signal *signal = &file->signals[s];
        const ub_bytes label = ub_trim(UB_EDF_FIELD(signal->fields.label));
        const double samples = NUMBER(signal->fields.samples);
        if (!is_count(samples)) {
            return UB_REFUSE(input, "signal %zu (%s): the number of samples in a record is \"%s\"",
                             s, TEXT(signal->fields.label), TEXT(signal->fields.samples));
        }
        signal->holds_annotations =
            ub_spells(label, "EDF Annotations") || ub_spells(label, "BDF Annotations");
        signal->samples = (size_t)samples;
        signal->place = file->record_bytes;
        file->record_bytes += signal->samples * file->sample_bytes;
        ub_calibrate_edf_signal(signal);
    }
    return UNBRAID_OK;
}

static unbraid_status count_records(const ub_input *input, ub_edf_file *file) {
    const double declared = NUMBER(file->header.records);
    if (!is_count(declared) && declared != -1) {
        return UB_REFUSE(input, "the number of records is \"%s\"", TEXT(file->header.records));
    }
    if (file->record_bytes == 0) {
        return UB_REFUSE(input, "the number of samples in a record is 0 for every signal");
    }
    const size_t bytes = input->bytes.size - (size_t)(file->first_record - input->bytes.start);
    file->records = bytes / file->record_bytes;
    if (file->records == 0 && (declared > 0 || bytes > 0)) {
        return UB_REFUSE(input, "truncated: it holds no whole record");
    }
    /* These, -1 and a count that lags are left by a recorder that was not stopped properly. */
    if (declared > (double)file->records) {
        UB_WARN(input,
                "it is cut short: the number of records is %.0f, but only the first %zu are whole. "
                "The last %g s are missing.",
                declared, file->records, (declared - (double)file->records) * file->duration);
    } else if (declared < (double)file->records && bytes % file->record_bytes > 0) {
        UB_WARN(input, "it is cut short within a record, which is left out; %zu are whole.",
                file->records);
    } else if (declared != (double)file->records) {
        UB_NOTE(input,
                "The header's number of records is %.0f; the %zu that the file holds are read.",
                declared, file->records);
    }
    return UNBRAID_OK;
}

static unbraid_status read_header(const ub_input *input, ub_edf_file *file) {
    const ub_edf_header *header = &file->header;
    if (input->bytes.size < UB_EDF_BLOCK) {
        return UB_REFUSE(input, "truncated: the header has %zu of its first 256 bytes",
                         input->bytes.size);
    }
    memcpy(&file->header, input->bytes.start, UB_EDF_BLOCK);
    const bool bdf = header->version[0] == '\xFF';
    /* Some exporters put a date there. The sizes below show whether the rest is EDF. */
    const double version = NUMBER(header->version);
    const bool dated = !(version < 1e4) && memcmp(header->version, "GDF", 3) != 0 &&
                       is_count(NUMBER(header->header_bytes));
    if (!bdf && version != 0 && dated) {
        UB_NOTE(input, "The version field is \"%s\", not 0; the file is read as EDF.",
                TEXT(header->version));
    } else if (!bdf && version != 0) {
        return UB_REFUSE(input, "the version field is \"%s\": this is neither EDF nor BDF",
                         TEXT(header->version));
    }
    const double signals = NUMBER(header->signals);
    if (!is_count(signals) || signals < 1 || signals > 9999) {
        return UB_REFUSE(input, "the number of signals is \"%s\"", TEXT(header->signals));
    }
    file->signal_count = (size_t)signals;
    const size_t bytes = (file->signal_count + 1) * UB_EDF_BLOCK;
    if (NUMBER(header->header_bytes) != (double)bytes) {
        return UB_REFUSE(input,
                         "the number of bytes in the header is \"%s\", but the number of signals, "
                         "%zu, needs %zu",
                         TEXT(header->header_bytes), file->signal_count, bytes);
    }
    if (input->bytes.size < bytes) {
        return UB_REFUSE(input, "truncated: the header has %zu of its %zu bytes", input->bytes.size,
                         bytes);
    }
    file->sample_bytes = bdf ? 3 : 2;
    file->plus = memcmp(header->reserved + 1, "DF+", 3) == 0;
    file->duration = NUMBER(header->duration);
    file->signals = UB_NEW(input->arena, file->signal_count, ub_edf_signal);
    if (file->signals == NULL) {
        return UB_NO_MEMORY(input->error);
    }
    UB_TRY(read_signals(input, file));
    return count_records(input, file);
}

static int two_digits(const char *text) {
    const double value = ub_field_number((ub_bytes){text, 2});
    return is_count(value) ? (int)value : -1;
}

/* Years of two digits run from 1985; EDF+ has the whole year too. The first moment of 1985 is the
 * usual stand-in for an unknown one. */
static ub_start read_start(const ub_edf_header *header) {
    const int short_year = two_digits(header->date + 6);
    const double whole_year = ub_field_number((ub_bytes){header->recording + 17, 4});
    const bool whole = memcmp(header->recording, "Startdate ", 10) == 0 &&
                       header->recording[16] == '-' && is_count(whole_year);
    if (memcmp(header->date, "01.01.85", 8) == 0 && memcmp(header->time, "00.00.00", 8) == 0 &&
        !whole) {
        return (ub_start){0};
    }
    const int year = whole            ? (int)whole_year
                     : short_year < 0 ? 0
                                      : short_year + (short_year < 85 ? 2000 : 1900);
    return ub_make_start(year, two_digits(header->date + 3), two_digits(header->date),
                         two_digits(header->time), two_digits(header->time + 3),
                         two_digits(header->time + 6));
}

static void describe_channel(const ub_input *input, const ub_edf_file *file, ub_edf_signal *signal,
                             ub_channel *channel) {
    channel->name = TEXT(signal->fields.label);
    channel->unit = TEXT(signal->fields.unit);
    channel->type = ub_type_from_name(channel->name);
    channel->samples = file->records * signal->samples;
    channel->rate = (double)signal->samples / file->duration;
    channel->edf = signal;
    const bool calibrated = isfinite(signal->gain) && isfinite(signal->offset) && signal->gain != 0;
    if (!calibrated) {
        channel->flaw =
            ub_print(input->arena,
                     "%s: %s has no scale, as its physical range is \"%s\" to \"%s\" and its "
                     "digital range \"%s\" to \"%s\"; --exclude leaves it out",
                     input->path, channel->name, TEXT(signal->fields.physical_min),
                     TEXT(signal->fields.physical_max), TEXT(signal->fields.digital_min),
                     TEXT(signal->fields.digital_max));
    }
    signal->raw_bits = ub_is_status_word(file->sample_bytes, channel->name);
    if (!calibrated || signal->raw_bits) {
        signal->gain = 1;
        signal->offset = 0;
        channel->unit = "";
    }
    *channel->pieces = (ub_piece){.count = channel->samples,
                                  .start = file->first_record + signal->place,
                                  .storage = file->sample_bytes == 3 ? UB_I24 : UB_I16,
                                  .stride = (ptrdiff_t)file->sample_bytes,
                                  .run = signal->samples,
                                  .run_stride = (ptrdiff_t)file->record_bytes,
                                  .gain = signal->gain,
                                  .offset = signal->offset};
}

/* BioSemi raises bit 16 of the status word when recording resumes after a pause. */
static void find_resumptions(ub_recording *recording, const ub_channel *status) {
    enum { RUN = 256 };
    double words[RUN];
    bool high = true;
    for (size_t first = 0; first < status->samples; first += RUN) {
        const size_t count = ub_min(RUN, status->samples - first);
        ub_read_channel(status, first, count, words, 1);
        for (size_t t = 0; t < count; t++) {
            const bool was_high = high;
            high = ((uint32_t)(int32_t)words[t] >> 16U & 1U) != 0;
            if (high && !was_high) {
                ub_put_break(recording,
                             (ub_break){(double)(first + t) / status->rate, .in_status = true});
            }
        }
    }
}

static bool is_channel(const ub_edf_signal *signal) {
    return !signal->holds_annotations && signal->samples > 0;
}

unbraid_status ub_read_edf(const ub_input *input) {
    ub_edf_file *file = UB_NEW(input->arena, 1, ub_edf_file);
    if (file == NULL) {
        return UB_NO_MEMORY(input->error);
    }
    UB_TRY(read_header(input, file));
    size_t channels = 0, fastest = 0;
    for (size_t s = 0; s < file->signal_count; s++) {
        channels += is_channel(&file->signals[s]);
        fastest =
            is_channel(&file->signals[s]) ? ub_max(fastest, file->signals[s].samples) : fastest;
    }
    if (channels == 0) {
        return UB_REFUSE(input, "it holds annotations only, and no signals");
    }
    if (!(file->duration >= 1e-7 && file->duration < 1e8)) {
        return UB_REFUSE(input, "the duration of a record is \"%s\"", TEXT(file->header.duration));
    }
    UB_TRY(ub_add_channels(input, channels, file->records * fastest,
                           (double)fastest / file->duration));
    ub_recording *recording = input->recording;
    for (size_t s = 0, c = 0; s < file->signal_count; s++) {
        if (is_channel(&file->signals[s])) {
            describe_channel(input, file, &file->signals[s], &recording->channels[c++]);
        }
    }
    recording->format = file->sample_bytes == 3 ? (file->plus ? "BDF+" : "BDF")
                        : file->plus            ? "EDF+"
                                                : "EDF";
    recording->named = recording->biosignal = true;
    recording->start = read_start(&file->header);
    recording->origin->edf = file;
    UB_TRY(ub_read_edf_annotations(input, file));
    for (size_t c = 0; c < channels; c++) {
        if (recording->channels[c].edf->raw_bits) {
            find_resumptions(recording, &recording->channels[c]);
        }
    }
    return UNBRAID_OK;
}
