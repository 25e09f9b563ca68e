/* Every allocation fails in turn. The sanitizers check that nothing leaks. */
#include <stdlib.h>
#include <string.h>

#ifdef __linux__
#include <sys/resource.h>
#endif

#include "check.h"
#include "mixtures.h"

/* The allocation that is this many from now fails; none if it is negative. */
static long countdown = -1;

void *__real_calloc(size_t count, size_t size);

void *__wrap_calloc(size_t count, size_t size) {
    return countdown >= 0 && countdown-- == 0 ? NULL : __real_calloc(count, size);
}

void *__wrap_ub_allocate_unset(ub_arena *arena, size_t count, size_t size) {
    return ub_allocate(arena, count, size);
}

enum { SAMPLES = 400 };

static unbraid_status fit_and_use(const mixture *own, const unbraid_settings *settings) {
    static double values[SAMPLES * 3 * 8];
    static int16_t states[SAMPLES * 3];
    const bool remove[3] = {true};
    const unbraid_buffer buffer = {values, UNBRAID_FLOAT64};
    double log_likelihood = 0;
    const unbraid_outputs outputs[] = {{.sources = buffer, .states = states, .posteriors = buffer},
                                       {.log_likelihood = &log_likelihood}};
    unbraid_model *model = NULL;
    unbraid_status status = unbraid_fit(&own->data, settings, &model, NULL);
    for (size_t i = 0; i < 2 && status == UNBRAID_OK; i++) {
        status = unbraid_apply(model, &own->data, settings, &outputs[i], NULL);
    }
    if (status == UNBRAID_OK) {
        status = unbraid_clean(model, &own->data, remove, settings, buffer, NULL);
    }
    unbraid_model_free(model);
    return status;
}

/* A fit of several sources repeats the same steps, so `stride` may pass over some. */
static void fail_in_turn(const mixture *own, unbraid_settings settings, long stride) {
    settings.threads = 1;
    long failed = 0;
    for (;; failed += stride) {
        countdown = failed;
        const unbraid_status status = fit_and_use(own, &settings);
        const bool reached = countdown < 0;
        countdown = -1;
        assert_int_equal(status, reached ? UNBRAID_NO_MEMORY : UNBRAID_OK);
        if (!reached) {
            break;
        }
    }
    assert_at_least((double)failed, 100);
}

TEST(a_default_fit_reports_every_failure) {
    mixture own = make_mixture("SA", 3, SAMPLES, 1);
    remix(&own, 0.02);
    own.values[300] = 1e5;
    fail_in_turn(&own, unbraid_default_settings(), 1);
    ub_release(&own.arena);
}

TEST(so_does_a_fit_with_options) {
    mixture own = make_mixture("TM", 2, SAMPLES, 2);
    own.data.rate = 1000;
    unbraid_settings settings = unbraid_default_settings();
    settings.model = UNBRAID_MODEL_INDEPENDENT;
    settings.highpass = 1;
    settings.order = 2;
    settings.noise_correction = 1;
    settings.iterations = 3;
    unbraid_model *known = fit(&own, &settings);
    known->mixing = known->unmixing = NULL;
    settings.init = known;
    settings.fix = UNBRAID_FIX_SOURCES;
    fail_in_turn(&own, settings, 3);
    settings.init = NULL;
    settings.fix = 0;
    settings.states = (const int[]){2, 3};
    settings.state_counts = 2;
    settings.restarts = 2;
    fail_in_turn(&own, settings, 23);
    unbraid_model_free(known);
    ub_release(&own.arena);
}

/* OpenBLAS would retry its mapping forever. The sanitizers need their address space unlimited. */
TEST(a_limit_on_address_space_is_a_refusal) {
#if !defined(__linux__) || defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
    skip();
#else
    mixture own = make_mixture("LL", 2, SAMPLES, 3);
    struct rlimit before;
    assert_int_equal(getrlimit(RLIMIT_AS, &before), 0);
    const struct rlimit tight = {64 << 20, before.rlim_max};
    assert_int_equal(setrlimit(RLIMIT_AS, &tight), 0);
    struct rlimit set;
    if (getrlimit(RLIMIT_AS, &set) == 0 && set.rlim_cur != tight.rlim_cur) {
        skip(); /* qemu-user accepts the limit and ignores it */
    }
    unbraid_model *model = NULL;
    unbraid_error error;
    const unbraid_status status = unbraid_fit(&own.data, NULL, &model, &error);
    assert_int_equal(setrlimit(RLIMIT_AS, &before), 0);
    assert_int_equal(status, UNBRAID_NO_MEMORY);
    assert_non_null(strstr(error.message, "ulimit"));
    ub_release(&own.arena);
#endif
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_default_fit_reports_every_failure),
        cmocka_unit_test(so_does_a_fit_with_options),
        cmocka_unit_test(a_limit_on_address_space_is_a_refusal),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
