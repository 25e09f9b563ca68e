/* Dragonbox finds the digits for a double. It is a header only, and nothing here needs the C++
 * run-time library. */
#include "base/decimal.h"

#include <dragonbox/dragonbox.h>

#include <charconv>
#include <cmath>
#include <cstring>

namespace {

constexpr int MAX_DIGITS = 17;

char *put_text(char *text, const char *word) {
    return static_cast<char *>(std::memcpy(text, word, 3)) + 3;
}

/* Prints digits x 10^exponent as %g would, but with no exponent up to 16 whole digits. */
char *lay_out(char *text, uint64_t digits, int exponent, char mark) {
    char *end = std::to_chars(text + 1, text + 1 + MAX_DIGITS, digits).ptr;
    const int count = static_cast<int>(end - text) - 1;
    const int whole = count + exponent; /* digits before the mark */
    const bool scientific = whole < -3 || whole > 16;
    if (!scientific && whole <= 0) {
        std::memmove(text + 2 - whole, text + 1, MAX_DIGITS);
        for (int i = 0; i < 2 - whole; i++) {
            text[i] = i == 1 ? mark : '0';
        }
        return text + 2 - exponent;
    }
    const int before = scientific ? 1 : whole;
    for (int i = 0; i < before; i++) {
        text[i] = i < count ? text[i + 1] : '0';
    }
    text[before] = mark;
    end = count > before ? end : text + before;
    if (!scientific) {
        return end;
    }
    const int power = std::abs(whole - 1);
    *end++ = 'e';
    *end++ = whole > 0 ? '+' : '-';
    *end = '0';
    return std::to_chars(end + (power < 10), end + 3, power).ptr;
}

template <typename Real> char *print(char *text, Real value, char mark) {
    if (std::isnan(value)) {
        return put_text(text, "NaN");
    }
    *text = '-';
    text += std::signbit(value);
    if (std::isinf(value)) {
        return put_text(text, "inf");
    }
    if (value == 0) {
        *text = '0';
        return text + 1;
    }
    const auto decimal = jkj::dragonbox::to_decimal(value);
    return lay_out(text, decimal.significand, decimal.exponent, mark);
}

} // namespace

char *ub_print_number(char *text, double value, bool single, char mark) {
    return single ? print(text, static_cast<float>(value), mark) : print(text, value, mark);
}
