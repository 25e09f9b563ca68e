/* Damaged recordings, and those past a limit. */
#include <string.h>

#include "base/random.h"
#include "check.h"
#include "scene.h"

static void spoil(ub_random *random, const unbraid_data *data) {
    static const double VALUES[] = {NAN, INFINITY, 0, 1e6, -1e25, 1e300};
    double *values = (double *)data->values;
    const size_t count = data->samples * data->channels, first = ub_random_bits(random) % count;
    const size_t step = ub_random_bits(random) % 2 ? 1 : data->channels;
    const size_t length = (size_t)pow((double)count, ub_uniform(random));
    const double value = VALUES[ub_random_bits(random) % 6];
    for (size_t i = first; i < ub_min(first + length * step, count); i += step) {
        values[i] = value;
    }
}

/* Whatever the damage, the beats are in order and inside, and what was finite stays so. */
TEST(damaged_recordings_give_sound_results) {
    ub_arena arena = {0};
    const unbraid_data whole = two_hearts(&arena, 3, 9, 250, 0);
    unbraid_model *model = fitted(&whole, 1);
    const unbraid_settings settings = cyclic_settings(1);
    for (uint64_t seed = 0; seed < 24; seed++) {
        ub_random random = ub_random_stream(seed, 1);
        const unbraid_data data = two_hearts(&arena, 3, 5.1 + 4 * ub_uniform(&random),
                                             50 * pow(15, ub_uniform(&random)), seed);
        spoil(&random, &data);
        spoil(&random, &data);
        unbraid_beats *found = beats_of(model, &data, 1);
        for (const unbraid_beat *beat = found->beats; beat < found->beats + found->count; beat++) {
            assert_in_range(beat->sample, 0, data.samples - 1);
            assert_between(beat->confidence, 0.5, 1);
            assert_true(beat == found->beats || beat->source > beat[-1].source ||
                        beat->time > beat[-1].time);
        }
        unbraid_beats_free(found);
        double *cleaned = UB_NEW(&arena, data.samples * 3, double);
        assert_int_equal(unbraid_clean(model, &data, (bool[]){true, true}, &settings,
                                       (unbraid_buffer){.values = cleaned}, NULL),
                         UNBRAID_OK);
        for (size_t i = 0; i < data.samples * 3; i++) {
            assert_int_equal(isfinite(cleaned[i]), isfinite(((const double *)data.values)[i]));
        }
    }
    unbraid_model_free(model);
    ub_release(&arena);
}

static void check_refused(unbraid_data data, unbraid_settings settings, unbraid_status status,
                          const char *cause) {
    unbraid_model *model = NULL;
    unbraid_error error;
    assert_int_equal(unbraid_fit(&data, &settings, &model, &error), status);
    assert_non_null(strstr(error.message, cause));
}

TEST(limits_are_named) {
    static const double ZEROS[3000];
    const unbraid_settings settings = cyclic_settings(1);
    unbraid_data data = {.values = ZEROS, .samples = 3000, .channels = 1};
    check_refused(data, settings, UNBRAID_BAD_SETTING, "sampling rate");
    data.rate = 49;
    check_refused(data, settings, UNBRAID_BAD_DATA, "50 Hz");
    data.rate = 3e6;
    check_refused(data, settings, UNBRAID_TOO_LARGE, "values a second");
    data.rate = 1000;
    check_refused(data, settings, UNBRAID_BAD_DATA, "5 s without a break");
    data.rate = 250;
    check_refused(data, settings, UNBRAID_BAD_DATA, "nothing in the recording repeats");
    unbraid_settings other = settings;
    other.sources = UNBRAID_MAX_CYCLES + 1;
    check_refused(data, other, UNBRAID_BAD_SETTING, "up to 6 sources");
    other = settings;
    other.order = 2;
    check_refused(data, other, UNBRAID_BAD_SETTING, "takes no order");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(damaged_recordings_give_sound_results),
        cmocka_unit_test(limits_are_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
