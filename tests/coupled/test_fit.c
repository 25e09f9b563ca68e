/* Whole fits through the public API. */
#include <stdlib.h>
#include <string.h>

#include "draws.h"

enum { SAMPLES = 8000 };

static const char *const presets[] = {"same-spectrum", "common-envelope", "correlated"};

static unbraid_settings coupled(void) {
    return settings_for(UNBRAID_MODEL_COUPLED);
}

static double likelihood_of(const unbraid_model *model, const drawn *recording) {
    double found = NAN;
    assert_ok(unbraid_apply(model, &recording->data, NULL,
                            &(unbraid_outputs){.log_likelihood = &found}, NULL));
    return found;
}

TEST(finds_the_form_sizes_sources_and_regimes) {
    for (uint64_t seed = 0; seed < 6; seed++) {
        drawn recording = draw(presets[seed % 3], 3 + (int)seed / 2, SAMPLES, INFINITY, seed);
        unbraid_model *model = fit(&recording, coupled());
        assert_int_equal(model->fit.outcome, UNBRAID_CONVERGED);
        assert_int_equal(model->innovations, recording.truth->innovations);
        assert_int_equal(model->shared_chain.states, 3);
        assert_false(model->fit.noise_corrected);
        for (size_t i = 0; i < model->sources; i++) {
            assert_int_equal(model->source[i].order, 2);
            assert_int_equal(model->fit.groups[i], i);
        }
        assert_at_least(sir_of(&recording, model), 34);
        assert_close(model->fit.log_likelihood, likelihood_of(model, &recording), 0.1);
        assert_at_least(model->fit.log_likelihood, likelihood_of(recording.truth, &recording) - 40);
        int16_t states[SAMPLES];
        assert_ok(unbraid_apply(model, &recording.data, NULL, &(unbraid_outputs){.states = states},
                                NULL));
        size_t agreed = 0;
        for (size_t t = 0; t < SAMPLES; t++) {
            agreed += states[t] == recording.states[t];
        }
        /* States go by loudness, in which those of same-spectrum tie. */
        assert_at_least(agreed, seed % 3 == 0 ? 0 : 0.97 * SAMPLES);
        unbraid_model_free(model);
        free_drawn(&recording);
    }
}

TEST(takes_the_sizes_and_form_that_are_asked_for) {
    drawn recording = draw("common-envelope", 3, 4000, INFINITY, 1);
    for (int states = 1; states <= 5; states++) {
        unbraid_settings settings = coupled();
        settings.states = &states;
        settings.state_counts = 1;
        settings.order = states - 1;
        settings.restarts = 2;
        settings.innovations = states % 2 ? UNBRAID_FORM_FULL : UNBRAID_FORM_DIAGONAL;
        unbraid_model *model = fit(&recording, settings);
        assert_int_equal(model->shared_chain.states, states);
        assert_int_equal(model->source[2].order, settings.order);
        assert_int_equal(model->innovations, settings.innovations);
        assert_at_least(sir_of(&recording, model), states > 2 ? 35 : -INFINITY);
        unbraid_model_free(model);
    }
    free_drawn(&recording);
}

TEST(threads_change_nothing) {
    for (uint64_t seed = 1; seed < 3; seed++) {
        drawn recording = draw(presets[seed], 4, 30000, 20, seed);
        char *texts[2];
        for (int i = 0; i < 2; i++) {
            unbraid_settings settings = settings_for(UNBRAID_MODEL_AUTO);
            settings.threads = 1 + 2 * i;
            unbraid_model *model = fit(&recording, settings);
            assert_int_equal(model->kind, UNBRAID_MODEL_COUPLED);
            assert_ok(unbraid_model_to_json(model, &texts[i], NULL));
            unbraid_model_free(model);
        }
        assert_string_equal(texts[0], texts[1]);
        unbraid_text_free(texts[0]);
        unbraid_text_free(texts[1]);
        free_drawn(&recording);
    }
}

TEST(noise_is_corrected_under_both_forms) {
    for (uint64_t seed = 0; seed < 3; seed++) {
        drawn recording = draw(presets[seed], 4, SAMPLES, 15, seed);
        unbraid_settings settings = coupled();
        unbraid_model *model = fit(&recording, settings);
        assert_true(model->fit.noise_corrected);
        assert_int_equal(model->innovations, recording.truth->innovations);
        settings.noise_correction = 0;
        assert_at_least(sir_of(&recording, model), sir_with(&recording, settings) + 8);
        unbraid_model_free(model);
        free_drawn(&recording);
    }
}

TEST(predicts_the_interference_within_3_db) {
    enum { DRAWS = 12 };
    for (size_t i = 0; i < 6; i++) {
        double error = 0;
        for (uint64_t seed = 0; seed < DRAWS; seed++) {
            drawn recording =
                draw_from(preset(presets[i % 3], 4, 4, 7), 4000, i < 3 ? INFINITY : 20, seed);
            unbraid_model *model = fit(&recording, coupled());
            error -= sir_of(&recording, model) / DRAWS;
            for (size_t j = 0; j < 4; j++) {
                error += model->fit.predicted_sir[j] / 4 / DRAWS;
            }
            unbraid_model_free(model);
            free_drawn(&recording);
        }
        /* The mean of three squared errors lies 1.6 dB above their mean in dB. */
        assert_close(error + 1.6, 0, 3);
    }
}

TEST(says_which_sources_cannot_be_told_apart) {
    for (uint64_t seed = 0; seed < 4; seed++) {
        unbraid_model *truth = preset(presets[1 + seed % 2], 4, 4, seed);
        memcpy(truth->source[1].filters, truth->source[0].filters, 2 * sizeof(double));
        drawn recording = draw_from(truth, SAMPLES, INFINITY, seed);
        unbraid_model *model = fit(&recording, coupled());
        size_t grouped = 0;
        for (size_t i = 0; i < 4; i++) {
            grouped += model->fit.groups[i] != i;
        }
        assert_int_equal(grouped, 1);
        assert_true(has_note(model, "2 sources cannot be told apart"));
        unbraid_model_free(model);
        free_drawn(&recording);
    }
}

TEST(copes_with_more_channels_segments_and_gaps) {
    drawn recording = draw_from(preset("correlated", 3, 6, 5), SAMPLES, INFINITY, 5);
    size_t lengths[SAMPLES / 100];
    double *shuffled = calloc(SAMPLES * 6, sizeof *shuffled);
    for (size_t i = 0; i < SAMPLES / 100; i++) {
        lengths[i] = 100;
        memcpy(shuffled + i * 600, recording.values + i * 7 % 80 * 600, 600 * sizeof *shuffled);
        shuffled[i * 600 + 300 + i] = NAN;
    }
    recording.data.values = shuffled;
    recording.data.segment_lengths = lengths;
    recording.data.segments = SAMPLES / 100;
    unbraid_model *model = fit(&recording, coupled());
    assert_at_least(sir_of(&recording, model), 38);
    assert_int_equal(model->shared_chain.states, 3);
    assert_int_equal(model->fit.samples, SAMPLES - 80 * (1 + 2 + 2));
    unbraid_model_free(model);
    free(shuffled);
    free_drawn(&recording);
}

static void check_start(const drawn *recording, const unbraid_model *init, unsigned fix) {
    const unbraid_model *truth = recording->truth;
    unbraid_settings settings = settings_for(UNBRAID_MODEL_AUTO);
    settings.init = init;
    settings.fix = fix;
    unbraid_model *model = fit(recording, settings);
    assert_int_equal(model->fit.outcome, UNBRAID_CONVERGED);
    assert_at_least(model->fit.log_likelihood, likelihood_of(truth, recording) - 40);
    /* The sources keep their order, and their scale if that is given. */
    for (size_t i = 0; i < 9; i++) {
        const double slack = fix & UNBRAID_FIX_MIXING ? 1e-12 : 0.08;
        assert_close(fabs(model->mixing[i]), fabs(truth->mixing[i]), slack);
    }
    if (fix & UNBRAID_FIX_SOURCES) {
        assert_memory_equal(model->covariances, truth->covariances, 27 * sizeof(double));
        assert_memory_equal(model->source[1].filters, truth->source[1].filters, 2 * sizeof(double));
        assert_memory_equal(model->shared_chain.transitions, truth->shared_chain.transitions,
                            9 * sizeof(double));
    }
    unbraid_model_free(model);
}

TEST(starts_from_given_parts_and_keeps_fixed_ones) {
    for (uint64_t seed = 1; seed < 3; seed++) {
        drawn recording = draw(presets[seed], 3, SAMPLES, INFINITY, seed);
        unbraid_model part = *recording.truth;
        for (unsigned fix = 0; fix < 4; fix++) {
            check_start(&recording, &part,
                        (fix & 1U ? UNBRAID_FIX_MIXING : 0) | (fix & 2U ? UNBRAID_FIX_SOURCES : 0));
        }
        part.mixing = part.unmixing = NULL;
        check_start(&recording, &part, 0);
        check_start(&recording, &part, UNBRAID_FIX_SOURCES);
        part = (unbraid_model){.kind = UNBRAID_MODEL_COUPLED,
                               .channels = 3,
                               .sources = 3,
                               .mixing = recording.truth->mixing,
                               .unmixing = recording.truth->unmixing};
        check_start(&recording, &part, 0);
        check_start(&recording, &part, UNBRAID_FIX_MIXING);
        free_drawn(&recording);
    }
}

TEST(no_iterations_only_evaluate) {
    drawn recording = draw("correlated", 3, 3000, INFINITY, 3);
    unbraid_settings settings = coupled();
    settings.init = recording.truth;
    settings.iterations = 0;
    unbraid_model *model = fit(&recording, settings);
    assert_close(model->fit.log_likelihood, likelihood_of(recording.truth, &recording), 0.02);
    for (size_t i = 0; i < 27; i++) {
        assert_close(model->covariances[i], recording.truth->covariances[i], 1e-12);
    }
    unbraid_model_free(model);
    free_drawn(&recording);
}

static bool count_down(const unbraid_progress *progress, void *context) {
    int *left = context;
    return progress->fraction <= 0.1 || --*left > 0;
}

TEST(an_interrupted_fit_can_be_resumed) {
    drawn recording = draw("correlated", 3, 3000, INFINITY, 4);
    for (int calls = 1, left = 0; left <= 0; calls += 1 + calls / 3) {
        unbraid_settings settings =
            settings_for(calls % 2 ? UNBRAID_MODEL_COUPLED : UNBRAID_MODEL_AUTO);
        left = calls;
        settings.progress = count_down;
        settings.progress_context = &left;
        unbraid_model *model = fit(&recording, settings);
        assert_int_equal(model->fit.outcome, left > 0 ? UNBRAID_CONVERGED : UNBRAID_INTERRUPTED);
        settings = coupled();
        settings.init = model;
        unbraid_model *resumed = fit(&recording, settings);
        assert_at_least(resumed->fit.log_likelihood, likelihood_of(model, &recording) - 5);
        assert_at_least(sir_of(&recording, resumed), 35);
        unbraid_model_free(resumed);
        unbraid_model_free(model);
    }
    free_drawn(&recording);
}

TEST(tiny_and_degenerate_recordings_give_finite_models) {
    for (uint64_t seed = 0; seed < 24; seed++) {
        const size_t samples = seed < 12 ? 16 + 9 * seed * seed : 2000;
        drawn recording = draw(presets[seed % 3], 1 + (int)seed % 4, samples, INFINITY, seed);
        const size_t n = recording.data.channels;
        for (size_t t = 0; seed >= 12 && t < samples; t++) {
            /* A pure tone, or a channel that falls silent. */
            double *value = recording.values + t * n;
            *value = seed % 3 == 0 ? sin(0.1 * (double)t) : t > 900 ? 0 : *value;
        }
        unbraid_settings settings = coupled();
        settings.innovations = (unbraid_form)(seed / 4 % 3);
        unbraid_model *model = fit(&recording, settings);
        assert_true(isfinite(model->fit.log_likelihood));
        assert_true(isfinite(likelihood_of(model, &recording)));
        unbraid_model_free(model);
        free_drawn(&recording);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(finds_the_form_sizes_sources_and_regimes),
        cmocka_unit_test(takes_the_sizes_and_form_that_are_asked_for),
        cmocka_unit_test(threads_change_nothing),
        cmocka_unit_test(noise_is_corrected_under_both_forms),
        cmocka_unit_test(predicts_the_interference_within_3_db),
        cmocka_unit_test(says_which_sources_cannot_be_told_apart),
        cmocka_unit_test(copes_with_more_channels_segments_and_gaps),
        cmocka_unit_test(starts_from_given_parts_and_keeps_fixed_ones),
        cmocka_unit_test(no_iterations_only_evaluate),
        cmocka_unit_test(an_interrupted_fit_can_be_resumed),
        cmocka_unit_test(tiny_and_degenerate_recordings_give_finite_models)};
#ifdef __SANITIZE_THREAD__
    /* The others take minutes there, on the same threaded paths. */
    cmocka_set_test_filter("threads_*");
#endif
    return cmocka_run_group_tests(tests, NULL, NULL);
}
