/* Bytes as text, in the standard alphabet of RFC 4648, with padding. */
#ifndef UB_BASE64_H
#define UB_BASE64_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The characters that `count` bytes take. */
static inline size_t ub_base64_length(size_t count) {
    return (count + 2) / 3 * 4;
}

/* Writes that many characters, and no terminator. */
void ub_base64_encode(const uint8_t *bytes, size_t count, char *text);

/* Reads that many. False if one is not of the alphabet. */
bool ub_base64_decode(const char *text, size_t count, uint8_t *bytes);

#endif
