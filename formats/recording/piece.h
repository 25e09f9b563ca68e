/* A channel's samples where they lie, usually in a mapped file, and their decoding. */
#ifndef UB_PIECE_H
#define UB_PIECE_H

#include "formats.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "files are mapped as little-endian");

typedef enum {
    UB_F64,
    UB_F32,
    UB_F16,
    UB_LONG_DOUBLE,
    UB_I8,
    UB_I16,
    UB_I24,
    UB_I32,
    UB_I64,
    UB_U8,
    UB_U16,
    UB_U32,
    UB_U64
} ub_storage;

size_t ub_storage_bytes(ub_storage storage);

/* Sample t is gain x stored + offset, stored at start + (t / run) run_stride + (t % run) stride.
 * A channel has one piece for each file that it runs through. */
typedef struct ub_piece {
    size_t first; /* in the channel */
    size_t count;
    const char *start;
    ub_storage storage;
    bool big_endian;
    ptrdiff_t stride;
    size_t run; /* the samples of a record or an epoch; 0 if all are one run */
    ptrdiff_t run_stride;
    double gain;
    double offset;
    const struct ub_table *table; /* for a table's column: where the text of its cells is */
    size_t column;
} ub_piece;

/* Decodes values that lie the piece's stride apart, from `place` on, into values[0],
 * values[stride]... */
void ub_decode_run(const ub_piece *piece, const char *place, size_t count, double *values,
                   size_t stride);

/* The piece that holds this sample. */
const ub_piece *ub_piece_at(const ub_channel *channel, size_t sample);

/* The narrowest type that holds every value that the channel could have. */
unbraid_type ub_channel_precision(const ub_channel *channel);

/* The narrowest type that holds both. */
unbraid_type ub_wider_type(unbraid_type a, unbraid_type b);

/* The distance between a channel's possible values; 0 for floating point or mixed steps. */
double ub_channel_step(const ub_channel *channel);

#endif
