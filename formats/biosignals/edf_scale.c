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

unbraid_status ub_scale_edf_signal(const ub_writer *writer, size_t column, const ub_range *range,
                                   size_t sample_bytes, ub_edf_signal *signal) {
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
    if (keeps_limits(writer, scaled, range, most)) {
        *signal = *scaled->channel->edf;
        return UNBRAID_OK;
    }
    if (range->step > 0 && put_exact_limits(range, most, signal)) {
        return UNBRAID_OK;
    }
    const double top = range->high > range->low
                           ? range->high
                           : range->low + (range->low != 0 ? fabs(range->low) * 1e-3 : 1);
    if (!(ub_put_edf_number(signal->fields.physical_min, range->low, -1) <
          ub_put_edf_number(signal->fields.physical_max, top, 1))) {
        return UB_CANNOT_HOLD(
            writer, "this format cannot state the range of %s, %g to %g. Write .mat or .npy",
            scaled->name, range->low, range->high);
    }
    put_digital(signal, -most - 1, most);
    const bool is_signal = scaled->channel == NULL || scaled->channel->type < UB_TRIGGER;
    return is_signal && ub_keeps_levels(range, signal->gain / 2)
               ? UNBRAID_OK
               : ub_allow_rounding(writer, column, range, signal->gain, instead);
}
