/* Which channels make the signal: by their names, by the user's lists, and by a model. */
#include <string.h>

#include "recording/names.h"
#include "scratch.h"

static const char TABLE[] = "time,Fp1,Fp2,Fp1-F7,\"a,b\",EOG left,Trigger\n"
                            "0.0,1.5,2.5,3.5,4.5,5.5,0\n"
                            "0.5,1.25,2.25,3.25,4.25,5.25,1\n";

/* `expected` has a digit for each channel of the signal. */
static void assert_signal(ub_read_options options, const char *expected) {
    ub_recording *recording = NULL;
    assert_int_equal(read_text(TABLE, &options, &recording, NULL), UNBRAID_OK);
    assert_int_equal(recording->data.channels, strlen(expected));
    double rows[2 * 7], scratch[7];
    ub_read_signal(recording, 0, 2, rows);
    const ub_window window = {recording, 1};
    const unbraid_data block = ub_signal_window(&window, 1);
    ub_rows_of_data((void *)&block, 0, 1, scratch, NULL);
    for (size_t c = 0; c < strlen(expected); c++) {
        const int index = expected[c] - '0';
        assert_int_equal(recording->signal[c], index);
        assert_close(rows[c], index == 6 ? 0 : index + 0.5, 0);
        assert_close(scratch[c], index == 6 ? 1 : index + 0.25, 0);
    }
    ub_recording_free(recording);
}

static void assert_refused(ub_read_options options, unbraid_status status, const char *words) {
    ub_recording *recording = NULL;
    unbraid_error error;
    assert_int_equal(read_text(TABLE, &options, &recording, &error), status);
    assert_non_null(strstr(error.message, words));
}

TEST(lists_take_names_patterns_numbers_and_ranges) {
    assert_signal((ub_read_options){0}, "12345");
    assert_signal((ub_read_options){.channels = "fp2, Fp1"}, "12");
    assert_signal((ub_read_options){.channels = "Fp1-F7"}, "3");
    assert_signal((ub_read_options){.channels = "a\\,b,1"}, "14");
    assert_signal((ub_read_options){.channels = "2-4"}, "234");
    assert_signal((ub_read_options){.channels = "Fp2:EOG left"}, "2345");
    assert_signal((ub_read_options){.channels = "Fp?,Trigger"}, "126");
    assert_signal((ub_read_options){.exclude = "eog*,2"}, "134");
    assert_signal((ub_read_options){.channels = "F*", .exclude = "Fp2"}, "13");
}

TEST(an_item_that_matches_nothing_is_named) {
    assert_refused((ub_read_options){.channels = "Fp1,Cz"}, UNBRAID_BAD_SETTING, "'Cz'");
    assert_refused((ub_read_options){.channels = "Fp1-Fp2"}, UNBRAID_BAD_SETTING, "'Fp1-Fp2'");
    assert_refused((ub_read_options){.exclude = "5-7"}, UNBRAID_BAD_SETTING, "--exclude");
    assert_refused((ub_read_options){.exclude = "*"}, UNBRAID_BAD_DATA, "no signal");
}

TEST(a_model_takes_its_channels_by_name) {
    unbraid_model model = {.channels = 3, .channel_names = (char *[]){"EOG left", "FP1.", "Fp2"}};
    assert_signal((ub_read_options){.model = &model}, "512");
    model.channel_names[2] = "Cz";
    assert_refused((ub_read_options){.model = &model}, UNBRAID_BAD_MODEL, "Cz");
    model.channel_names = NULL;
    assert_refused((ub_read_options){.model = &model}, UNBRAID_BAD_MODEL, "3 channels");
    assert_signal((ub_read_options){.model = &model, .channels = "1-3"}, "123");
}

TEST(names_tell_types) {
    static const struct {
        const char *name;
        ub_channel_type type;
    } CASES[] = {{"Status", UB_TRIGGER},
                 {"STI 014", UB_TRIGGER},
                 {"Event marker", UB_TRIGGER},
                 {"Marker0", UB_TRIGGER},
                 {"Time (s)", UB_CLOCK},
                 {"Sample Index", UB_COUNTER},
                 {"Unnamed: 0", UB_COUNTER},
                 {"EEG T3", UB_EEG},
                 {"VEOG", UB_EOG},
                 {"Ekg1", UB_ECG},
                 {"MEG 0111", UB_MEG},
                 {"EXG Channel 0", UB_EEG},
                 {"EEG.Counter", UB_COUNTER},
                 {"EEG.MarkerHardware", UB_TRIGGER},
                 {"EEG.RawCq", UB_DEVICE},
                 {"POW.AF3.Theta", UB_DERIVED},
                 {"GYROX", UB_MOTION},
                 {"TIME_STAMP_ms", UB_CLOCK},
                 {"Accuracy", UB_SIGNAL},
                 {"T7", UB_SIGNAL},
                 {"Sample 2", UB_SIGNAL},
                 {"Trigeminal", UB_SIGNAL},
                 {"Stimulator current", UB_SIGNAL},
                 {"", UB_SIGNAL}};
    for (size_t i = 0; i < sizeof CASES / sizeof *CASES; i++) {
        assert_string_equal(ub_channel_type_name(ub_type_from_name(CASES[i].name)),
                            ub_channel_type_name(CASES[i].type));
    }
}

TEST(names_become_unique) {
    ub_recording *recording = NULL;
    assert_int_equal(read_text("a,a,a#2,,b\n1.5,2,3,4,5\n", NULL, &recording, NULL), UNBRAID_OK);
    const char *const expected[] = {"a", "a#2", "a#2#2", "ch3", "b"};
    for (size_t c = 0; c < 5; c++) {
        assert_string_equal(recording->data.channel_names[c], expected[c]);
    }
    ub_recording_free(recording);
}

int main(void) {
    const struct CMUnitTest tests[] = {SCRATCH_TEST(lists_take_names_patterns_numbers_and_ranges),
                                       SCRATCH_TEST(an_item_that_matches_nothing_is_named),
                                       SCRATCH_TEST(a_model_takes_its_channels_by_name),
                                       cmocka_unit_test(names_tell_types),
                                       SCRATCH_TEST(names_become_unique)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
