/* fast_float finds the double for some digits. It is a header only, and nothing here needs the C++
 * run-time library. */
#include "text/number.h"

#include <fast_float/fast_float.h>

namespace {

constexpr int SHORT_DIGITS = 9;
constexpr double SIGNS[] = {1, -1};

const char *scan(const char *start, const char *end, char mark, double *value) {
    if (start == end) {
        return nullptr;
    }
    /* fast_float would take "nan" and no plus, and its branch on a signal's sign is a coin toss. */
    const bool negative = *start == '-';
    const char *first = start + (static_cast<int>(negative) + static_cast<int>(*start == '+'));
    if (first == end || (static_cast<unsigned>(*first - '0') > 9 && *first != mark)) {
        return nullptr;
    }
    const fast_float::parse_options options{fast_float::chars_format::general, mark};
    double size = 0;
    const auto found = fast_float::from_chars_advanced(first, end, size, options);
    *value = size * SIGNS[negative];
    return found.ec != std::errc::invalid_argument ? found.ptr : nullptr;
}

const char *add_digits(const char *next, const char *end, uint64_t *digits) {
    for (; next < end && static_cast<unsigned>(*next - '0') <= 9; next++) {
        *digits = *digits * 10 + static_cast<unsigned>(*next - '0');
    }
    return next;
}

/* Most cells are like -12.345: two exact doubles and one division, which spares a sixth of the
 * general routine's time. It stops at any exponent, and gives NULL for more digits. */
const char *scan_short(const char *start, const char *end, char mark, double *value) {
    static constexpr double POWERS[SHORT_DIGITS + 1] = {1,   1e1, 1e2, 1e3, 1e4,
                                                        1e5, 1e6, 1e7, 1e8, 1e9};
    const bool negative = start < end && *start == '-';
    uint64_t digits = 0;
    const char *point = add_digits(start + negative, end, &digits);
    const char *fraction = point < end && *point == mark ? point + 1 : point;
    const char *stop = add_digits(fraction, end, &digits);
    const ptrdiff_t count = (point - start - negative) + (stop - fraction);
    if (count == 0 || count > SHORT_DIGITS) {
        return nullptr;
    }
    *value = static_cast<double>(static_cast<int64_t>(digits)) * SIGNS[negative] /
             POWERS[stop - fraction];
    return stop;
}

} // namespace

const char *ub_scan_number(const char *start, const char *end, char mark, double *value) {
    return scan(start, end, mark, value);
}

[[gnu::flatten]] size_t ub_scan_numbers(const char **next, const char *end, char separator,
                                        const char *marks, size_t count, double *values) {
    const char *place = *next;
    const auto ends_cell = [=](const char *stop) {
        return stop != nullptr && (stop == end || *stop == separator);
    };
    size_t done = 0;
    bool are_short = place != nullptr && static_cast<size_t>(end - place) < 16 * count;
    for (; done < count && place != nullptr && marks[done] != separator; done++) {
        const char *start = place;
        while (start < end && *start == ' ') {
            start++;
        }
        const char *stop = are_short ? scan_short(start, end, marks[done], &values[done]) : nullptr;
        if (!ends_cell(stop)) {
            are_short = done == 0 && are_short; /* a long time stamp tells nothing of the rest */
            stop = scan(start, end, marks[done], &values[done]);
        }
        if (!ends_cell(stop)) {
            break;
        }
        place = stop < end ? stop + 1 : nullptr;
    }
    *next = place;
    return done;
}
