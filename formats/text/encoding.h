/* Bytes to UTF-8, and back. */
#ifndef UB_ENCODING_H
#define UB_ENCODING_H

#include "recording/recording.h"

/* Converts with iconv, into the arena, with a final zero. Bytes that are not valid are dropped.
 * `start` is NULL if an encoding is unknown or memory runs out. */
ub_bytes ub_recode(ub_arena *arena, ub_bytes bytes, const char *from, const char *to);

/* The encoding that a byte-order mark names, or NULL. */
const char *ub_marked_encoding(ub_bytes bytes);

/* A file's text: in the encoding that --encoding or its mark names, else UTF-8 if it is valid as
 * that, else Windows-1252. Guessing from letter statistics fails on files of numbers: it takes the
 * lone micro sign of a unit for another alphabet. UTF-8 is not copied. */
unbraid_status ub_decode_file(const ub_input *input, ub_bytes bytes, ub_bytes *text);

/* A header field or cell by the same rule, as a string without the spaces around it. Control
 * characters become spaces, so that no file can steer a terminal. */
const char *ub_decode_field(ub_arena *arena, ub_bytes bytes);

/* A whole field as a plain number with either decimal mark; NaN if it is none. */
double ub_field_number(ub_bytes field);

ub_bytes ub_trim(ub_bytes bytes);

/* Whether the bytes are this text, in any letter case. */
bool ub_spells(ub_bytes bytes, const char *text);

#endif
