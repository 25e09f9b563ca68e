/* Every allocation may fail. The sanitizers check that nothing leaks. */
#include "draws.h"

static long countdown = -1;

void *__real_calloc(size_t count, size_t size);

void *__wrap_calloc(size_t count, size_t size) {
    return countdown >= 0 && countdown-- == 0 ? NULL : __real_calloc(count, size);
}

enum { SAMPLES = 1500 };

/* The choice of sizes repeats itself, so its allocations are sampled. */
static void fail_in_turn(const drawn *recording, unbraid_settings settings, long stride) {
    int16_t states[2 * SAMPLES];
    const unbraid_outputs outputs = {.states = states};
    unbraid_status status = UNBRAID_NO_MEMORY;
    for (long first = 0; status != UNBRAID_OK; first += stride) {
        unbraid_model *model = NULL;
        countdown = first;
        status = unbraid_fit(&recording->data, &settings, &model, NULL);
        if (status == UNBRAID_OK) {
            status = unbraid_apply(model, &recording->data, &settings, &outputs, NULL);
        }
        const bool failed = countdown < 0;
        countdown = -1;
        unbraid_model_free(model);
        assert_int_equal(status, failed ? UNBRAID_NO_MEMORY : UNBRAID_OK);
    }
}

TEST(a_failed_allocation_is_reported) {
    for (uint64_t seed = 0; seed < 2; seed++) {
        drawn recording = draw(seed ? "correlated" : "common-envelope", 2, SAMPLES, 15, seed);
        fail_in_turn(&recording, settings_for(UNBRAID_MODEL_AUTO), 23);
        unbraid_settings settings = settings_for(UNBRAID_MODEL_COUPLED);
        unbraid_model part = *recording.truth;
        settings.init = &part;
        settings.noise_correction = 1;
        fail_in_turn(&recording, settings, 1);
        part.mixing = part.unmixing = NULL;
        fail_in_turn(&recording, settings, 17);
        free_drawn(&recording);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_failed_allocation_is_reported)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
