/* Numbers and dates against the C library. */
#include <float.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/decimal.h"
#include "base/random.h"
#include "check.h"
#include "text/date.h"
#include "text/number.h"

enum { DRAWS = 100000 };

static void assert_scans_as_strtod(const char *text) {
    double value = 0;
    const double expected = strtod(text, NULL);
    assert_ptr_equal(ub_scan_number(text, text + strlen(text), '.', &value), text + strlen(text));
    double in_row = 0;
    const char *next = text;
    assert_int_equal(ub_scan_numbers(&next, text + strlen(text), ',', ".", 1, &in_row), 1);
    assert_memory_equal(&in_row, &value, sizeof value);
    if (value != expected || signbit(value) != signbit(expected)) {
        fail_msg("%s gives %a, not %a", text, value, expected);
    }
}

static double draw(ub_random *random, int decades) {
    return ub_gaussian(random) * pow(10, (2 * ub_uniform(random) - 1) * decades);
}

TEST(scanning_is_correctly_rounded) {
    static const char *const HARD[] = {"-0",
                                       "9007199254740993",
                                       "9007199254740992.999",
                                       "1e23",
                                       "8.5e22",
                                       "4.9e-324",
                                       "1e400",
                                       "1e-400",
                                       "0e99999999999",
                                       ".5",
                                       "5.",
                                       "+1E+2",
                                       "18446744073709551616",
                                       "0.000000000000000000001234567890123456789",
                                       "2.2250738585072011e-308",
                                       "1.00000000000000011102230246251565404236316680908203125"};
    for (size_t i = 0; i < sizeof HARD / sizeof *HARD; i++) {
        assert_scans_as_strtod(HARD[i]);
    }
    ub_random random = ub_random_stream(1, 0);
    for (int i = 0; i < DRAWS; i++) {
        char text[128];
        const double value = draw(&random, i % 2 ? 6 : 70);
        /* Halfway between two doubles is where rounding is hard. */
        const long double halfway = ((long double)value + nextafter(value, 0)) / 2;
        snprintf(text, sizeof text, i % 4 == 1 ? "%.*Lf" : "%.*Le", i % 21,
                 i % 3 ? halfway : value);
        assert_scans_as_strtod(text);
    }
}

TEST(scanning_stops_where_the_number_does) {
    double value = 0;
    const char *text = "1,5e+x";
    assert_ptr_equal(ub_scan_number(text, text + 6, ',', &value), text + 3);
    assert_true(value == 1.5);
    assert_ptr_equal(ub_scan_number(text, text + 6, '.', &value), text + 1);
    for (const char *const *none =
             (const char *[]){"", "-", ".", "e5", "-.e1", "nan", "-inf", "+-1", NULL};
         *none; none++) {
        assert_null(ub_scan_number(*none, *none + strlen(*none), '.', &value));
    }
}

static const char *printed(char *text, double value, bool single) {
    *ub_print_number(text, value, single, '.') = '\0';
    return text;
}

TEST(printing_reads_back_exactly) {
    char text[UB_NUMBER_BYTES];
    ub_random random = ub_random_stream(2, 0);
    for (int i = 0; i < DRAWS; i++) {
        const double power = pow(10, i % 80 - 40);
        const double value = i % 10 == 0 ? nextafter(power, i % 7 < 3 ? 0 : INFINITY)
                                         : draw(&random, i % 3 ? 8 : 300);
        if (strtod(printed(text, value, false), NULL) != value ||
            (float)strtod(printed(text, value, true), NULL) != (float)value) {
            fail_msg("%.17g is printed as %s", value, text);
        }
    }
}

TEST(printing_is_short) {
    char text[UB_NUMBER_BYTES], expected[64];
    ub_random random = ub_random_stream(3, 0);
    for (int i = 0; i < DRAWS; i++) {
        snprintf(expected, sizeof expected, "%.*g", 1 + i % 15, draw(&random, 20));
        const double value = strtod(expected, NULL);
        snprintf(expected, sizeof expected,
                 fabs(value) >= 1e15 && fabs(value) < 1e16 ? "%.0f" : "%.15g", value);
        assert_string_equal(printed(text, value, false), expected);
    }
    assert_string_equal(printed(text, 5e-324, false), "5e-324");
    assert_string_equal(printed(text, -DBL_MAX, false), "-1.7976931348623157e+308");
    assert_string_equal(printed(text, 0.1F, true), "0.1");
    assert_string_equal(printed(text, -0.0, false), "-0");
    assert_string_equal(printed(text, NAN, false), "NaN");
    assert_string_equal(printed(text, -INFINITY, false), "-inf");
}

TEST(dates_agree_with_the_calendar) {
    ub_random random = ub_random_stream(4, 0);
    for (int i = 0; i < 1000; i++) {
        const time_t seconds = (time_t)(ub_uniform(&random) * 8e9) - 2000000000;
        struct tm calendar;
        char text[64];
        const size_t length =
            strftime(text, sizeof text, i % 2 ? "%Y-%m-%dT%H:%M:%S.25Z" : "%Y/%m/%d %I:%M:%S,25 %p",
                     gmtime_r(&seconds, &calendar));
        ub_start time;
        assert_true(ub_parse_time((ub_bytes){text, length}, &time));
        assert_true(time.known && time.seconds == seconds && time.fraction == 0.25);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(scanning_is_correctly_rounded),
                                       cmocka_unit_test(scanning_stops_where_the_number_does),
                                       cmocka_unit_test(printing_reads_back_exactly),
                                       cmocka_unit_test(printing_is_short),
                                       cmocka_unit_test(dates_agree_with_the_calendar)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
