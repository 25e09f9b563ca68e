/* Allocations fail in turn. The sanitizers check that nothing leaks. */
#include "check.h"
#include "scene.h"

/* The allocation that is this many from now fails; none if it is negative. */
static long countdown = -1;

void *__real_calloc(size_t count, size_t size);

void *__wrap_calloc(size_t count, size_t size) {
    return countdown >= 0 && countdown-- == 0 ? NULL : __real_calloc(count, size);
}

static unbraid_status fit_and_report(const unbraid_data *data, unbraid_buffer sources) {
    unbraid_settings settings = cyclic_settings(1);
    settings.sources = 2;
    unbraid_model *model = NULL;
    unbraid_beats *found = NULL;
    char *page = NULL;
    unbraid_status status = unbraid_fit(data, &settings, &model, NULL);
    if (status == UNBRAID_OK) {
        const unbraid_outputs outputs = {.sources = sources, .beats = &found};
        status = unbraid_apply(model, data, &settings, &outputs, NULL);
    }
    if (status == UNBRAID_OK) {
        status = unbraid_report(model, data, &settings, &(unbraid_report_options){.beats = found},
                                &page, NULL);
    }
    unbraid_text_free(page);
    unbraid_beats_free(found);
    unbraid_model_free(model);
    return status;
}

/* The same steps come several times over, so a prime stride reaches each. */
TEST(every_failure_is_reported) {
    enum { STRIDE = 5 };
    ub_arena arena = {0};
    const unbraid_data data = two_hearts(&arena, 2, 8, 100, 1);
    const unbraid_buffer sources = {UB_NEW(&arena, 2 * data.samples, float), UNBRAID_FLOAT32};
    long failed = 0;
    for (bool reached = true; reached; failed += STRIDE) {
        countdown = failed;
        const unbraid_status status = fit_and_report(&data, sources);
        reached = countdown < 0;
        countdown = -1;
        assert_int_equal(status, reached ? UNBRAID_NO_MEMORY : UNBRAID_OK);
    }
    assert_at_least((double)failed, 500);
    ub_release(&arena);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_failure_is_reported)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
