#include "text/number.h"

#include <float.h>
#include <inttypes.h>
#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "text/encoding.h"

#define TEN_POWERS(prefix)                                                                         \
    prefix##0L, prefix##1L, prefix##2L, prefix##3L, prefix##4L, prefix##5L, prefix##6L,            \
        prefix##7L, prefix##8L, prefix##9L

enum { MAX_POWER = 59, EXACT_POWER = 22, MAX_DIGITS = 19, MAX_TEXT = 800 };

static const long double POWERS[] = {TEN_POWERS(1e0), TEN_POWERS(1e1), TEN_POWERS(1e2),
                                     TEN_POWERS(1e3), TEN_POWERS(1e4), TEN_POWERS(1e5)};
static const double EXACT_POWERS[] = {TEN_POWERS(1e0), TEN_POWERS(1e1), 1e20, 1e21, 1e22};

static inline long double times_power(long double value, int exponent) {
    return exponent < 0 ? value / POWERS[-exponent] : value * POWERS[exponent];
}

/* digits x 10^exponent, if it can be had without long arithmetic. Small cases take one exact
 * operation. Others are computed with 11 spare bits, and stand unless their error could cross a
 * rounding boundary. */
static inline bool compose(uint64_t digits, int exponent, double *value) {
    if (digits <= (1ULL << 53U) && abs(exponent) <= EXACT_POWER) {
        const double whole = (double)(int64_t)digits;
        *value = exponent < 0 ? whole / EXACT_POWERS[-exponent] : whole * EXACT_POWERS[exponent];
        return true;
    }
    if (abs(exponent) > MAX_POWER) {
        return false;
    }
    const long double near = times_power((long double)digits, exponent);
    const long double error = near * (2 * LDBL_EPSILON);
    *value = (double)(near - error);
    return *value == (double)(near + error);
}

/* Whether 8 bytes are all digits; if so, appends them. Neighbours are merged three times, into
 * pairs, fours and the whole. */
static inline bool take_eight_digits(const char *text, uint64_t *digits) {
    const uint64_t ones = 0x0101010101010101U;
    uint64_t word = 0;
    memcpy(&word, text, sizeof word);
    word ^= '0' * ones;
    if ((word | (word + 6 * ones)) & 0xF0 * ones) {
        return false;
    }
    word = (word * 10 + (word >> 8U)) & 0x00FF00FF00FF00FFU;
    word = (word * 100 + (word >> 16U)) & 0x0000FFFF0000FFFFU;
    *digits = *digits * 100000000 + (uint32_t)(word * 10000 + (word >> 32U));
    return true;
}

static inline const char *scan_digits(const char *next, const char *end, uint64_t *digits) {
    for (unsigned digit = 0; next < end && (digit = (unsigned char)*next - '0') <= 9; next++) {
        *digits = *digits * 10 + digit;
    }
    return next;
}

/* The rare cases go to the C library, which expects its locale's decimal mark. */
static const char *scan_slowly(const char *start, const char *end, char mark, double *value) {
    char text[MAX_TEXT + 1] = {0};
    if (end - start > MAX_TEXT) {
        return NULL;
    }
    for (ptrdiff_t i = 0; i < end - start; i++) {
        text[i] = (char)(start[i] == mark ? localeconv()->decimal_point[0] : start[i]);
    }
    *value = strtod(text, NULL);
    return end;
}

static size_t leading_zeros(const char *next, const char *end, char mark) {
    size_t zeros = 0;
    for (; next < end && (*next == '0' || *next == mark); next++) {
        zeros += *next == '0';
    }
    return zeros;
}

const char *ub_scan_number(const char *start, const char *end, char mark, double *value) {
    if (start == end) {
        return NULL;
    }
    const bool negative = *start == '-';
    const char *first = start + (negative || *start == '+');
    uint64_t digits = 0;
    const char *next = scan_digits(first, end, &digits);
    size_t count = (size_t)(next - first), decimals = 0;
    if (next < end && *next == mark) {
        const char *fraction = next + 1;
        for (next = fraction; end - next >= 8 && take_eight_digits(next, &digits);) {
            next += 8;
        }
        next = scan_digits(next, end, &digits);
        decimals = (size_t)(next - fraction);
        count += decimals;
    }
    if (count == 0) {
        return NULL;
    }
    bool simple = count <= MAX_DIGITS ||
                  (count < MAX_TEXT && count - leading_zeros(first, next, mark) <= MAX_DIGITS);
    int exponent = simple ? -(int)decimals : 0;
    if (end - next > 1 && (*next == 'e' || *next == 'E')) {
        const char *figures = next + 1 + (next[1] == '-' || next[1] == '+');
        uint64_t power = 0;
        const char *after = scan_digits(figures, end, &power);
        simple &= after - figures <= 4;
        exponent += !simple ? 0 : next[1] == '-' ? -(int)power : (int)power;
        next = after > figures ? after : next;
    }
    if (!simple || !compose(digits, exponent, value)) {
        return scan_slowly(start, next, mark, value);
    }
    *value = copysign(*value, 0.5 - negative);
    return next;
}

double ub_field_number(ub_bytes field) {
    field = ub_trim(field);
    if (field.size == 0) {
        return NAN;
    }
    const char *end = field.start + field.size;
    const char mark = memchr(field.start, ',', field.size) != NULL ? ',' : '.';
    double value = 0;
    return ub_scan_number(field.start, end, mark, &value) == end ? value : NAN;
}

/* Writes the last `count` digits, two at a time. */
static inline void put_digits(char *text, uint64_t digits, int count) {
    for (; count >= 2; digits /= 100) {
        const unsigned pair = (unsigned)(digits % 100);
        text[--count] = (char)('0' + pair % 10);
        text[--count] = (char)('0' + pair / 10);
    }
    if (count == 1) {
        text[0] = (char)('0' + digits % 10);
    }
}

/* Prints digits x 10^exponent, which has `count` digits, as %g would. */
static char *lay_out(char *text, uint64_t digits, int count, int exponent, char mark) {
    for (; digits % 10000 == 0; digits /= 10000, count -= 4) {
        exponent += 4;
    }
    for (; digits % 10 == 0; digits /= 10, count--) {
        exponent++;
    }
    const int whole = count + exponent; /* digits before the mark */
    const bool scientific = whole < -3 || whole > 16;
    if (!scientific && exponent >= 0) {
        put_digits(text, digits, count);
        memset(text + count, '0', (size_t)exponent);
        return text + whole;
    }
    if (!scientific && whole <= 0) {
        text[0] = '0';
        text[1] = mark;
        put_digits(text + 2, digits, -exponent);
        return text + 2 - exponent;
    }
    const int before = scientific ? 1 : whole;
    put_digits(text + 1, digits, count);
    for (int i = 0; i < before; i++) {
        text[i] = text[i + 1];
    }
    text[before] = mark;
    text += count + (count > before);
    if (scientific) {
        *text++ = 'e';
        *text++ = whole > 0 ? '+' : '-';
        put_digits(text, (uint64_t)abs(whole - 1), 2);
        text += 2;
    }
    return text;
}

static char *print_slowly(char *text, double value, bool single, char mark) {
    char *end = text + snprintf(text, UB_NUMBER_BYTES - 1, "%.*g", single ? 9 : 17, value);
    char *point = strchr(text, localeconv()->decimal_point[0]);
    if (point != NULL) {
        *point = mark;
    }
    return end;
}

static inline bool reads_back(uint64_t digits, int exponent, double value, bool single) {
    double back = 0;
    if (!compose(digits, exponent, &back)) {
        char text[UB_NUMBER_BYTES];
        snprintf(text, sizeof text, "%" PRIu64 "e%d", digits, exponent);
        back = strtod(text, NULL);
    }
    return (single ? (float)back : back) == value;
}

char *ub_print_number(char *text, double value, bool single, char mark) {
    if (isnan(value)) {
        return stpcpy(text, "NaN");
    }
    *text = '-';
    text += signbit(value) != 0;
    value = single ? fabsf((float)value) : fabs(value);
    if (value == 0) {
        *text = '0';
        return text + 1;
    }
    if (!(value > 1e-37 && value < 1e38)) {
        return print_slowly(text, value, single, mark);
    }
    /* Scales the value to 17 whole digits. 1233 / 4096 is just under log10(2). */
    uint64_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    int exponent = (int)(((bits >> 52U) + 3073) * 1233 / 4096) - 1233 - 16;
    long double scaled = times_power(value, -exponent);
    while (scaled >= 1e17L || scaled < 1e16L - 1) {
        exponent += scaled >= 1e17L ? 1 : -1;
        scaled = times_power(value, -exponent);
    }
    const uint64_t all = (uint64_t)llrintl(scaled);
    for (int count = single ? 7 : 15; count <= 17; count++) {
        const uint64_t unit = (uint64_t)EXACT_POWERS[17 - count];
        const uint64_t digits = count == 17 ? all : (all + unit / 2) / unit;
        const int shift = exponent + 17 - count;
        if (count == 17 || reads_back(digits, shift, value, single)) { /* 17 always do */
            const int length = count + (digits >= (uint64_t)EXACT_POWERS[count]) -
                               (digits < (uint64_t)EXACT_POWERS[count - 1]);
            return lay_out(text, digits, length, shift, mark);
        }
    }
    return print_slowly(text, value, single, mark);
}
