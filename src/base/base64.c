#include "base/base64.h"

#include <string.h>

static const char DIGITS[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

void ub_base64_encode(const uint8_t *bytes, size_t count, char *text) {
    for (size_t first = 0; first < count; first += 3, text += 4) {
        uint32_t bits = 0;
        for (size_t i = 0; i < 3; i++) {
            bits = bits << 8U | (first + i < count ? bytes[first + i] : 0U);
        }
        for (size_t i = 0; i < 4; i++) {
            text[i] = (char)(first + i <= count ? DIGITS[bits >> (18 - 6 * i) & 63U] : '=');
        }
    }
}

bool ub_base64_decode(const char *text, size_t count, uint8_t *bytes) {
    enum { FOREIGN = 64 };
    uint8_t values[256];
    memset(values, FOREIGN, sizeof values);
    for (size_t i = 0; i < 64; i++) {
        values[(uint8_t)DIGITS[i]] = (uint8_t)i;
    }
    unsigned seen = 0;
    for (size_t first = 0; first < count; first += 3, text += 4) {
        uint32_t bits = 0;
        for (size_t i = 0; i < 4; i++) {
            const unsigned value = first + i <= count ? values[(uint8_t)text[i]] : 0U;
            seen |= value;
            bits = bits << 6U | value;
        }
        for (size_t i = 0; i < 3 && first + i < count; i++) {
            bytes[first + i] = (uint8_t)(bits >> (16 - 8 * i));
        }
    }
    return seen < FOREIGN;
}
