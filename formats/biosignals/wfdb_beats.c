/* The MIT format is little-endian words: six bits of code, and ten of samples since the last. */
#include "biosignals/wfdb_beats.h"

#include <string.h>

#include "base/decimal.h"

enum {
    NOTHING = 0,
    NORMAL = 1,
    UNCLASSIFIED = 13,
    NOTE = 22,
    SKIP = 59,
    TEXT = 63,
    LONGEST_STEP = 1023
};

static const char RESOLUTION[] = "## time resolution: ";

static char *put_word(char *next, uint32_t word) {
    next[0] = (char)(word & 0xFFU);
    next[1] = (char)(word >> 8U & 0xFFU);
    return next + 2;
}

static char *put_code(char *next, uint32_t code, size_t field) {
    return put_word(next, code << 10U | (uint32_t)field);
}

/* The higher half comes first. */
static char *put_skip(char *next, uint32_t samples) {
    return put_word(put_word(put_code(next, SKIP, 0), samples >> 16U), samples);
}

/* A note at time 0 gives the rate, and a step back and forth ends such notes. */
static char *put_rate(char *next, double rate) {
    char *text = put_code(next, NOTE, 0) + 2;
    memcpy(text, RESOLUTION, sizeof RESOLUTION);
    const size_t length =
        (size_t)(ub_print_number(text + sizeof RESOLUTION - 1, rate, false, '.') - text);
    put_code(text - 2, TEXT, length);
    text[length] = '\0';
    return put_code(put_skip(text + length + length % 2, UINT32_MAX), NOTHING, 1);
}

ub_bytes ub_wfdb_annotations(ub_arena *arena, const unbraid_beats *beats, size_t source,
                             double rate) {
    char *start = UB_NEW(arena, sizeof RESOLUTION + UB_NUMBER_BYTES + 8 * (beats->count + 2), char);
    if (start == NULL) {
        return (ub_bytes){0};
    }
    char *next = put_rate(start, rate);
    size_t last = 0;
    for (const unbraid_beat *beat = beats->beats; beat < beats->beats + beats->count; beat++) {
        if (beat->source == source) {
            const size_t step = beat->sample - last;
            next = step > LONGEST_STEP ? put_skip(next, (uint32_t)step) : next;
            next = put_code(next, beat->ectopic ? UNCLASSIFIED : NORMAL,
                            step > LONGEST_STEP ? 0 : step);
            last = beat->sample;
        }
    }
    return (ub_bytes){start, (size_t)(put_word(next, 0) - start)};
}
