/* On Linux these check the tables against glibc, and on Windows our stand-ins against the tables.
 */
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "check.h"
#include "platform/recode.h"
#include "platform/system.h"

#define BYTES(text) text, sizeof(text) - 1

TEST(encodings_go_by_name) {
    static const struct {
        const char *from, *to, *text;
        size_t size;
        const char *expected;
        size_t expected_size;
    } CASES[] = {
        {"WINDOWS-1252", "UTF-8", BYTES("\xB5V \x80"), BYTES("µV €")},
        {"latin1", "UTF-8", BYTES("\xB0"), BYTES("°")},
        {"cp1251", "UTF-8", BYTES("\xDD\xDD\xC3"), BYTES("ЭЭГ")},
        {"ISO-8859-2", "UTF-8", BYTES("\xB3"), BYTES("ł")},
        {"Shift_JIS", "UTF-8", BYTES("\x94\x5D\x94\x67"), BYTES("脳波")},
        {"UTF-16", "UTF-8", BYTES("\xFF\xFEx\0\x3E\xD8\xE0\xDD"), BYTES("x🧠")},
        {"UTF-16", "UTF-8", BYTES("\xFE\xFF\0x\0\xB5"), BYTES("xµ")},
        {"UTF-16BE", "UTF-8", BYTES("\0x\0\xB5"), BYTES("xµ")},
        {"UTF-32", "UTF-8", BYTES("\0\0\xFE\xFF\0\x01\xF9\xE0"), BYTES("🧠")},
        {"UTF-32LE", "UTF-8", BYTES("x\0\0\0\xE0\xF9\x01\0"), BYTES("x🧠")},
        {"UTF-8", "UTF-16LE", BYTES("xµ"), BYTES("x\0\xB5\0")},
        {"UTF-8", "ISO-8859-1//TRANSLIT", BYTES("µV"), BYTES("\xB5V")},
        {"UTF-16LE", "UTF-8", BYTES(""), BYTES("")},
    };
    char out[64];
    for (size_t i = 0; i < sizeof CASES / sizeof *CASES; i++) {
        assert_int_equal(
            ub_os_recode(CASES[i].from, CASES[i].to, CASES[i].text, CASES[i].size, out),
            CASES[i].expected_size);
        assert_memory_equal(out, CASES[i].expected, CASES[i].expected_size);
    }
    assert_true(ub_os_recode("klingon", "UTF-8", BYTES("x"), out) == SIZE_MAX);
    assert_true(ub_os_recode("CP9", "UTF-8", BYTES("x"), out) == SIZE_MAX);
}

TEST(patterns_are_the_shells) {
    static const struct {
        const char *pattern, *text;
        bool matches;
    } CASES[] = {
        {"eeg*", "EEG 01", true},   {"*", "", true},          {"?", "", false},
        {"*a*b", "aXbab", true},    {"*a*b", "aXbaX", false}, {"F?", "Fp1", false},
        {"F[p1-3]*", "f2", true},   {"F[!1-3]", "F2", false}, {"F[!1-3]", "Fz", true},
        {"[]x]", "]", true},        {"[a-]", "-", true},      {"x[", "x[", true},
        {"a\\[V\\]", "a[V]", true}, {"a\\*", "ab", false},    {"a\\", "a", false},
        {"a", "ab", false},         {"ab", "a", false},       {"a**", "a", true},
    };
    for (size_t i = 0; i < sizeof CASES / sizeof *CASES; i++) {
        if ((fnmatch(CASES[i].pattern, CASES[i].text, FNM_CASEFOLD) == 0) != CASES[i].matches) {
            fail_msg("%s on %s", CASES[i].pattern, CASES[i].text);
        }
    }
}

TEST(dates_reach_before_1970_and_past_3000) {
    static const struct {
        time_t seconds;
        const char *date;
    } CASES[] = {
        {-1, "1969-12-31 23:59:59 3"},           {951782400, "2000-02-29 00:00:00 2"},
        {-2203891200, "1900-03-01 00:00:00 4"},  {-12622780800, "1570-01-01 00:00:00 4"},
        {253402300799, "9999-12-31 23:59:59 5"},
    };
    for (size_t i = 0; i < sizeof CASES / sizeof *CASES; i++) {
        struct tm parts;
        char date[64] = "";
        assert_non_null(gmtime_r(&CASES[i].seconds, &parts));
        strftime(date, sizeof date, "%Y-%m-%d %H:%M:%S %w", &parts);
        assert_string_equal(date, CASES[i].date);
    }
}

TEST(searches_find_the_first_place) {
    const char text[] = "Rate\0RATE";
    assert_ptr_equal(strcasestr(text, "aTE"), text + 1);
    assert_null(strcasestr(text, "rates"));
    assert_ptr_equal(memmem(text, 9, "ATE", 3), text + 6);
    assert_null(memmem(text, 8, "ATE", 3));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(encodings_go_by_name),
        cmocka_unit_test(patterns_are_the_shells),
        cmocka_unit_test(dates_reach_before_1970_and_past_3000),
        cmocka_unit_test(searches_find_the_first_place),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
