#include "recording/piece.h"

#include <math.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline))

INLINE size_t bytes_of(ub_storage storage) {
    static const unsigned char BYTES[] = {
        [UB_F64] = 8, [UB_F32] = 4, [UB_F16] = 2, [UB_LONG_DOUBLE] = sizeof(long double),
        [UB_I8] = 1,  [UB_I16] = 2, [UB_I24] = 3, [UB_I32] = 4,
        [UB_I64] = 8, [UB_U8] = 1,  [UB_U16] = 2, [UB_U32] = 4,
        [UB_U64] = 8};
    return BYTES[storage];
}

size_t ub_storage_bytes(ub_storage storage) {
    return bytes_of(storage);
}

/* IEEE binary16: a sign, 5 bits of exponent and 10 of fraction. */
static double from_half(unsigned bits) {
    const unsigned exponent = (bits >> 10U) & 31U, fraction = bits & 1023U;
    const double size = exponent == 0 ? fraction * 0x1p-24
                        : exponent == 31
                            ? (fraction == 0 ? INFINITY : NAN)
                            : (double)((uint64_t)(1024 + fraction) << exponent) * 0x1p-25;
    return bits >> 15U ? -size : size;
}

static double from_long_double(const char *place, bool big_endian) {
    char bytes[sizeof(long double)];
    for (size_t i = 0; i < sizeof bytes; i++) {
        bytes[i] = place[big_endian ? sizeof bytes - 1 - i : i];
    }
    long double value = 0;
    memcpy(&value, bytes, sizeof value);
    return (double)value;
}

INLINE double stored_value(const char *place, ub_storage storage, bool big_endian) {
    if (storage == UB_LONG_DOUBLE) {
        return from_long_double(place, big_endian);
    }
    union {
        uint64_t bits;
        double float64;
        float float32;
    } value = {0};
    if (storage == UB_I24) { /* a three-byte copy would go through memory, and stall */
        memcpy(&value, place, 2);
        value.bits |= (uint64_t)(unsigned char)place[2] << 16U;
    } else {
        memcpy(&value, place, bytes_of(storage));
    }
    const unsigned spare = 64 - 8 * bytes_of(storage);
    if (big_endian) {
        value.bits = __builtin_bswap64(value.bits) >> spare;
    }
    switch (storage) {
    case UB_F64:
        return value.float64;
    case UB_F32:
        return value.float32;
    case UB_F16:
        return from_half(value.bits);
    case UB_I16:
        return (int16_t)value.bits;
    case UB_I32:
        return (int32_t)value.bits;
    default:
        return storage >= UB_U8 ? (double)value.bits
                                : (double)((int64_t)(value.bits << spare) >> spare);
    }
}

INLINE void decode_as(const ub_piece *piece, ub_storage storage, bool big_endian, const char *place,
                      size_t count, double *values, size_t stride) {
    const ptrdiff_t step = piece->stride;
    /* Adding -0 changes nothing, not even the sign of a zero. */
    const double gain = piece->gain, offset = piece->offset != 0 ? piece->offset : -0.0;
    if (!big_endian && step == (ptrdiff_t)bytes_of(storage) &&
        stride == 1) { /* this one vectorises */
        for (size_t t = 0; t < count; t++) {
            values[t] = stored_value(place + t * bytes_of(storage), storage, false) * gain + offset;
        }
        return;
    }
    for (size_t t = 0; t < count; t++) {
        values[t * stride] =
            stored_value(place + (ptrdiff_t)t * step, storage, big_endian) * gain + offset;
    }
}

void ub_decode_run(const ub_piece *piece, const char *place, size_t count, double *values,
                   size_t stride) {
#define DECODE(storage)                                                                            \
    case storage:                                                                                  \
        piece->big_endian ? decode_as(piece, storage, true, place, count, values, stride)          \
                          : decode_as(piece, storage, false, place, count, values, stride);        \
        break
    switch (piece->storage) {
        DECODE(UB_F64);
        DECODE(UB_F32);
        DECODE(UB_F16);
        DECODE(UB_LONG_DOUBLE);
        DECODE(UB_I8);
        DECODE(UB_I16);
        DECODE(UB_I24);
        DECODE(UB_I32);
        DECODE(UB_I64);
        DECODE(UB_U8);
        DECODE(UB_U16);
        DECODE(UB_U32);
        DECODE(UB_U64);
    }
#undef DECODE
}

const ub_piece *ub_piece_at(const ub_channel *channel, size_t sample) {
    size_t low = 0, high = channel->piece_count;
    while (high - low > 1) {
        const size_t middle = (low + high) / 2;
        *(channel->pieces[middle].first <= sample ? &low : &high) = middle;
    }
    return &channel->pieces[low];
}

void ub_read_channel(const ub_channel *channel, size_t first, size_t count, double *values,
                     size_t stride) {
    for (size_t done = 0; done < count;) {
        const ub_piece *piece = ub_piece_at(channel, first + done);
        size_t t = first + done - piece->first;
        size_t length = ub_min(count - done, piece->count - t);
        const char *place = piece->start;
        if (piece->run > 0) {
            place += (ptrdiff_t)(t / piece->run) * piece->run_stride;
            t %= piece->run;
            length = ub_min(length, piece->run - t);
        }
        ub_decode_run(piece, place + (ptrdiff_t)t * piece->stride, length, values + done * stride,
                      stride);
        done += length;
    }
}

static bool is_integer(ub_storage storage) {
    return storage >= UB_I8;
}

static unbraid_type piece_precision(const ub_piece *piece) {
    const size_t bytes = bytes_of(piece->storage);
    const bool plain = piece->gain == 1 && piece->offset == 0;
    if (!is_integer(piece->storage)) {
        return plain && bytes <= 4 ? UNBRAID_FLOAT32 : UNBRAID_FLOAT64;
    }
    if (plain && (bytes == 1 || piece->storage == UB_I16)) {
        return UNBRAID_INT16;
    }
    if (plain && (bytes <= 3 || piece->storage == UB_I32)) {
        return UNBRAID_INT32;
    }
    int exponent = 0;
    const bool shifted = frexp(piece->gain, &exponent) == 0.5 && exponent > -64 && exponent < 64;
    return shifted && piece->offset == 0 && bytes <= 3 ? UNBRAID_FLOAT32 : UNBRAID_FLOAT64;
}

unbraid_type ub_wider_type(unbraid_type a, unbraid_type b) {
    return a == b || b == UNBRAID_INT16 ? a : a == UNBRAID_INT16 ? b : UNBRAID_FLOAT64;
}

unbraid_type ub_channel_precision(const ub_channel *channel) {
    unbraid_type type = UNBRAID_INT16;
    for (size_t i = 0; i < channel->piece_count; i++) {
        type = ub_wider_type(type, piece_precision(&channel->pieces[i]));
    }
    return type;
}

double ub_channel_step(const ub_channel *channel) {
    const ub_piece *pieces = channel->pieces;
    for (size_t i = 0; i < channel->piece_count; i++) {
        if (!is_integer(pieces[i].storage) || pieces[i].gain != pieces[0].gain ||
            pieces[i].offset != pieces[0].offset) {
            return 0;
        }
    }
    return fabs(pieces[0].gain);
}
