/* Recordings with flaws, and requests that cannot be met. */
#include <string.h>

#include "base/random.h"
#include "scenes.h"

static bool notes_say(const unbraid_model *model, const char *words) {
    bool found = false;
    for (size_t i = 0; i < model->fit.note_count; i++) {
        found |= strstr(model->fit.notes[i], words) != NULL;
    }
    return found;
}

static void refuses(const unbraid_data *data, int sources, const char *cause) {
    unbraid_settings settings = with_sources(sources);
    settings.model = UNBRAID_MODEL_CONVOLUTIVE;
    unbraid_model *model = NULL;
    unbraid_error error = {0};
    assert_int_not_equal(unbraid_fit(data, &settings, &model, &error), 0);
    assert_non_null(strstr(error.message, cause));
    assert_null(model);
}

/* Two working microphones, among a silent one before them, a hissing one and a copy. */
TEST(dead_and_copied_microphones_are_left_out_and_still_cleaned) {
    scene room = draw_room(2, 2, 5, 1);
    const size_t samples = room.data.samples;
    double *wide = UB_NEW(&room.arena, 5 * samples, double);
    double *cleaned = UB_NEW(&room.arena, 5 * samples, double);
    ub_random random = ub_random_stream(0, 0);
    for (size_t t = 0; t < samples; t++) {
        const double *pair = room.mixture + 2 * t;
        memcpy(wide + 5 * t,
               (double[]){0.25, pair[0], 1e-4 * ub_gaussian(&random), -2 * pair[0], 0.01 * pair[1]},
               sizeof(double[5]));
    }
    room.data.values = wide;
    room.data.channels = 5;
    unbraid_model *model = fit_room(&room, unbraid_default_settings());
    assert_true(notes_say(model, "Channel 0 is dead") && notes_say(model, "Channel 2 is dead"));
    assert_true(notes_say(model, "Channel 3 is a copy") && !notes_say(model, "Channel 4"));
    assert_at_least(quality_of(&room, model, NULL).sdr, 10);
    assert_int_equal(unbraid_clean(model, &room.data, (bool[]){true, false}, NULL,
                                   (unbraid_buffer){.values = cleaned}, NULL),
                     0);
    for (size_t t = 0; t < samples; t++) {
        assert_close(cleaned[5 * t], 0.25, 1e-9);
        assert_close(cleaned[5 * t + 3], -2 * cleaned[5 * t + 1], 1e-5);
    }
    unbraid_model_free(model);
    free_scene(&room);
}

TEST(clipping_gaps_pauses_and_units_do_not_spoil_the_rest) {
    scene room = draw_room(2, 2, 6, 2);
    for (size_t i = 0; i < 2 * room.data.samples; i++) {
        const bool paused = i < RATE;
        room.mixture[i] = paused ? 0 : 1e-40 * fmin(fmax(room.mixture[i], -0.16), 0.16);
        room.sources[i] *= !paused;
    }
    const size_t gap = 3 * RATE;
    room.mixture[2 * gap + 1] = NAN;
    unbraid_model *model = fit_room(&room, unbraid_default_settings());
    assert_true(notes_say(model, "clipped") && notes_say(model, "1 missing"));
    assert_at_least(quality_of(&room, model, NULL).sdr, 10);
    const double *sources = sources_of(&room, model);
    for (size_t i = 0; i < 2 * room.data.samples; i++) {
        assert_int_equal(isnan(sources[i]) != 0, i / 2 == gap);
    }
    unbraid_model_free(model);
    free_scene(&room);
}

TEST(what_cannot_be_parted_is_refused_with_its_cause) {
    scene room = draw_room(2, 2, 1, 3);
    unbraid_data data = room.data;
    refuses(&data, 17, "up to 16 sources");
    data.rate = 0;
    refuses(&data, 2, "needs the sampling rate");
    data.rate = 250;
    refuses(&data, 2, "not 250");
    data = room.data;
    data.samples = 4000;
    refuses(&data, 2, "this has 0.25 s");
    data = room.data;
    data.channels = 1;
    refuses(&data, UNBRAID_AUTO, "mono");
    for (size_t t = 0; t < room.data.samples; t++) {
        room.mixture[2 * t + 1] = room.mixture[2 * t];
    }
    refuses(&room.data, 2, "dead or copies");
    memset(room.mixture, 0, 2 * room.data.samples * sizeof(double));
    refuses(&room.data, 2, "silent");
    free_scene(&room);
}

static bool stop_at(const unbraid_progress *progress, void *calls) {
    (void)progress;
    return (*(int *)calls)-- > 0;
}

TEST(an_interrupted_fit_gives_a_model_that_works) {
    scene room = draw_room(2, 2, 1, 4);
    for (int stop = 1; stop < 30; stop += 7) {
        int calls = stop;
        unbraid_settings settings = with_sources(2 + stop % 2);
        settings.model = UNBRAID_MODEL_CONVOLUTIVE;
        settings.progress = stop_at;
        settings.progress_context = &calls;
        unbraid_model *model = fit_room(&room, settings);
        assert_int_equal(model->fit.outcome, UNBRAID_INTERRUPTED);
        const double *sources = sources_of(&room, model);
        double *sum = UB_NEW(&room.arena, room.data.samples, double);
        for (size_t i = 0; i < room.data.samples * model->sources; i++) {
            sum[i / model->sources] += sources[i];
        }
        assert_at_least(agreement(room.data.samples, room.mixture, 2, sum, 1), 30);
        unbraid_model_free(model);
    }
    free_scene(&room);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(dead_and_copied_microphones_are_left_out_and_still_cleaned),
        cmocka_unit_test(clipping_gaps_pauses_and_units_do_not_spoil_the_rest),
        cmocka_unit_test(what_cannot_be_parted_is_refused_with_its_cause),
        cmocka_unit_test(an_interrupted_fit_gives_a_model_that_works),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
