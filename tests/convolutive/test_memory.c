/* Every allocation may fail. The sanitizers check that nothing leaks. */
#include <string.h>

#include "scenes.h"

static long countdown = -1;

void *__real_calloc(size_t count, size_t size);

void *__wrap_calloc(size_t count, size_t size) {
    return countdown >= 0 && countdown-- == 0 ? NULL : __real_calloc(count, size);
}

static void slow_down(unbraid_model *truth) {
    truth->rate = 4000;
}

static unbraid_status fit_save_and_use(const scene *room, const unbraid_settings *settings) {
    static int16_t states[3 * 2000];
    static double cleaned[2 * 2000];
    unbraid_model *models[2] = {NULL};
    char *text = NULL;
    unbraid_status status = unbraid_fit(&room->data, settings, &models[0], NULL);
    status = status ? status : unbraid_model_to_json(models[0], &text, NULL);
    status = status ? status : unbraid_model_from_json(text, strlen(text), &models[1], NULL);
    status = status ? status
                    : unbraid_apply(models[1], &room->data, settings,
                                    &(unbraid_outputs){.states = states}, NULL);
    status = status ? status
                    : unbraid_clean(models[1], &room->data, (bool[3]){true}, settings,
                                    (unbraid_buffer){.values = cleaned}, NULL);
    unbraid_text_free(text);
    unbraid_model_free(models[0]);
    unbraid_model_free(models[1]);
    return status;
}

/* Alignment repeats its allocations for each bin, so they are sampled. */
TEST(a_failed_allocation_is_reported) {
    scene room = draw_changed(2, 2, 0.5, 1, slow_down);
    for (size_t masks = 0; masks < 2; masks++) {
        unbraid_settings settings = with_sources(masks ? 3 : UNBRAID_AUTO);
        settings.dereverberate = true;
        settings.threads = 1;
        unbraid_status status = UNBRAID_NO_MEMORY;
        for (long first = 0; status != UNBRAID_OK; first += first < 60 ? 1 : 13) {
            countdown = first;
            status = fit_save_and_use(&room, &settings);
            const bool failed = countdown < 0;
            countdown = -1;
            assert_int_equal(status, failed ? UNBRAID_NO_MEMORY : UNBRAID_OK);
        }
    }
    free_scene(&room);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_failed_allocation_is_reported),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
