#include "base/convert.h"

#include <string.h>

#include "base/memory.h"
#include "base/simd.h"

enum { LINE = 64 };

/* How far ahead memory is asked for, in bytes: of whole samples, and of each channel by itself. */
enum { AHEAD = 4096, CHANNEL_AHEAD = 256 };

UB_INLINE size_t type_bytes(unbraid_type type) {
    return type == UNBRAID_FLOAT64 ? 8 : type == UNBRAID_INT16 ? 2 : 4;
}

/* memcpy, because a mapped file's values need not be aligned. */
UB_INLINE double value_at(const char *place, unbraid_type type) {
    union {
        double float64;
        float float32;
        int16_t int16;
        int32_t int32;
    } value;
    memcpy(&value, place, type_bytes(type));
    switch (type) {
    case UNBRAID_FLOAT32:
        return value.float32;
    case UNBRAID_INT16:
        return value.int16;
    case UNBRAID_INT32:
        return value.int32;
    default:
        return value.float64;
    }
}

UB_INLINE void read_packed(const char *start, unbraid_type type, size_t count,
                           double *restrict values) {
    const size_t bytes = type_bytes(type);
    const size_t per_line = LINE / bytes;
    size_t first = 0;
    for (; first + per_line <= count; first += per_line) {
        ub_fetch_ahead(start + first * bytes, AHEAD);
#pragma GCC unroll 1 /* or it is unrolled before it can be vectorised */
        for (size_t i = 0; i < per_line; i++) {
            values[first + i] = value_at(start + (first + i) * bytes, type);
        }
    }
    for (; first < count; first++) {
        values[first] = value_at(start + first * bytes, type);
    }
}

/* Some channels of `count` samples. */
UB_INLINE void read_strip(const unbraid_data *data, const char *start, unbraid_type type,
                          size_t channels, size_t count, double *restrict rows) {
    for (size_t c = 0; c < channels; c++) {
        ub_fetch_ahead(start + (ptrdiff_t)c * data->channel_stride, CHANNEL_AHEAD);
    }
    for (size_t t = 0; t < count; t++, start += data->sample_stride, rows += data->channels) {
        for (size_t c = 0; c < channels; c++) {
            rows[c] = value_at(start + (ptrdiff_t)c * data->channel_stride, type);
        }
    }
}

UB_INLINE void read_typed(const unbraid_data *data, unbraid_type type, size_t first, size_t count,
                          double *rows) {
    const size_t channels = data->channels;
    const size_t bytes = type_bytes(type);
    if (ub_data_is_packed(data, bytes)) {
        read_packed((const char *)data->values + first * channels * bytes, type, count * channels,
                    rows);
        return;
    }
    /* Where channels are stored one after another, this reads and writes whole cache lines. */
    enum { STRIP = LINE / sizeof(double) };
    for (size_t t = 0; t < count; t += LINE / bytes) {
        const size_t run = ub_min(LINE / bytes, count - t);
        const char *start =
            (const char *)data->values + (ptrdiff_t)(first + t) * data->sample_stride;
        size_t c = 0;
        for (; c + STRIP <= channels; c += STRIP) {
            read_strip(data, start + (ptrdiff_t)c * data->channel_stride, type, STRIP, run,
                       rows + t * channels + c);
        }
        for (; c < channels; c++) {
            read_strip(data, start + (ptrdiff_t)c * data->channel_stride, type, 1, run,
                       rows + t * channels + c);
        }
    }
}

static void read_rows(const unbraid_data *data, size_t first, size_t count, double *rows) {
    switch (data->type) {
    case UNBRAID_FLOAT64:
        read_typed(data, UNBRAID_FLOAT64, first, count, rows);
        break;
    case UNBRAID_FLOAT32:
        read_typed(data, UNBRAID_FLOAT32, first, count, rows);
        break;
    case UNBRAID_INT16:
        read_typed(data, UNBRAID_INT16, first, count, rows);
        break;
    case UNBRAID_INT32:
        read_typed(data, UNBRAID_INT32, first, count, rows);
        break;
    }
}

static void to_float(size_t count, const double *from, float *to) {
    for (size_t i = 0; i < count; i++) {
        to[i] = (float)from[i];
    }
}

UB_KERNELS(ub_conversions) = {read_rows, to_float};
