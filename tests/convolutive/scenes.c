#include "scenes.h"

scene draw_changed(int sources, int channels, double seconds, uint64_t seed,
                   void (*change)(unbraid_model *truth)) {
    scene room = {0};
    assert_int_equal(unbraid_preset_model("room", sources, channels, seed, &room.truth, NULL), 0);
    if (change != NULL) {
        change(room.truth);
    }
    const size_t samples = (size_t)(seconds * room.truth->rate);
    room.mixture = UB_NEW(&room.arena, samples * (size_t)channels, double);
    room.sources = UB_NEW(&room.arena, samples * (size_t)sources, double);
    room.states = UB_NEW(&room.arena, samples * (size_t)sources, int16_t);
    room.data = (unbraid_data){room.mixture,     UNBRAID_FLOAT64,          samples,
                               (size_t)channels, .rate = room.truth->rate, .audio = true};
    unbraid_settings settings = unbraid_default_settings();
    settings.seed = seed;
    const unbraid_draw draw = {
        .mixture = {room.mixture}, .sources = {room.sources}, .states = room.states};
    assert_int_equal(unbraid_sample(room.truth, samples, &settings, &draw, NULL), 0);
    return room;
}

scene draw_room(int sources, int channels, double seconds, uint64_t seed) {
    return draw_changed(sources, channels, seconds, seed, NULL);
}

void free_scene(scene *room) {
    unbraid_model_free(room->truth);
    ub_release(&room->arena);
}

unbraid_settings with_sources(int sources) {
    unbraid_settings settings = unbraid_default_settings();
    settings.sources = sources;
    return settings;
}

unbraid_model *fit_room(const scene *room, unbraid_settings settings) {
    unbraid_model *model = NULL;
    unbraid_error error = {0};
    (void)unbraid_fit(&room->data, &settings, &model, &error);
    assert_string_equal(error.message, "");
    assert_int_equal(model->kind, UNBRAID_MODEL_CONVOLUTIVE);
    return model;
}

double *sources_of(scene *room, const unbraid_model *model) {
    double *sources = UB_NEW(&room->arena, room->data.samples * model->sources, double);
    const unbraid_outputs outputs = {.sources = {sources}};
    assert_int_equal(unbraid_apply(model, &room->data, NULL, &outputs, NULL), 0);
    return sources;
}

unbraid_quality quality_of(scene *room, const unbraid_model *model, unbraid_match *matches) {
    const size_t samples = room->data.samples;
    const size_t n = room->truth->sources;
    assert_int_equal(model->sources, n);
    const unbraid_outputs outputs = {.sources = {UB_NEW(&room->arena, samples * n, double)},
                                     .states = UB_NEW(&room->arena, samples * n, int16_t)};
    assert_int_equal(unbraid_apply(model, &room->data, NULL, &outputs, NULL), 0);
    const unbraid_separation truth = {.sources = {room->sources, .samples = samples, .channels = n},
                                      .states = room->states,
                                      .chains = n};
    const unbraid_separation result = {
        .sources = {outputs.sources.values, .samples = samples, .channels = n},
        .states = outputs.states,
        .chains = n,
        .taps = 128};
    unbraid_scores scores;
    assert_int_equal(unbraid_score(&truth, &result, &scores, matches, NULL), 0);
    return scores.mean;
}

double agreement(size_t samples, const double *truth, size_t truth_stride, const double *estimate,
                 size_t stride) {
    double power = 0;
    double error = 0;
    for (size_t t = 0; t < samples; t++) {
        power += pow(truth[t * truth_stride], 2);
        error += pow(truth[t * truth_stride] - estimate[t * stride], 2);
    }
    return 10 * log10(power / error);
}
