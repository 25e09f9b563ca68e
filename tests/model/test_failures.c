/* Damaged files and failing allocations. The sanitizers check that nothing leaks. */
#include <errno.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "base/random.h"
#include "check.h"
#include "models.h"

static const char example[] =
    "{'format': 1, 'model': 'coupled', 'channel_names': ['a', 'b'], 'rate': 9, 'mean': [1, 2],"
    " 'mixing': [[2, 1], [0, 4]], 'noise_covariance': [[1, 0], [0, 1]], 'innovations': 'full',"
    " 'mixing_prior': {'mean': [[1, 2], [3, 4]], 'variance': 9},"
    " 'sources': [{'filter': [0.5, -0.2]}, {'states': 1, 'filters': [[0.1]], 'means': [0]}],"
    " 'shared_chain': {'initial': [1, 0], 'transitions': [[0.5, 0.5], [1, 0]]},"
    " 'covariances': [[[2, 1], [1, 2]], [[1, 0], [0, 1]]],"
    " 'fit': {'status': 'stalled', 'notes': ['n'], 'glitches': [5], 'groups': [0, 1]}}";

/* The allocation that is this many from now fails; none if it is negative. */
static long countdown = -1;

static bool refuse(void) {
    if (countdown >= 0 && countdown-- == 0) {
        errno = ENOMEM;
        return true;
    }
    return false;
}

void *__real_calloc(size_t count, size_t size);

void *__wrap_calloc(size_t count, size_t size) {
    return refuse() ? NULL : __real_calloc(count, size);
}

/* jansson's lexer overlooks one failure, so for it memory stays exhausted, as it would. */
static bool exhausted;

static void *failing_malloc(size_t size) {
    exhausted = exhausted || refuse();
    errno = exhausted ? ENOMEM : errno;
    return exhausted ? NULL : malloc(size);
}

static unbraid_status exercise(unbraid_model *model) {
    enum { SAMPLES = 40, MOST_SOURCES = 4 };
    double sources[SAMPLES * MOST_SOURCES];
    int16_t states[SAMPLES * MOST_SOURCES];
    unbraid_settings settings = unbraid_default_settings();
    settings.threads = 1;
    char *text = NULL;
    unbraid_status status = unbraid_model_to_json(model, &text, NULL);
    unbraid_text_free(text);
    status = status ? status : unbraid_model_complete(model, NULL);
    status = status ? status : unbraid_model_set_snr(model, 10, SAMPLES, &settings, NULL);
    assert_true(status != UNBRAID_OK || model->sources <= MOST_SOURCES);
    const unbraid_draw draw = {.sources = {sources, UNBRAID_FLOAT64}, .states = states};
    status = status ? status : unbraid_sample(model, SAMPLES, &settings, &draw, NULL);
    const unbraid_separation side = {{sources, .samples = SAMPLES, .channels = model->sources},
                                     model,
                                     states,
                                     .chains = unbraid_model_chains(model)};
    unbraid_scores scores;
    status = status ? status : unbraid_score(&side, &side, &scores, NULL, NULL);
    unbraid_model_free(model);
    return status;
}

TEST(damaged_files_work_or_are_refused) {
    static const char symbols[] = "[]{},:'-.0129e ";
    ub_random random = ub_random_stream(3, 0);
    size_t worked = 0;
    for (size_t trial = 0; trial < 20000; trial++) {
        char text[sizeof example];
        memcpy(text, example, sizeof text);
        const size_t at = ub_random_bits(&random) % (sizeof text - 1);
        const size_t end = at + ub_random_bits(&random) % (sizeof text - at) % 60;
        if (trial % 2 == 0) {
            text[at] = symbols[ub_random_bits(&random) % (sizeof symbols - 1)];
        } else {
            memmove(text + at, text + end, sizeof text - end);
        }
        unbraid_model *model = NULL;
        unbraid_error error = {0};
        if (try_model(text, &model, &error) == UNBRAID_OK) {
            worked += exercise(model) == UNBRAID_OK;
        } else {
            assert_true(model == NULL && error.message[0] != '\0');
        }
    }
    assert_between((double)worked, 200, 10000);
}

static void fail_each_allocation(const char *preset) {
    bool reached = true;
    for (long skipped = 0; reached; skipped++) {
        unbraid_model *model = NULL;
        countdown = skipped;
        exhausted = false;
        unbraid_status status = preset != NULL ? unbraid_preset_model(preset, 3, 3, 0, &model, NULL)
                                               : try_model(example, &model, NULL);
        status = status ? status : exercise(model);
        reached = countdown < 0;
        countdown = -1;
        assert_int_equal(status, reached ? UNBRAID_NO_MEMORY : UNBRAID_OK);
    }
}

TEST(any_allocation_may_fail) {
    json_set_alloc_funcs(failing_malloc, free);
    fail_each_allocation(NULL);
    fail_each_allocation("demo");
    fail_each_allocation("correlated");
    fail_each_allocation("levels");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(damaged_files_work_or_are_refused),
        cmocka_unit_test(any_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
