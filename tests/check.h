/* cmocka, with assertions on doubles: its own compare floats and let NaN pass. */
#ifndef TESTS_CHECK_H
#define TESTS_CHECK_H

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

static inline void check_between(double value, double low, double high, const char *expression,
                                 const char *file, int line) {
    if (!(value >= low && value <= high)) {
        print_error("%s is %.12g, outside [%.12g, %.12g]\n", expression, value, low, high);
        _fail(file, line);
    }
}

#define assert_between(value, low, high)                                                           \
    check_between((value), (low), (high), #value, __FILE__, __LINE__)
#define assert_at_least(value, low) assert_between(value, low, INFINITY)
#define assert_at_most(value, high) assert_between(value, -INFINITY, high)
#define assert_close(value, expected, tolerance)                                                   \
    assert_between(value, (expected) - (tolerance), (expected) + (tolerance))

/* Defines a test that needs no fixture. */
#define TEST(name) static void name(void **fixture __attribute__((unused)))

#endif
