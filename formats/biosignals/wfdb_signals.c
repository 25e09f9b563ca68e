/* The files of samples. Signals that share a file follow each other in the header, and are
 * interleaved frame by frame. The lowest value of a format marks a missing sample. */
#include <math.h>
#include <string.h>

#include "biosignals/wfdb.h"
#include "files/map.h"

typedef struct {
    unsigned number;
    unsigned bits;
    size_t samples, bytes; /* of a group that is packed together */
    bool plain;            /* whole bytes, so that it can be read where it lies */
    ub_storage storage;
} format;

static const format FORMATS[] = {
    {.number = 16, .bits = 16, .samples = 1, .bytes = 2, .plain = true, .storage = UB_I16},
    {.number = 61, .bits = 16, .samples = 1, .bytes = 2, .plain = true, .storage = UB_I16},
    {.number = 24, .bits = 24, .samples = 1, .bytes = 3, .plain = true, .storage = UB_I24},
    {.number = 32, .bits = 32, .samples = 1, .bytes = 4, .plain = true, .storage = UB_I32},
    {.number = 8, .bits = 8, .samples = 1, .bytes = 1},
    {.number = 80, .bits = 8, .samples = 1, .bytes = 1},
    {.number = 160, .bits = 16, .samples = 1, .bytes = 2},
    {.number = 212, .bits = 12, .samples = 2, .bytes = 3},
    {.number = 310, .bits = 10, .samples = 3, .bytes = 4},
    {.number = 311, .bits = 10, .samples = 3, .bytes = 4},
};

/* One signal in its file. */
typedef struct {
    const format *format;
    const unsigned char *bytes;
    size_t frames; /* that the file holds */
    size_t width;  /* of a frame, in samples */
    size_t place;  /* of the signal's first sample in a frame */
} stream;

static uint32_t word_at(const unsigned char *bytes) {
    return bytes[0] | (uint32_t)bytes[1] << 8U;
}

/* The two's complement bits of sample `index` of the file, in the lowest bits and with any above.
 */
static inline uint32_t bits_at(unsigned number, const unsigned char *bytes, size_t index) {
    switch (number) {
    case 8:
        return bytes[index];
    case 80:
        return bytes[index] ^ 0x80U;
    case 16:
        return word_at(bytes + 2 * index);
    case 160:
        return word_at(bytes + 2 * index) ^ 0x8000U;
    case 61:
        return (uint32_t)bytes[2 * index] << 8U | bytes[2 * index + 1];
    case 24:
        return word_at(bytes + 3 * index) | (uint32_t)bytes[3 * index + 2] << 16U;
    case 32:
        return word_at(bytes + 4 * index) | word_at(bytes + 4 * index + 2) << 16U;
    case 212:
        bytes += index / 2 * 3;
        return index % 2 == 0 ? word_at(bytes) : bytes[2] | (bytes[1] & 0xF0U) << 4U;
    case 310:
        bytes += index / 3 * 4;
        return index % 3 < 2 ? word_at(bytes + index % 3 * 2) >> 1U
                             : (bytes[1] >> 3U) | (uint32_t)(bytes[3] >> 3U) << 5U;
    default:
        return word_at(bytes + index / 3 * 4 + index % 3) >> (index % 3 * 2);
    }
}

static inline int64_t value_at(const stream *self, size_t index) {
    const uint64_t sign = (uint64_t)1 << (self->format->bits - 1);
    return (int64_t)((bits_at(self->format->number, self->bytes, index) & (2 * sign - 1)) ^ sign) -
           (int64_t)sign;
}

/* Goes through the signal's first `frames`. Stores the samples from its skew on in `piece`, if that
 * is not NULL. Returns whether any is missing, and sets `sum`. */
static bool walk(const stream *self, const ub_wfdb_signal *signal, size_t frames,
                 const ub_piece *piece, uint64_t *sum) {
    const bool differences = self->format->number == 8;
    const int64_t marker = differences ? INT64_MIN : -((int64_t)1 << (self->format->bits - 1));
    int64_t value = (int64_t)fmin(fmax(signal->initial, INT32_MIN), INT32_MAX);
    bool missing = false;
    for (size_t frame = 0, t = 0; frame < frames; frame++) {
        for (size_t i = 0; i < signal->per_frame; i++) {
            value =
                (differences ? value : 0) + value_at(self, frame * self->width + self->place + i);
            *sum += (uint64_t)value;
            missing |= value == marker;
            if (piece == NULL || frame < signal->skew) {
                continue;
            }
            if (piece->storage == UB_I32) {
                ((int32_t *)piece->start)[t++] = (int32_t)value;
            } else if (piece->storage == UB_F32) {
                ((float *)piece->start)[t++] = value == marker ? NAN : (float)value;
            } else {
                ((double *)piece->start)[t++] = value == marker ? NAN : (double)value;
            }
        }
    }
    return missing;
}

static unbraid_status read_signal(const ub_input *input, const stream *self,
                                  const ub_wfdb_header *header, size_t index, ub_piece *piece) {
    const ub_wfdb_signal *signal = &header->signals[index];
    uint64_t sum = 0;
    const bool gaps = walk(self, signal, header->frames, NULL, &sum) || signal->skew > 0;
    if (!isnan(signal->checksum) && signal->checksum != 0 && signal->skew == 0 &&
        fmod(signal->checksum - (double)(uint16_t)sum, 65536) != 0) {
        UB_WARN(input, "signal %zu does not have the header's checksum, so %s may be damaged.",
                index, signal->file);
    }
    const size_t bytes = self->format->bytes;
    *piece = (ub_piece){.count = header->frames * signal->per_frame,
                        .start = (const char *)self->bytes + self->place * bytes,
                        .storage = self->format->storage,
                        .big_endian = self->format->number == 61,
                        .stride = (ptrdiff_t)(self->width * bytes),
                        .gain = 1 / signal->gain,
                        .offset = -signal->baseline / signal->gain};
    if (self->format->plain && !gaps && signal->per_frame == 1) {
        return UNBRAID_OK;
    }
    piece->big_endian = false;
    piece->storage = !gaps ? UB_I32 : self->format->bits <= 24 ? UB_F32 : UB_F64;
    piece->stride = (ptrdiff_t)ub_storage_bytes(piece->storage);
    char *values = ub_allocate(input->arena, piece->count, (size_t)piece->stride);
    if (values == NULL) {
        return UB_NO_MEMORY(input->error);
    }
    /* All bits set make a NaN, which stays where a skewed signal runs past the end of its file. */
    piece->start =
        signal->skew > 0 ? memset(values, 0xFF, piece->count * (size_t)piece->stride) : values;
    walk(self, signal, ub_min(header->frames + signal->skew, self->frames), piece, &sum);
    return UNBRAID_OK;
}

/* Opens the file of the signals from `first` to `*end`, which it sets. */
static unbraid_status open_stream(const ub_input *input, const ub_wfdb_header *header, size_t first,
                                  size_t *end, stream *self) {
    const ub_wfdb_signal *signal = &header->signals[first];
    *self = (stream){.width = signal->per_frame};
    for (size_t i = 0; i < sizeof FORMATS / sizeof *FORMATS; i++) {
        self->format = FORMATS[i].number == signal->format ? &FORMATS[i] : self->format;
    }
    if (self->format == NULL) {
        return UB_REFUSE(input,
                         "signal %zu is in format %u, and only 8, 16, 24, 32, 61, 80, 160, 212, "
                         "310 and 311 are read",
                         first, signal->format);
    }
    for (*end = first + 1;
         *end < header->signal_count && strcmp(header->signals[*end].file, signal->file) == 0;
         ++*end) {
        if (header->signals[*end].format != signal->format) {
            return UB_REFUSE(input, "signals %zu and %zu share %s, but not their format", first,
                             *end, signal->file);
        }
        self->width += header->signals[*end].per_frame;
    }
    ub_bytes bytes;
    /* A record may have several files, so none stands in for another. */
    const char *path = ub_find_beside(input, ub_file_name(signal->file));
    if (path == NULL) {
        return UB_REFUSE(input, "it names %s, which is not in the same folder", signal->file);
    }
    UB_TRY(ub_map_file(input, path, &bytes));
    const size_t size = bytes.size - ub_min(signal->offset, bytes.size),
                 left = size % self->format->bytes;
    /* The last group may be cut short: a sample of it takes two bytes, or two take three in 311. */
    const size_t last = self->format->samples == 1 || left < 2 ? 0
                        : signal->format == 311                ? left - 1
                                                               : 1;
    self->bytes = (const unsigned char *)bytes.start + (bytes.size - size);
    self->frames = (size / self->format->bytes * self->format->samples + last) / self->width;
    return UNBRAID_OK;
}

unbraid_status ub_read_wfdb_signals(const ub_input *input, ub_wfdb_header *header,
                                    ub_piece *pieces) {
    for (size_t first = 0, end = 0; first < header->signal_count; first = end) {
        stream self;
        UB_TRY(open_stream(input, header, first, &end, &self));
        header->frames = header->frames > 0 ? header->frames : self.frames;
        if (self.frames < header->frames || self.frames == 0) {
            return UB_REFUSE(input, "truncated: %s holds %zu samples of each signal, not %zu",
                             header->signals[first].file, self.frames, ub_max(header->frames, 1));
        }
        for (size_t i = first; i < end; self.place += header->signals[i++].per_frame) {
            UB_TRY(read_signal(input, &self, header, i, &pieces[i]));
        }
    }
    return UNBRAID_OK;
}
