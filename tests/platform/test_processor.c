/* Arithmetic that each processor does in its own way. */
#include <float.h>
#include <string.h>

#include "base/pool.h"
#include "base/simd.h"
#include "check.h"

enum { TASKS = 64 };

static uint32_t bits_of(float value) {
    uint32_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* One product has a subnormal result, and the other a subnormal factor. */
static void multiply_tiny(void *context, size_t index, size_t worker) {
    (void)worker;
    const volatile float smallest = FLT_MIN, subnormal = FLT_MIN / 4;
    ((uint32_t *)context)[index] = bits_of(smallest * 0.5F) | bits_of(subnormal * 16);
}

TEST(tasks_flush_subnormals_and_the_caller_keeps_them) {
    for (size_t threads = 1; threads <= 3; threads += 2) {
        uint32_t bits[TASKS];
        ub_pool *pool = ub_pool_create(threads);
        ub_parallel(pool, TASKS, multiply_tiny, bits);
        ub_pool_destroy(pool);
        assert_memory_equal(bits, (uint32_t[TASKS]){0}, sizeof bits);
        multiply_tiny(bits, 0, 0);
        assert_int_equal(bits[0], bits_of(FLT_MIN / 2) | bits_of(4 * FLT_MIN));
    }
}

static void assert_logarithms(uint32_t first, uint32_t end, uint32_t step) {
    for (uint32_t bits = first; bits < end; bits += step) {
        const ub_vector value = (ub_vector)((ub_bits){0} + bits);
        const double exact = log2((double)value[0]);
        const float size = fabsf((float)exact);
        assert_close(ub_log2(value)[UB_WIDTH - 1], exact, 3.0 * (nextafterf(size, 200) - size));
    }
}

TEST(the_logarithm_is_within_three_units_in_the_last_place) {
    assert_logarithms(bits_of(FLT_MIN), bits_of(FLT_MAX), 20011);
    assert_logarithms(bits_of(0.5F), bits_of(2), 101);
    assert_logarithms(bits_of(1) - 1000, bits_of(1) + 1000, 1);
    assert_true(ub_log2(ub_splat(0))[0] == -INFINITY);
    assert_true(ub_log2(ub_splat(INFINITY))[0] == INFINITY);
    assert_true(isnan(ub_log2(ub_splat(-1))[0]));
    assert_true(isnan(ub_log2(ub_splat(NAN))[0]));
}

TEST(a_floor_also_replaces_nan) {
    const volatile float unknown = NAN;
    assert_close(ub_maximum(ub_splat(unknown), ub_splat(-80))[0], -80, 0);
    assert_close(ub_maximum(ub_splat(3), ub_splat(-80))[0], 3, 0);
    assert_true(isnan(ub_maximum(ub_splat(3), ub_splat(unknown))[0]));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tasks_flush_subnormals_and_the_caller_keeps_them),
        cmocka_unit_test(the_logarithm_is_within_three_units_in_the_last_place),
        cmocka_unit_test(a_floor_also_replaces_nan),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
