/* Whole fits on simulated rooms. */
#include <string.h>

#include "convolutive/room.h"
#include "scenes.h"

/* The loudest source is first, and each has the share of the first channel that the model gives. */
static void check_shares(scene *room, const unbraid_model *model) {
    const double *sources = sources_of(room, model);
    for (size_t j = 0; j < model->sources; j++) {
        double own = 0;
        double all = 0;
        for (size_t t = 0; t < room->data.samples; t++) {
            own += pow(sources[t * model->sources + j], 2);
            all += pow(room->mixture[t * model->channels], 2);
        }
        assert_close(own / all, model->fit.variance_share[j], 0.005);
        assert_at_most(model->fit.variance_share[j], model->fit.variance_share[ub_max(j, 1) - 1]);
    }
}

TEST(talkers_are_counted_parted_and_timed) {
    const struct {
        int sources, channels;
        double least_sdr;
    } cases[] = {{2, 2, 12}, {3, 3, 8}, {2, 4, 12}, {1, 3, 14}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        scene room = draw_room(cases[i].sources, cases[i].channels, 6, i);
        unbraid_model *model = fit_room(&room, unbraid_default_settings());
        const unbraid_quality quality = quality_of(&room, model, NULL);
        assert_at_least(quality.sdr, cases[i].least_sdr);
        assert_at_least(quality.state_accuracy, 0.78);
        assert_int_equal(model->fit.outcome, UNBRAID_CONVERGED);
        check_shares(&room, model);
        unbraid_model_free(model);
        free_scene(&room);
    }
}

TEST(masks_part_more_talkers_than_microphones) {
    scene room = draw_room(3, 2, 6, 5);
    unbraid_model *model = fit_room(&room, with_sources(3));
    assert_at_least(quality_of(&room, model, NULL).sdr, 6);
    unbraid_model_free(model);
    free_scene(&room);
}

/* Leaves the first talker alone in the room. */
static void silence_the_second(unbraid_model *truth) {
    const size_t size = truth->channels * truth->room->response_length;
    memset(truth->room->responses + size, 0, size * sizeof(double));
}

TEST(sources_have_true_levels_and_cleaning_reaches_every_channel) {
    scene room = draw_room(2, 3, 6, 6);
    scene alone = draw_changed(2, 3, 6, 6, silence_the_second);
    const size_t samples = room.data.samples;
    unbraid_model *model = fit_room(&room, with_sources(2));
    unbraid_match matches[2];
    (void)quality_of(&room, model, matches);
    const double *sources = sources_of(&room, model);
    for (size_t j = 0; j < 2; j++) {
        assert_at_least(agreement(samples, room.sources + j, 2, sources + matches[j].estimate, 2),
                        12);
    }
    bool remove[2] = {false};
    double *cleaned = UB_NEW(&room.arena, 3 * samples, double);
    assert_int_equal(
        unbraid_clean(model, &room.data, remove, NULL, (unbraid_buffer){.values = cleaned}, NULL),
        0);
    assert_memory_equal(cleaned, room.mixture, 3 * samples * sizeof(double));
    remove[matches[1].estimate] = true;
    assert_int_equal(
        unbraid_clean(model, &room.data, remove, NULL, (unbraid_buffer){.values = cleaned}, NULL),
        0);
    for (size_t c = 0; c < 3; c++) {
        assert_at_least(agreement(samples, alone.mixture + c, 3, cleaned + c, 3), 10);
    }
    unbraid_model_free(model);
    free_scene(&room);
    free_scene(&alone);
}

static void cut_responses(unbraid_model *truth, size_t kept) {
    const size_t length = truth->room->response_length;
    for (size_t i = 0; i < truth->sources * truth->channels * length; i++) {
        truth->room->responses[i] *= i % length < kept;
    }
}

static void keep_early_sound(unbraid_model *truth) {
    cut_responses(truth, RATE / 20);
}

/* Makes the late echoes four times as strong. */
static void ring_louder(unbraid_model *truth) {
    const size_t length = truth->room->response_length;
    for (size_t i = 0; i < truth->sources * truth->channels * length; i++) {
        truth->room->responses[i] *= i % length < RATE / 14 ? 1 : 4;
    }
}

TEST(dereverberation_comes_closer_to_the_early_sound) {
    scene room = draw_changed(2, 3, 6, 7, ring_louder);
    scene early = draw_changed(2, 3, 6, 7, keep_early_sound);
    room.sources = early.sources;
    unbraid_settings settings = with_sources(2);
    unbraid_model *plain = fit_room(&room, settings);
    settings.dereverberate = true;
    unbraid_model *dry = fit_room(&room, settings);
    assert_at_least(quality_of(&room, dry, NULL).sdr, quality_of(&room, plain, NULL).sdr + 2);
    unbraid_model_free(plain);
    unbraid_model_free(dry);
    free_scene(&room);
    free_scene(&early);
}

static void keep_no_echo(unbraid_model *truth) {
    const size_t length = truth->room->response_length;
    cut_responses(truth, 0);
    for (size_t i = 0; i < 4; i++) {
        truth->room->responses[i * length] = i % 3 == 0 ? 1 : 0.6;
    }
}

static unbraid_kind kind_chosen(const unbraid_data *data) {
    unbraid_settings settings = unbraid_default_settings();
    unbraid_model *model = NULL;
    settings.iterations = 0;
    assert_int_equal(unbraid_fit(data, &settings, &model, NULL), 0);
    const unbraid_kind kind = model->kind;
    unbraid_model_free(model);
    return kind;
}

TEST(only_audio_with_delays_gets_this_model) {
    scene room = draw_room(2, 2, 2, 8);
    scene matrix = draw_changed(2, 2, 2, 8, keep_no_echo);
    assert_int_equal(kind_chosen(&room.data), UNBRAID_MODEL_CONVOLUTIVE);
    assert_int_not_equal(kind_chosen(&matrix.data), UNBRAID_MODEL_CONVOLUTIVE);
    room.data.audio = false;
    assert_int_not_equal(kind_chosen(&room.data), UNBRAID_MODEL_CONVOLUTIVE);
    /* A square and a saw wave on one clock keep their phases in every bin. */
    for (size_t t = 0; t < matrix.data.samples; t++) {
        const double square = t % 64 < 32 ? 1 : -1;
        const double saw = (double)((t + 9) % 128) / 64 - 1;
        matrix.mixture[2 * t] = square + 0.5 * saw;
        matrix.mixture[2 * t + 1] = 0.3 * square - saw;
    }
    assert_int_not_equal(kind_chosen(&matrix.data), UNBRAID_MODEL_CONVOLUTIVE);
    free_scene(&room);
    free_scene(&matrix);
}

static char *text_of(const unbraid_model *model) {
    char *text = NULL;
    assert_int_equal(unbraid_model_to_json(model, &text, NULL), 0);
    return text;
}

/* A piece with its margins gives what the whole does. */
static void check_piece(scene *room, const unbraid_model *model, const double *whole) {
    const size_t margin = unbraid_model_margin(model);
    const size_t n = model->sources;
    const unbraid_data all = room->data;
    assert_at_least(all.samples, 2 * margin + 1000);
    room->data.values = room->mixture + margin * all.channels;
    room->data.samples -= margin;
    const double *piece = sources_of(room, model);
    assert_at_least(
        agreement((all.samples - 2 * margin) * n, whole + 2 * margin * n, 1, piece + margin * n, 1),
        100);
    room->data = all;
}

TEST(threads_files_and_pieces_change_nothing) {
    for (int sources = 2; sources <= 3; sources++) {
        scene room = draw_room(sources, 2, 8, 9);
        scene start = room;
        start.data.samples = 2 * RATE;
        unbraid_settings settings = with_sources(sources);
        settings.dereverberate = true;
        settings.threads = 1;
        unbraid_model *one = fit_room(&start, settings);
        settings.threads = 3;
        unbraid_model *three = fit_room(&start, settings);
        char *texts[2] = {text_of(one), text_of(three)};
        assert_int_equal(strcmp(texts[0], texts[1]), 0);
        unbraid_model *read = NULL;
        assert_int_equal(unbraid_model_from_json(texts[0], strlen(texts[0]), &read, NULL), 0);
        const double *whole = sources_of(&room, one);
        assert_int_equal(memcmp(whole, sources_of(&room, read),
                                room.data.samples * one->sources * sizeof(double)),
                         0);
        check_piece(&room, one, whole);
        unbraid_text_free(texts[0]);
        unbraid_text_free(texts[1]);
        unbraid_model_free(one);
        unbraid_model_free(three);
        unbraid_model_free(read);
        free_scene(&room);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(talkers_are_counted_parted_and_timed),
        cmocka_unit_test(masks_part_more_talkers_than_microphones),
        cmocka_unit_test(sources_have_true_levels_and_cleaning_reaches_every_channel),
        cmocka_unit_test(dereverberation_comes_closer_to_the_early_sound),
        cmocka_unit_test(only_audio_with_delays_gets_this_model),
        cmocka_unit_test(threads_files_and_pieces_change_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
