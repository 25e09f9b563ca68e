/* unbraid_report itself: threads, outputs at hand, the page's size, and failures. */
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "base/data.h"
#include "base/memory.h"
#include "check.h"

/* The allocations that are left before one fails; all succeed once it is negative. */
static _Atomic long allowance = -1;

void *__real_calloc(size_t count, size_t size);

void *__wrap_calloc(size_t count, size_t size) {
    return allowance-- == 0 ? NULL : __real_calloc(count, size);
}

static void *json_allocate(size_t size) {
    return __wrap_calloc(1, size);
}

typedef struct {
    ub_arena arena;
    unbraid_model *model;
    unbraid_data data;
    unbraid_settings settings;
    unbraid_report_options options;
} example;

static example example_of(const char *preset, int sources, size_t samples) {
    example made = {.settings = unbraid_default_settings()};
    assert_int_equal(unbraid_preset_model(preset, sources, UNBRAID_AUTO, 1, &made.model, NULL), 0);
    float *values = UB_NEW(&made.arena, samples * made.model->channels, float);
    const unbraid_draw draw = {.mixture = {values, UNBRAID_FLOAT32}};
    assert_int_equal(unbraid_sample(made.model, samples, NULL, &draw, NULL), 0);
    made.data = (unbraid_data){values, UNBRAID_FLOAT32, samples, made.model->channels, .rate = 250};
    return made;
}

static void example_free(example *self) {
    unbraid_model_free(self->model);
    ub_release(&self->arena);
}

static unbraid_status report(const example *self, char **page) {
    return unbraid_report(self->model, &self->data, &self->settings, &self->options, page, NULL);
}

static void assert_same_page(const example *self, const char *expected) {
    char *page = NULL;
    assert_int_equal(report(self, &page), UNBRAID_OK);
    assert_int_equal(strcmp(page, expected), 0);
    unbraid_text_free(page);
}

static bool read_rows(const void *data, size_t first, size_t count, double *rows) {
    ub_data_read(data, first, count, rows);
    return true;
}

TEST(threads_readers_and_outputs_at_hand_change_nothing) {
    enum { SAMPLES = 300000, SOURCES = 3 }; /* more than one chunk */
    example self = example_of(unbraid_preset_at(0)->name, SOURCES, SAMPLES);
    self.data.segment_lengths = (size_t[]){1000, 0, SAMPLES - 1000};
    self.data.segments = 3;
    self.options.references = &self.data;
    self.settings.threads = 1;
    char *page = NULL;
    assert_int_equal(report(&self, &page), UNBRAID_OK);
    self.settings.threads = 3;
    assert_same_page(&self, page);
    const unbraid_data in_memory = self.data;
    self.data.values = NULL;
    self.data.read = read_rows;
    self.data.read_context = &in_memory;
    assert_same_page(&self, page);
    const unbraid_outputs outputs = {
        .sources = {UB_NEW(&self.arena, SAMPLES * SOURCES, float), UNBRAID_FLOAT32},
        .states = UB_NEW(&self.arena, SAMPLES * SOURCES, int16_t)};
    assert_int_equal(unbraid_apply(self.model, &self.data, NULL, &outputs, NULL), UNBRAID_OK);
    self.options.sources = outputs.sources;
    self.options.states = outputs.states;
    assert_same_page(&self, page);
    unbraid_text_free(page);
    example_free(&self);
}

TEST(any_length_makes_a_page) {
    example self = example_of(unbraid_preset_at(0)->name, 2, 200);
    self.options.audio = true;
    self.data.rate = 8000;
    for (; self.data.samples > 0; self.data.samples -= self.data.samples > 40 ? 7 : 1) {
        char *page = NULL;
        assert_int_equal(report(&self, &page), UNBRAID_OK);
        assert_non_null(strstr(page, "</html>"));
        unbraid_text_free(page);
    }
    example_free(&self);
}

static bool stop(const unbraid_progress *progress, void *context) {
    (void)progress;
    (void)context;
    return false;
}

TEST(wrong_requests_and_cancelling_give_no_page) {
    example self = example_of(unbraid_preset_at(0)->name, 2, 100);
    char *page = NULL;
    unbraid_data shorter = self.data;
    shorter.samples--;
    self.options.references = &shorter;
    assert_int_equal(report(&self, &page), UNBRAID_BAD_DATA);
    self.options.references = NULL;
    self.settings.progress = stop;
    assert_int_equal(report(&self, &page), UNBRAID_CANCELLED);
    self.data.channels--;
    assert_int_equal(report(&self, &page), UNBRAID_BAD_MODEL);
    assert_null(page);
    example_free(&self);
}

TEST(a_failed_allocation_is_an_error_or_harmless) {
    example self = example_of(unbraid_preset_at(0)->name, 2, 100);
    self.settings.threads = 1;
    self.options = (unbraid_report_options){.title = "title", .references = &self.data};
    char *whole = NULL;
    json_set_alloc_funcs(json_allocate, free);
    allowance = -1;
    assert_int_equal(report(&self, &whole), UNBRAID_OK);
    for (long failing = -allowance; failing >= 0; failing--) {
        char *page = NULL;
        allowance = failing;
        const unbraid_status status = report(&self, &page);
        assert_true(status == UNBRAID_OK ? strcmp(page, whole) == 0
                                         : status == UNBRAID_NO_MEMORY && page == NULL);
        unbraid_text_free(page);
    }
    unbraid_text_free(whole);
    example_free(&self);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(threads_readers_and_outputs_at_hand_change_nothing),
        cmocka_unit_test(any_length_makes_a_page),
        cmocka_unit_test(wrong_requests_and_cancelling_give_no_page),
        cmocka_unit_test(a_failed_allocation_is_an_error_or_harmless),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
