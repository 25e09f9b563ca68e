/* Recovery of known mixtures with no options. Bounds lie some dB under the statistical limit. */
#include <string.h>

#include "check.h"
#include "mixtures.h"

TEST(every_kind_of_source_is_recovered) {
    static const struct {
        const char *kinds;
        double sir;
    } cases[] = {{"LLLL", 28}, {"UUUU", 32}, {"EEE", 35},  {"BBBB", 70}, {"AAAA", 30},
                 {"SSSS", 40}, {"OOOO", 35}, {"MMMM", 45}, {"TTT", 55},  {"LUEASMG", 25}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        mixture own = make_mixture(cases[i].kinds, strlen(cases[i].kinds), 8000, i);
        assert_at_least(separate_and_free(&own, NULL), cases[i].sir);
    }
}

TEST(the_edges_of_bounded_sources_are_used) {
    enum { DRAWS = 24 };
    double mean = 0;
    for (uint64_t seed = 0; seed < DRAWS; seed++) {
        mixture own = make_mixture("UUUU", 4, 8000, 200 + seed);
        mean += separate_and_free(&own, NULL) / DRAWS;
    }
    assert_at_least(mean, 43); /* blurred edges give 41 */
}

TEST(many_sources_are_recovered) {
    mixture own = make_mixture("LULULULULULULULULULULULULULULULULU", 34, 9000, 1);
    assert_at_least(separate_and_free(&own, NULL), 21);
}

TEST(sizes_are_those_of_the_sources) {
    mixture own = make_mixture("SAM", 3, 12000, 2);
    unbraid_model *model = fit(&own, NULL);
    static const size_t states[] = {3, 1, 3};
    static const size_t orders[] = {2, 2, 0};
    for (size_t i = 0; i < 3; i++) {
        size_t output = 0;
        interference(&own, model, i, &output);
        assert_int_equal(model->source[output].chain.states, states[i]);
        assert_int_equal(model->source[output].order, orders[i]);
        assert_true(model->source[output].shared_filter);
    }
    assert_false(model->fit.noise_corrected);
    unbraid_model_free(model);
    ub_release(&own.arena);
}

TEST(the_correction_removes_the_bias_of_noise) {
    mixture own = make_mixture("SSSS", 4, 30000, 3);
    remix(&own, 0.25);
    unbraid_settings settings = unbraid_default_settings();
    unbraid_model *corrected = fit(&own, &settings);
    settings.noise_correction = 0;
    unbraid_model *plain = fit(&own, &settings);
    assert_true(corrected->fit.noise_corrected);
    assert_int_equal(corrected->fit.outcome, UNBRAID_CONVERGED);
    assert_at_least(worst_sir(&own, corrected), 38);
    assert_at_least(worst_sir(&own, corrected) - worst_sir(&own, plain), 8);
    unbraid_model_free(corrected);
    unbraid_model_free(plain);
    ub_release(&own.arena);
}

/* Each source plays notes of random pitch: far more spectra than it can have states. */
TEST(melodies_are_sharpened_on_their_spectrograms) {
    enum { SAMPLES = 32000, NOTE = 900 };
    mixture own = make_mixture("GGG", 3, SAMPLES, 8);
    double pitches[3][6] = {0};
    for (size_t i = 0; i < SAMPLES * 3; i++) {
        own.truth[i] *= 0.03;
        for (size_t k = 0; k < 6; k++) {
            const size_t t = i / 3;
            pitches[i % 3][k] = t % NOTE == 0 ? 3 * ub_uniform(&own.random) : pitches[i % 3][k];
            own.truth[i] +=
                sin(M_PI * (double)(t % NOTE) / NOTE) * sin(pitches[i % 3][k] * (double)t);
        }
    }
    remix(&own, 0);
    unbraid_settings settings = unbraid_default_settings();
    settings.model = UNBRAID_MODEL_INDEPENDENT;
    unbraid_model *sharpened = fit(&own, &settings);
    settings.order = 16;
    unbraid_model *plain = fit(&own, &settings);
    assert_true(has_note(sharpened, "Sharpened") && !has_note(plain, "Sharpened"));
    assert_at_least(worst_sir(&own, sharpened) - worst_sir(&own, plain), 6);
    unbraid_model_free(sharpened);
    unbraid_model_free(plain);
    ub_release(&own.arena);
}

static void check_prediction(const char *kinds, double noise) {
    enum { DRAWS = 24 };
    double seen[4] = {0};
    double predicted[4] = {0};
    for (uint64_t seed = 0; seed < DRAWS; seed++) {
        mixture own = make_mixture(kinds, 4, 3000, 100 + seed);
        remix(&own, noise);
        unbraid_model *model = fit(&own, NULL);
        for (size_t i = 0; i < 4; i++) {
            size_t output = 0;
            seen[i] += interference(&own, model, i, &output);
            predicted[i] += pow(10, -model->fit.predicted_sir[output] / 10);
        }
        unbraid_model_free(model);
        ub_release(&own.arena);
    }
    for (size_t i = 0; i < 4; i++) {
        assert_close(10 * log10(predicted[i] / seen[i]), 0, 3);
    }
}

TEST(predicted_sir_is_the_mean_over_draws) {
    check_prediction("LASO", 0);
    check_prediction("SSSS", 0.15);
}

TEST(white_gaussian_sources_form_a_group) {
    mixture own = make_mixture("GLGS", 4, 8000, 4);
    unbraid_model *model = fit(&own, NULL);
    size_t outputs[2] = {0};
    assert_at_most(interference(&own, model, 1, &outputs[0]), 0.01);
    assert_at_most(interference(&own, model, 3, &outputs[1]), 0.01);
    for (size_t i = 0; i < 4; i++) {
        size_t companions = 0;
        for (size_t j = 0; j < 4; j++) {
            companions += j != i && model->fit.groups[j] == model->fit.groups[i];
        }
        const bool separable = i == outputs[0] || i == outputs[1];
        assert_int_equal(companions, separable ? 0 : 1);
        assert_true(separable == (model->fit.predicted_sir[i] > 15));
    }
    assert_true(has_note(model, "cannot be told apart"));
    unbraid_model_free(model);
    ub_release(&own.arena);
}

TEST(noise_directions_are_dropped_but_a_weak_source_stays) {
    mixture own = make_mixture("LSAU", 9, 10000, 5);
    for (size_t c = 0; c < 9; c++) {
        own.mixing[c * 4] *= 0.05;
    }
    remix(&own, 0.02);
    assert_at_least(separate_and_free(&own, NULL), 15);
}

TEST(a_few_sources_are_found_among_more_channels_than_samples) {
    mixture own = make_mixture("LLUB", 700, 600, 9);
    remix(&own, 0.1);
    unbraid_settings settings = unbraid_default_settings();
    settings.sources = 4;
    unbraid_model *model = fit(&own, &settings);
    assert_at_least(worst_sir(&own, model), 17);
    unbraid_model_free(model);

    remix(&own, 0);
    settings.sources = 5;
    unbraid_error error;
    assert_int_equal(unbraid_fit(&own.data, &settings, &model, &error), UNBRAID_BAD_DATA);
    assert_non_null(strstr(error.message, "rank 4"));
    ub_release(&own.arena);
}

TEST(echoes_make_the_fit_distrust_time) {
    mixture own = make_mixture("SSSS", 4, 10000, 6);
    for (size_t t = 10000 - 1; t >= 7; t--) {
        for (size_t c = 0; c < 4; c++) {
            own.values[t * 4 + c] += 0.6 * own.truth[(t - 7) * 4 + (c + 1) % 4];
        }
    }
    unbraid_model *model = fit(&own, NULL);
    assert_true(has_note(model, "densities alone"));
    for (size_t i = 0; i < 4; i++) {
        const unbraid_chain *chain = &model->source[i].chain;
        assert_int_equal(model->source[i].order, 0);
        /* The chain is fitted afterwards, and finds that states persist. */
        assert_at_least(chain->transitions[0], chain->initial[0] + 0.1);
    }
    unbraid_model_free(model);
    ub_release(&own.arena);
}

TEST(order_sign_and_scale_do_not_depend_on_the_channels) {
    mixture own = make_mixture("SLU", 3, 6000, 7);
    unbraid_model *first = fit(&own, NULL);
    for (size_t t = 0; t < 6000; t++) {
        const double kept = own.values[t * 3];
        own.values[t * 3] = 1e6 * own.values[t * 3 + 2];
        own.values[t * 3 + 2] = kept;
    }
    unbraid_model *second = fit(&own, NULL);
    double shares = 0;
    for (size_t i = 0; i < 3; i++) {
        assert_close(second->mixing[3 + i], first->mixing[3 + i], 0.02);
        assert_close(second->mixing[6 + i], first->mixing[i], 0.02);
        assert_at_least(first->fit.variance_share[i], i < 2 ? first->fit.variance_share[i + 1] : 0);
        shares += first->fit.variance_share[i];
    }
    assert_close(shares, 1, 0.03);
    unbraid_model_free(first);
    unbraid_model_free(second);
    ub_release(&own.arena);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_kind_of_source_is_recovered),
        cmocka_unit_test(the_edges_of_bounded_sources_are_used),
        cmocka_unit_test(many_sources_are_recovered),
        cmocka_unit_test(sizes_are_those_of_the_sources),
        cmocka_unit_test(the_correction_removes_the_bias_of_noise),
        cmocka_unit_test(melodies_are_sharpened_on_their_spectrograms),
        cmocka_unit_test(predicted_sir_is_the_mean_over_draws),
        cmocka_unit_test(white_gaussian_sources_form_a_group),
        cmocka_unit_test(noise_directions_are_dropped_but_a_weak_source_stays),
        cmocka_unit_test(a_few_sources_are_found_among_more_channels_than_samples),
        cmocka_unit_test(echoes_make_the_fit_distrust_time),
        cmocka_unit_test(order_sign_and_scale_do_not_depend_on_the_channels),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
