/* CMake runs this once on each build of OpenBLAS that the machine has, and names that build. */
#include <stdlib.h>
#include <string.h>

#include "base/blas.h"
#include "base/job.h"
#include "base/linalg.h"
#include "base/memory.h"
#include "check.h"
#include "platform/files.h"

enum { SAMPLES = 600, CHANNELS = 2, HOST_THREADS = 3 };

static const char *flavour;

static ub_function find(const char *name) {
    return ub_os_function_near((ub_function)UB_BLAS_NAME(openblas_get_config), name);
}

static bool uses_openmp(void) {
    return UB_BLAS_NAME(openblas_get_parallel)() == OPENBLAS_OPENMP;
}

/* The count that the host's own matrix products would get on this thread. */
static int host_count(void) {
    return uses_openmp() ? ((int (*)(void))find("omp_get_max_threads"))()
                         : UB_BLAS_NAME(openblas_get_num_threads)();
}

static unbraid_status fit(unbraid_callback progress, void *context, unbraid_error *error) {
    double values[SAMPLES * CHANNELS];
    for (size_t t = 0; t < SAMPLES; t++) {
        const double wave = sin(0.3 * (double)t), saw = (double)(t * t % 101) / 50;
        values[t * CHANNELS] = wave + saw;
        values[t * CHANNELS + 1] = wave - 2 * saw;
    }
    const unbraid_data data = {.values = values, .samples = SAMPLES, .channels = CHANNELS};
    unbraid_settings settings = unbraid_default_settings();
    settings.threads = 2;
    settings.progress = progress;
    settings.progress_context = context;
    unbraid_model *model = NULL;
    const unbraid_status status = unbraid_fit(&data, &settings, &model, error);
    unbraid_model_free(model);
    return status;
}

static void *fit_and_count(void *successes) {
    *(int *)successes += fit(NULL, NULL, NULL) == UNBRAID_OK;
    return NULL;
}

static bool fit_within(const unbraid_progress *progress, void *successes) {
    (void)progress;
    pthread_t other;
    if (*(int *)successes == 0) {
        fit_and_count(successes);
        assert_int_equal(pthread_create(&other, NULL, fit_and_count, successes), 0);
        pthread_join(other, NULL);
    }
    return true;
}

TEST(the_named_build_is_loaded) {
    static const char *const NAMES[] = {"serial", "pthread", "openmp"};
    if (flavour == NULL) {
        skip();
    }
    assert_string_equal(NAMES[UB_BLAS_NAME(openblas_get_parallel)()], flavour);
}

TEST(a_callback_may_call_the_library_and_wait_for_others_that_do) {
    int successes = 0;
    assert_int_equal(fit(fit_within, &successes, NULL), UNBRAID_OK);
    assert_int_equal(successes, 2);
}

TEST(the_host_keeps_its_thread_count) {
    if (uses_openmp()) {
        ((void (*)(int))find("omp_set_num_threads"))(HOST_THREADS);
    } else {
        UB_BLAS_NAME(openblas_set_num_threads)(HOST_THREADS);
    }
    const int before = host_count();
    assert_int_equal(fit(NULL, NULL, NULL), UNBRAID_OK);
    assert_int_equal(host_count(), before);
}

/* OpenBLAS shares a product among threads from about 64^3 multiplications on. */
enum { SIDE = 96, PRODUCTS = 32 };

/* All of its factor is index + 1, so a buffer that two threads share shows in the result. */
static void square_matrix(void *context, size_t index, size_t worker) {
    (void)worker;
    double *factor = (double *)context + 2 * index * SIDE * SIDE;
    for (size_t i = 0; i < SIDE * SIDE; i++) {
        factor[i] = (double)index + 1;
    }
    ub_multiply(UB_NT, SIDE, SIDE, SIDE, factor, factor, factor + SIDE * SIDE);
}

static void count_entry(const char *name, void *count) {
    (void)name;
    ++*(size_t *)count;
}

/* 0 but on Linux. */
static size_t threads_alive(void) {
    size_t count = 0;
    ub_os_list_folder("/proc/self/task", count_entry, &count);
    return count;
}

TEST(products_at_once_are_right_and_start_no_threads) {
    ub_arena arena = {0};
    double *matrices = UB_NEW(&arena, 2 * PRODUCTS * SIDE * SIDE, double);
    unbraid_settings settings = unbraid_default_settings();
    settings.threads = 4;
    ub_job job;
    assert_int_equal(ub_job_begin(&job, &settings, NULL), UNBRAID_OK);
    const size_t before = threads_alive();
    ub_parallel(job.pool, PRODUCTS, square_matrix, matrices);
    square_matrix(matrices, 0, 0);
    assert_at_most((double)threads_alive(), (double)(before + ub_pool_size(job.pool) - 1));
    ub_job_end(&job);
    for (size_t i = 0; i < PRODUCTS * SIDE * SIDE; i++) {
        const size_t index = i / SIDE / SIDE;
        assert_close(matrices[i + (index + 1) * SIDE * SIDE],
                     (double)(SIDE * (index + 1) * (index + 1)), 0);
    }
    ub_release(&arena);
}

TEST(no_more_threads_enter_than_it_was_built_for) {
    const char *most = strstr(UB_BLAS_NAME(openblas_get_config)(), "MAX_THREADS=");
    size_t threads = UNBRAID_MAX_THREADS;
    assert_int_equal(ub_blas_reserve(&threads, NULL), UNBRAID_OK);
    assert_int_equal(threads, most != NULL ? strtol(most + 12, NULL, 10) : UNBRAID_MAX_THREADS);
}

TEST(wide_integers_are_refused) {
    unbraid_error error;
    unbraid_model *model = NULL;
    assert_int_equal(fit(NULL, NULL, &error), UNBRAID_BAD_INSTALLATION);
    assert_non_null(strstr(error.message, "64-bit integers"));
    const char text[] = "{\"mixing\": [[1, 2], [3, 4]]}";
    assert_int_equal(unbraid_model_from_json(text, strlen(text), &model, NULL),
                     UNBRAID_BAD_INSTALLATION);
    assert_null(model);
}

int main(int count, char **words) {
    flavour = count > 1 ? words[1] : NULL;
    const struct CMUnitTest refused[] = {cmocka_unit_test(wide_integers_are_refused)};
    const struct CMUnitTest usable[] = {
        cmocka_unit_test(the_named_build_is_loaded),
        cmocka_unit_test(a_callback_may_call_the_library_and_wait_for_others_that_do),
        cmocka_unit_test(the_host_keeps_its_thread_count),
        cmocka_unit_test(products_at_once_are_right_and_start_no_threads),
        cmocka_unit_test(no_more_threads_enter_than_it_was_built_for),
    };
    return flavour != NULL && strcmp(flavour, "wide") == 0
               ? cmocka_run_group_tests(refused, NULL, NULL)
               : cmocka_run_group_tests(usable, NULL, NULL);
}
