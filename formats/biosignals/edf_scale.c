/* The limits that map a signal to whole numbers. They have 8 characters each, so values are always
 * encoded against the limits as they will be read back. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "biosignals/edf.h"
#include "text/encoding.h"

enum { WIDTH = 8 };

bool ub_put_edf_field(char *field, size_t width, const char *text) {
    const size_t length = strlen(text);
    for (size_t i = 0; i < width; i++) {
        field[i] = (char)(i < length ? text[i] : ' ');
    }
    return length <= width;
}

/* A multiple of 10^exponent, in the shorter of two spellings. False if neither fits. */
static bool spell(char *field, double digits, int exponent) {
    char text[64];
    snprintf(text, sizeof text, "%.*f", exponent < 0 ? -exponent : 0,
             digits * pow(10, exponent) + 0.0);
    size_t length = strlen(text);
    while (exponent < 0 && text[length - 1] == '0') {
        length--;
    }
    text[length - (text[length - 1] == '.')] = '\0';
    if (strlen(text) > WIDTH || abs(exponent) > 40) {
        snprintf(text, sizeof text, "%.0fe%d", digits, exponent);
    }
    return ub_put_edf_field(field, WIDTH, text);
}

static double put_rounded(char *field, double value, int direction, int figures) {
    if (!(fabs(value) < 1e90)) {
        return NAN;
    }
    const int exponent = fabs(value) > 1e-90 ? (int)floor(log10(fabs(value))) + 1 - figures : -90;
    const double scaled = value * pow(10, -exponent);
    const bool whole = fabs(scaled - round(scaled)) <= 1e-14 * fabs(scaled);
    const double digits = whole || direction == 0 ? round(scaled)
                          : direction < 0         ? floor(scaled)
                                                  : ceil(scaled);
    return spell(field, digits, digits == 0 ? 0 : exponent)
               ? ub_field_number((ub_bytes){field, WIDTH})
               : NAN;
}

double ub_put_edf_number(char *field, double value, int direction) {
    double read = NAN;
    for (int figures = WIDTH; figures > 0 && isnan(read); figures--) {
        read = put_rounded(field, value, direction, figures);
    }
    return read;
}

static void put_digital(ub_edf_signal *signal, double low, double high) {
    ub_put_edf_number(signal->fields.digital_min, low, 0);
    ub_put_edf_number(signal->fields.digital_max, high, 0);
    ub_calibrate_edf_signal(signal);
}

/* Whether the input's own limits serve: they do unless values would clip, or more bits are there
 * to be used. A device's values that pass its own limits are kept as they were. */
static bool keeps_limits(const ub_writer *writer, const ub_column *column, const ub_range *range,
                         double most) {
    const ub_edf_signal *old = column->channel != NULL ? column->channel->edf : NULL;
    if (old == NULL || ub_channel_step(column->channel) == 0 || old->digital_max > most ||
        old->digital_min < -most - 1) {
        return false;
    }
    const double a = round((range->low - old->offset) / old->gain),
                 b = round((range->high - old->offset) / old->gain);
    if (range->input_levels && (column->carried || writer->output->content == UB_CONVERTED)) {
        return fmin(a, b) >= -most - 1 && fmax(a, b) <= most;
    }
    const bool widens = most > INT16_MAX && column->channel->pieces->storage == UB_I16;
    return (range->input_levels || !widens) && fmin(a, b) >= old->digital_min &&
           fmax(a, b) <= old->digital_max;
}

/* The level of the nearest printable number at or beyond `value` that is one of the values' levels;
 * or NaN. */
static double put_level(char *field, const ub_range *range, double value, int direction) {
    for (int figures = WIDTH; figures > 0; figures--) {
        const double level =
            (put_rounded(field, value, direction, figures) - range->offset) / range->step;
        if (fabs(level - round(level)) < 1e-6) {
            return round(level);
        }
    }
    return NAN;
}

/* Keeps every value exactly, if their levels are few enough and limits on them can be printed. */
static bool put_exact_limits(const ub_range *range, double most, ub_edf_signal *signal) {
    const double low = put_level(signal->fields.physical_min, range, range->low, -1);
    const double high = put_level(signal->fields.physical_max, range,
                                  fmax(range->high, range->low + range->step), 1);
    if (!(high - low <= 2 * most + 1 && high > low)) {
        return false;
    }
    const double shift = low >= -most - 1 && high <= most ? 0 : low + most + 1;
    put_digital(signal, low - shift, high - shift);
    return true;
}

/* How far a channel's values are from whole numbers, at most. */
static double distance_from_whole(const ub_channel *channel) {
    enum { RUN = 256 };
    double values[RUN], distance = 0;
    for (size_t first = 0; first < channel->samples; first += RUN) {
        const size_t count = ub_min(RUN, channel->samples - first);
        ub_read_channel(channel, first, count, values, 1);
        for (size_t t = 0; t < count; t++) {
            distance = fmax(distance, fabs(values[t] - round(values[t])));
        }
    }
    return distance;
}

/* Readers take a status word's stored bits, so those must be the codes. An input that scaled its
 * codes holds each to within half of its step. */
static unbraid_status put_raw_bits(const ub_writer *writer, size_t column, const ub_range *range,
                                   ub_edf_signal *signal) {
    const ub_column *status = &writer->columns[column];
    const bool unchanged =
        status->channel != NULL && (status->carried || writer->output->content == UB_CONVERTED);
    const bool whole = unchanged ? distance_from_whole(status->channel) <=
                                       fmin(0.51 * ub_channel_step(status->channel), 0.25)
                                 : range->step == 1;
    if (range->low < -0x800000 || range->high > 0x7FFFFF) {
        return UB_CANNOT_HOLD(writer,
                              "Status holds 24 bits here, but reaches %g. Write .vhdr or .mat",
                              fmax(-range->low, range->high));
    }
    ub_put_edf_number(signal->fields.physical_min, -0x800000, 0);
    ub_put_edf_number(signal->fields.physical_max, 0x7FFFFF, 0);
    put_digital(signal, -0x800000, 0x7FFFFF);
    return whole ? UNBRAID_OK : ub_allow_rounding(writer, column, range, 1, ".vhdr or .mat");
}

static void copy_limits(const ub_edf_signal *old, ub_edf_signal *signal) {
    const ub_edf_fields texts = signal->fields;
    const size_t from = offsetof(ub_edf_fields, physical_min),
                 to = offsetof(ub_edf_fields, prefilter);
    *signal = *old;
    signal->fields = texts;
    memcpy((char *)&signal->fields + from, (const char *)&old->fields + from, to - from);
}

/* False if the limits cannot be printed. `*exact` tells whether every value is on a level. */
static bool put_limits(const ub_range *range, double factor, double most, ub_edf_signal *signal,
                       bool *exact) {
    const ub_range stated = {.low = range->low * factor,
                             .high = range->high * factor,
                             .step = range->step * factor,
                             .offset = range->offset * factor};
    *exact = stated.step > 0 && put_exact_limits(&stated, most, signal);
    if (!*exact) {
        const double top = stated.high > stated.low
                               ? stated.high
                               : stated.low + (stated.low != 0 ? fabs(stated.low) * 1e-3 : factor);
        if (!(ub_put_edf_number(signal->fields.physical_min, stated.low, -1) <
              ub_put_edf_number(signal->fields.physical_max, top, 1))) {
            return false;
        }
        put_digital(signal, -most - 1, most);
    }
    signal->gain /= factor;
    signal->offset /= factor;
    return true;
}

unbraid_status ub_scale_edf_signal(const ub_writer *writer, size_t column, const ub_range *range,
                                   double factor, size_t sample_bytes, ub_edf_signal *signal) {
    const ub_column *scaled = &writer->columns[column];
    const double most = sample_bytes == 2 ? INT16_MAX : 0x7FFFFF;
    const bool wider_serves =
        sample_bytes == 2 && (range->input_levels || writer->output->content != UB_CONVERTED);
    const char *instead = wider_serves    ? ".bdf or .mat"
                          : range->single ? ".vhdr or .mat"
                                          : ".mat or .npy";
    if (range->missing > 0) {
        return UB_CANNOT_HOLD(
            writer, "this format has no missing values, and %s has %zu. Write .vhdr, .mat or .csv",
            scaled->name, range->missing);
    }
    const bool raw_bits = ub_is_status_word(sample_bytes, ub_written_name(scaled));
    if (keeps_limits(writer, scaled, range, most) && scaled->channel->edf->raw_bits == raw_bits) {
        copy_limits(scaled->channel->edf, signal);
        return UNBRAID_OK;
    }
    if (raw_bits) {
        return put_raw_bits(writer, column, range, signal);
    }
    bool exact = false;
    if (!put_limits(range, factor, most, signal, &exact)) {
        return UB_CANNOT_HOLD(
            writer, "this format cannot state the range of %s, %g to %g. Write .mat or .npy",
            scaled->name, range->low, range->high);
    }
    const bool is_signal = scaled->channel == NULL || scaled->channel->type < UB_TRIGGER;
    return exact || (is_signal && ub_keeps_levels(range, signal->gain / 2))
               ? UNBRAID_OK
               : ub_allow_rounding(writer, column, range, signal->gain, instead);
}
