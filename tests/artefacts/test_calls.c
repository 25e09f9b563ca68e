/* The library's calls for artefacts: bands, threads, any length, units, and failures. */
#include <stdlib.h>
#include <string.h>

#include "artefacts/bands.h"
#include "base/random.h"
#include "check.h"

/* The allocations that are left before one fails; all succeed once it is negative. */
static _Atomic long allowance = -1;

void *__real_calloc(size_t count, size_t size);

void *__wrap_calloc(size_t count, size_t size) {
    return allowance-- == 0 ? NULL : __real_calloc(count, size);
}

enum { RATE = 100, SAMPLES = 12 * RATE, SOURCES = 3, VALUES = SAMPLES * SOURCES };

static const bool ALL[SOURCES] = {true, true, true};

/* Blinks, a heart and noise, unmixed already. The first two are also the EOG and the ECG. */
typedef struct {
    double values[VALUES];
    double cleaned[VALUES];
    unbraid_model *model;
    unbraid_data data, eog, ecg;
    unbraid_settings settings;
} example;

static unbraid_model *model_of(const char *text) {
    unbraid_model *model = NULL;
    assert_int_equal(unbraid_model_from_json(text, strlen(text), &model, NULL), UNBRAID_OK);
    assert_int_equal(unbraid_model_complete(model, NULL), UNBRAID_OK);
    return model;
}

static void fill(example *self) {
    ub_random random = ub_random_stream(1, 0);
    for (size_t t = 0; t < SAMPLES; t++) {
        double *row = self->values + t * SOURCES;
        row[0] = ub_gaussian(&random) + 90 * exp(-pow(((double)(t % 310) - 150) / 8, 2));
        row[1] = ub_gaussian(&random) + 30 * exp(-pow(((double)(t % 83) - 40) / 1.5, 2));
        row[2] = ub_gaussian(&random);
    }
    self->model = model_of("{\"mixing\": [[1, 0, 0], [0, 1, 0], [0, 0, 1]]}");
    self->data =
        (unbraid_data){self->values,   UNBRAID_FLOAT64, SAMPLES, SOURCES, SOURCES * sizeof(double),
                       sizeof(double), .rate = RATE};
    self->eog = self->data;
    self->eog.channels = 1;
    self->ecg = self->eog;
    self->ecg.values = self->values + 1;
    self->settings = unbraid_default_settings();
    self->settings.threads = 1;
}

static unbraid_status label_and_clean(example *self) {
    self->eog.samples = self->ecg.samples = self->data.samples;
    const unbraid_leads leads = {.eog = &self->eog, .ecg = &self->ecg};
    UB_TRY(unbraid_label_sources(self->model, &self->data, &leads, &self->settings, NULL));
    return unbraid_clean_active(self->model, &self->data, ALL, &self->settings,
                                (unbraid_buffer){self->cleaned, UNBRAID_FLOAT64}, NULL);
}

TEST(a_tone_lies_in_its_band_and_the_bands_add_up) {
    enum { FAST = 256, COUNT = 4 * FAST };
    double rows[2][COUNT];
    double sum[COUNT] = {0};
    uint8_t marks[COUNT] = {[700] = UB_BEGINS, [703] = UB_BEGINS};
    for (size_t t = 0; t < COUNT; t++) {
        rows[0][t] = sin(2 * M_PI * 23 * (double)t / FAST);
    }
    ub_arena arena = {0};
    const ub_trace trace = {COUNT, FAST, rows[0], marks};
    const ub_frames frames = ub_frames_create(&arena, &trace);
    for (size_t j = 0; j < frames.bands; j++) {
        if (j + 1 < frames.bands) {
            ub_split_band(&frames, j, rows[j % 2], rows[1 - j % 2]);
        }
        double power = 0;
        for (size_t t = 0; t < COUNT; t++) {
            sum[t] += rows[j % 2][t];
            power += 2 * pow(rows[j % 2][t], 2) / COUNT;
        }
        assert_true(ub_band_top(&frames, j) == 32 ? power > 0.4 : power < 0.06);
    }
    for (size_t t = 0; t < COUNT; t++) {
        assert_close(sum[t], sin(2 * M_PI * 23 * (double)t / FAST), 1e-12);
    }
    ub_release(&arena);
}

TEST(threads_and_the_model_file_change_nothing) {
    static example self;
    static double first[VALUES];
    fill(&self);
    assert_int_equal(label_and_clean(&self), UNBRAID_OK);
    assert_int_equal(self.model->labels[0].kind, UNBRAID_LABEL_EYES);
    assert_int_equal(self.model->labels[1].kind, UNBRAID_LABEL_HEART);
    assert_int_equal(self.model->labels[2].kind, UNBRAID_LABEL_OTHER);
    assert_close(self.cleaned[150 * SOURCES], 0, 5);
    assert_close(self.cleaned[123 * SOURCES + 1], 0, 5);
    memcpy(first, self.cleaned, sizeof first);
    self.settings.threads = 3;
    assert_int_equal(label_and_clean(&self), UNBRAID_OK);
    assert_memory_equal(first, self.cleaned, sizeof first);

    char *text = NULL;
    assert_int_equal(unbraid_model_to_json(self.model, &text, NULL), UNBRAID_OK);
    unbraid_model *read = model_of(text);
    assert_string_equal(read->labels[0].event, "blink");
    assert_int_equal(unbraid_clean_active(read, &self.data, ALL, NULL,
                                          (unbraid_buffer){self.cleaned, UNBRAID_FLOAT64}, NULL),
                     UNBRAID_OK);
    assert_memory_equal(first, self.cleaned, sizeof first);
    unbraid_text_free(text);
    unbraid_model_free(read);
    unbraid_model_free(self.model);
}

/* With a flat source and a gap in some of them. */
TEST(any_length_rate_and_segments_give_finite_values) {
    static example self;
    ub_random random = ub_random_stream(2, 0);
    for (size_t samples = 1; samples <= SAMPLES; samples += 1 + samples / 4) {
        fill(&self);
        const size_t cut = (size_t)(ub_uniform(&random) * (double)samples);
        const size_t lengths[] = {cut, 0, samples - cut};
        self.data.samples = samples;
        self.data.rate = 20 * pow(500, pow(ub_uniform(&random), 3));
        self.data.segment_lengths = lengths;
        self.data.segments = 3;
        for (size_t t = 0; samples % 3 == 0 && t < samples; t++) {
            self.values[t * SOURCES + 2] = 7;
        }
        self.values[cut / 2 * SOURCES] = samples % 2 ? NAN : 0;
        assert_int_equal(label_and_clean(&self), UNBRAID_OK);
        for (size_t i = 0; i < samples * SOURCES; i++) {
            assert_int_equal(!isfinite(self.cleaned[i]), !isfinite(self.values[i]));
        }
        unbraid_model_free(self.model);
    }
}

TEST(a_model_follows_units_of_the_same_quantity) {
    unbraid_model *model = model_of("{\"mixing\": [[2], [3], [5]], \"mean\": [1, 1, 1], "
                                    "\"channel_units\": [\"\u00B5V\", \"fT/cm\", \"\"]}");
    const double weight = model->unmixing[1];
    unbraid_sensor sensors[] = {{.unit = "mV"}, {.unit = "T/m"}, {.unit = "V"}};
    assert_int_equal(unbraid_model_set_sensors(model, sensors, NULL), UNBRAID_OK);
    assert_close(model->mixing[0], 2e-3, 1e-15);
    assert_close(model->mean[1], 1e-13, 1e-25);
    assert_close(model->unmixing[1] / weight, 1e13, 1);
    assert_close(model->mixing[2], 5, 0);
    sensors[0].unit = "V";
    sensors[2].unit = "T";
    assert_int_equal(unbraid_model_set_sensors(model, sensors, NULL), UNBRAID_BAD_MODEL);
    assert_string_equal(model->channel_units[0], "mV");
    assert_close(model->mixing[0], 2e-3, 1e-15);
    unbraid_model_free(model);
}

TEST(a_failed_allocation_is_an_error) {
    static example self;
    fill(&self);
    self.data.samples = 4 * RATE;
    allowance = -1;
    assert_int_equal(label_and_clean(&self), UNBRAID_OK);
    assert_int_equal(self.model->labels[1].kind, UNBRAID_LABEL_HEART);
    unbraid_model_free(self.model);
    /* Most of them are those of the chain's steps, over and over. */
    for (long failing = -allowance - 2; failing >= 0; failing -= failing > 200 ? 13 : 1) {
        fill(&self);
        self.data.samples = 4 * RATE;
        allowance = failing;
        assert_int_equal(label_and_clean(&self), UNBRAID_NO_MEMORY);
        unbraid_model_free(self.model);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_tone_lies_in_its_band_and_the_bands_add_up),
        cmocka_unit_test(threads_and_the_model_file_change_nothing),
        cmocka_unit_test(any_length_rate_and_segments_give_finite_values),
        cmocka_unit_test(a_model_follows_units_of_the_same_quantity),
        cmocka_unit_test(a_failed_allocation_is_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
