/* Arrays of a byte per sample, nearly all 0. */
#ifndef UB_BASE_MARKS_H
#define UB_BASE_MARKS_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* The first place from `t` on whose mark has one of `bits`, or `end`. `marks` may be NULL. */
static inline size_t ub_next_mark(const uint8_t *marks, unsigned bits, size_t t, size_t end) {
    if (marks == NULL) {
        return end;
    }
    const uint64_t in_each_byte = (bits & 0xFFU) * 0x0101010101010101U;
    for (uint64_t words[4]; t + sizeof words <= end; t += sizeof words) {
        memcpy(words, marks + t, sizeof words);
        if ((words[0] | words[1] | words[2] | words[3]) & in_each_byte) {
            break;
        }
    }
    while (t < end && !(marks[t] & bits)) {
        t++;
    }
    return t < end ? t : end;
}

enum { UB_ANY_MARK = 0xFF };

#endif
