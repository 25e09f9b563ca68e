/* The tree of sums and the Fourier transform, against plain loops. */
#include "base/fourier.h"
#include "base/random.h"
#include "base/sum.h"
#include "check.h"

enum { SIZE = 3 };

static void draw_term(void *context, size_t index, size_t worker, double *sums) {
    (void)context;
    (void)worker;
    ub_random random = ub_random_stream(0, index);
    for (size_t i = 0; i < SIZE; i++) {
        sums[i] += ub_gaussian(&random);
    }
}

TEST(sums_are_right_and_the_same_on_any_threads) {
    for (size_t tasks = 0; tasks < 700; tasks += 1 + tasks / 3) {
        double plain[SIZE] = {0};
        double totals[4][SIZE];
        for (size_t i = 0; i < tasks; i++) {
            draw_term(NULL, i, 0, plain);
        }
        for (size_t i = 0; i < 4; i++) {
            ub_arena arena = {0};
            ub_pool *pool = ub_pool_create(1 + i * i);
            ub_sum_tree *tree = ub_sum_tree_create(&arena, pool, tasks, SIZE);
            for (size_t round = 0; round < 2; round++) {
                ub_parallel_sum(tree, tasks, SIZE, draw_term, NULL, totals[i]);
                assert_memory_equal(totals[i], totals[0], sizeof plain);
            }
            ub_pool_destroy(pool);
            ub_release(&arena);
        }
        assert_close(totals[0][SIZE - 1], plain[SIZE - 1], 1e-11);
    }
}

TEST(the_fourier_transform_is_the_plain_sum_and_comes_back) {
    enum { LENGTH = 60 };
    ub_arena arena = {0};
    ub_random random = ub_random_stream(0, 0);
    float frame[LENGTH];
    float spectrum[LENGTH + 2];
    float back[LENGTH];
    for (size_t t = 0; t < LENGTH; t++) {
        frame[t] = (float)ub_gaussian(&random);
    }
    ub_fourier_forward(ub_fourier_create(&arena, LENGTH, false), frame, spectrum);
    ub_fourier_inverse(ub_fourier_create(&arena, LENGTH, true), spectrum, back);
    for (size_t k = 0; k <= LENGTH / 2; k++) {
        double parts[2] = {0};
        for (size_t t = 0; t < LENGTH; t++) {
            parts[0] += frame[t] * cos(2 * M_PI * (double)(k * t) / LENGTH);
            parts[1] -= frame[t] * sin(2 * M_PI * (double)(k * t) / LENGTH);
        }
        assert_close(spectrum[2 * k], parts[0], 1e-4);
        assert_close(spectrum[2 * k + 1], parts[1], 1e-4);
        assert_close(back[k] / LENGTH, frame[k], 1e-5);
    }
    ub_release(&arena);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sums_are_right_and_the_same_on_any_threads),
        cmocka_unit_test(the_fourier_transform_is_the_plain_sum_and_comes_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
