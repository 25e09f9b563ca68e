/* Fits through the public interface. */
#include <string.h>

#include "check.h"
#include "model/model.h"
#include "reference.h"

static const recipe SQUARE = {2, {3, 2}, 1500, 0.8, 0.5, .seed = 11, .white = true};
static const recipe TALL = {6, {2, 4, 3}, 1500, 0.8, .seed = 12, .white = true};

static unbraid_model *disturbed(recipe plan) {
    unbraid_model *model = random_model(plan);
    for (size_t i = 0; i < model->channels * model->sources; i++) {
        model->mixing[i] += 0.15 * sin(7 * (double)i + 1);
    }
    return model;
}

static double true_likelihood(scene *made, const unbraid_model *model) {
    return infer_by_library(made, model, UNBRAID_ALGORITHM_EM, 1).log_likelihood;
}

TEST(every_algorithm_recovers_the_sources_blind) {
    for (size_t i = 0; i < 18; i++) {
        recipe plan = i < 12 ? TALL : SQUARE;
        plan.channels = i < 6 ? 4 : plan.channels;
        plan.holes = i % 2 ? 0.05 : 0;
        scene made = random_scene(plan);
        int states[MOST_SOURCES];
        unbraid_settings settings = sized_for(&made, states);
        settings.algorithm = (unbraid_algorithm)(i % 6);
        settings.restarts = 3;
        unbraid_model *model = fit_scene(&made, &settings);
        assert_int_equal(model->fit.outcome, UNBRAID_CONVERGED);
        assert_int_equal(model->fit.algorithm, i % 6 ? settings.algorithm : UNBRAID_ALGORITHM_EM);
        assert_close(model->fit.log_likelihood, true_likelihood(&made, model), 0.01);
        assert_recovers(&made, model, settings.algorithm == UNBRAID_ALGORITHM_VITERBI ? 2 : 0.7);
        unbraid_model_free(model);
        scene_free(&made);
    }
}

TEST(many_sources_go_one_at_a_time) {
    const unbraid_algorithm algorithms[] = {UNBRAID_ALGORITHM_AUTO, UNBRAID_ALGORITHM_VITERBI,
                                            UNBRAID_ALGORITHM_METROPOLIS};
    const recipe plan = {16,           {3, 3, 3, 3, 3, 3, 3, 3, 3, 3, 3, 3}, 600, 0.9, .seed = 13,
                         .white = true};
    scene made = random_scene(plan);
    unbraid_model *init = disturbed(plan);
    for (size_t i = 0; i < 3; i++) {
        unbraid_settings settings = factorial_settings();
        settings.algorithm = algorithms[i];
        settings.init = init;
        settings.iterations = 40;
        settings.noise = UNBRAID_FORM_ISOTROPIC;
        unbraid_model *model = fit_scene(&made, &settings);
        assert_true(has_note(model, "531441 joint states") && has_note(model, "lower bound"));
        assert_recovers(&made, model, 1.5);
        for (size_t k = 1; i < 2 && k < model->fit.history_length; k++) {
            assert_at_least(model->fit.history[k], model->fit.history[k - 1] - 2e-5);
        }
        unbraid_model_free(model);
    }
    unbraid_settings settings = factorial_settings();
    settings.algorithm = UNBRAID_ALGORITHM_EM;
    settings.init = init;
    unbraid_model *model = NULL;
    unbraid_error error;
    assert_int_equal(unbraid_fit(&made.data, &settings, &model, &error), UNBRAID_TOO_LARGE);
    assert_true(strstr(error.message, "531441") && strstr(error.message, "mean-field"));
    unbraid_model_free(init);
    scene_free(&made);
}

TEST(deterministic_algorithms_never_lower_their_objective) {
    const unbraid_algorithm algorithms[] = {UNBRAID_ALGORITHM_EM, UNBRAID_ALGORITHM_VITERBI,
                                            UNBRAID_ALGORITHM_MEAN_FIELD};
    for (uint64_t seed = 0; seed < 24; seed++) {
        const recipe plan = {1 + seed % 4,   {2, 3},      500, 0.6, .holes = seed % 5 ? 0 : 0.1,
                             .segment = 200, .seed = seed};
        scene made = random_scene(plan);
        unbraid_model *init = disturbed(plan);
        unbraid_settings settings = factorial_settings();
        settings.algorithm = algorithms[seed % 3];
        settings.noise = UNBRAID_FORM_FULL + seed / 8;
        settings.init = init;
        settings.iterations = 25;
        settings.tolerance = 0;
        unbraid_model *model = fit_scene(&made, &settings);
        assert_int_equal(model->fit.history_length, 25);
        for (size_t i = 1; i < 25; i++) {
            assert_at_least(model->fit.history[i], model->fit.history[i - 1] - 2e-6);
        }
        assert_at_least(model->fit.history[24], model->fit.history[0] + 1e-3);
        unbraid_model_free(model);
        unbraid_model_free(init);
        scene_free(&made);
    }
}

TEST(annealing_ends_at_the_peak_that_em_finds) {
    scene made = random_scene(SQUARE);
    unbraid_model *init = disturbed(SQUARE);
    unbraid_settings settings = factorial_settings();
    settings.init = init;
    settings.anneal = true;
    settings.tolerance = 0.003;
    unbraid_model *exact = fit_scene(&made, &settings);
    settings.algorithm = UNBRAID_ALGORITHM_METROPOLIS;
    unbraid_model *annealed = fit_scene(&made, &settings);
    assert_int_equal(annealed->fit.outcome, UNBRAID_CONVERGED);
    assert_close(annealed->fit.history[annealed->fit.iterations - 1],
                 exact->fit.history[exact->fit.iterations - 1], 0.05 / 1500);
    unbraid_model_free(annealed);
    unbraid_model_free(exact);
    unbraid_model_free(init);
    scene_free(&made);
}

TEST(the_mixing_moves_however_low_the_noise) {
    recipe plan = SQUARE;
    plan.noise = 1e-8;
    scene made = random_scene(plan);
    unbraid_model *init = disturbed(plan);
    unbraid_settings settings = factorial_settings();
    settings.init = init;
    settings.fix = UNBRAID_FIX_NOISE;
    settings.iterations = 40;
    unbraid_model *model = fit_scene(&made, &settings);
    assert_int_equal(model->fit.outcome, UNBRAID_CONVERGED);
    assert_at_least(model->fit.log_likelihood, true_likelihood(&made, made.model));
    assert_at_most(score_model(&made, model).index, -28);
    unbraid_model_free(model);
    unbraid_model_free(init);
    scene_free(&made);
}

/* At the MAP estimate, the likelihood's slope in each entry balances the prior's. */
TEST(the_prior_on_the_mixing_gives_the_map_estimate) {
    scene made = random_scene(SQUARE);
    unbraid_model *init = disturbed(SQUARE);
    double variances[] = {1e-4, 1e-5, 1e-3, 10};
    init->mixing_prior_mean = init->mixing;
    init->mixing_prior_variance = variances;
    unbraid_settings settings = factorial_settings();
    settings.init = init;
    settings.fix = UNBRAID_FIX_SOURCES;
    settings.tolerance = 1e-3;
    unbraid_model *model = fit_scene(&made, &settings);
    for (size_t i = 0; i < 4; i++) {
        const double pull = (model->mixing[i] - init->mixing[i]) / variances[i];
        model->mixing[i] += 1e-5;
        const double ahead = infer_densely(&made, model).log_likelihood;
        model->mixing[i] -= 2e-5;
        assert_close((ahead - infer_densely(&made, model).log_likelihood) / 2e-5, pull,
                     1 + 0.01 * fabs(pull));
        model->mixing[i] += 1e-5;
        assert_at_least(fabs(pull), i < 2 ? 50 : 0);
    }
    unbraid_model_free(model);
    unbraid_model_free(init);
    scene_free(&made);
}

TEST(fixed_parts_stay_and_the_others_move) {
    scene made = random_scene(SQUARE);
    unbraid_model *init = disturbed(SQUARE);
    for (unsigned fix = 0; fix < 32; fix++) {
        unbraid_settings settings = factorial_settings();
        settings.algorithm = fix < 16 ? UNBRAID_ALGORITHM_EM : UNBRAID_ALGORITHM_MEAN_FIELD;
        settings.init = init;
        settings.fix = fix % 16;
        settings.iterations = 5;
        unbraid_model *model = fit_scene(&made, &settings);
        const double gaps[] = {
            largest_gap(4, model->mixing, init->mixing),
            largest_gap(4, model->noise_covariance, init->noise_covariance),
            largest_gap(3, model->source->means, init->source->means) +
                largest_gap(3, model->source->variances, init->source->variances) +
                largest_gap(3, model->source->chain.initial, init->source->chain.initial) +
                largest_gap(9, model->source->chain.transitions, init->source->chain.transitions),
            largest_gap(2, model->mean, init->mean)};
        for (unsigned part = 0; part < 4; part++) {
            assert_int_equal(gaps[part] == 0, (fix >> part) & 1U);
        }
        unbraid_model_free(model);
    }
    unbraid_model_free(init);
    scene_free(&made);
}

/* With the chains alone, each must find its own column, in the order given. */
TEST(a_partial_start_is_completed) {
    scene made = random_scene(TALL);
    for (size_t i = 0; i < 2; i++) {
        const unbraid_model init = {.channels = 6,
                                    .sources = 3,
                                    .source = i == 0 ? made.model->source : NULL,
                                    .mixing = i == 1 ? made.model->mixing : NULL};
        int states[MOST_SOURCES];
        unbraid_settings settings = sized_for(&made, states);
        settings.init = &init;
        settings.fix = i == 0 ? UNBRAID_FIX_SOURCES : UNBRAID_FIX_MIXING;
        settings.restarts = 1;
        unbraid_model *model = fit_scene(&made, &settings);
        for (size_t k = 0; k < 18; k++) {
            assert_close(fabs(model->mixing[k]), fabs(made.model->mixing[k]), 0.15);
        }
        assert_recovers(&made, model, 0.3);
        unbraid_model_free(model);
    }
    scene_free(&made);
}

TEST(bic_finds_the_sizes_and_the_form_of_the_noise) {
    for (unbraid_form form = UNBRAID_FORM_FULL; form <= UNBRAID_FORM_ISOTROPIC; form++) {
        const recipe plan = {4, {2, 3}, 1200, 0.8, .seed = 14};
        unbraid_model *truth = random_model(plan);
        for (size_t i = 0; i < 16 && form != UNBRAID_FORM_FULL; i++) {
            truth->noise_covariance[i] = i % 5                           ? 0
                                         : form == UNBRAID_FORM_DIAGONAL ? 0.05 + 0.03 * (double)i
                                                                         : 0.2;
        }
        scene made = scene_of(truth, plan);
        unbraid_settings settings = factorial_settings();
        settings.restarts = 1;
        unbraid_model *model = fit_scene(&made, &settings);
        assert_int_equal(model->sources, 2);
        assert_int_equal(model->source[0].chain.states * model->source[1].chain.states, 6);
        const double *noise = model->noise_covariance;
        assert_int_equal(noise[1] != 0, form == UNBRAID_FORM_FULL);
        assert_int_equal(fabs(noise[0] / noise[15] - 1) < 1e-9, form == UNBRAID_FORM_ISOTROPIC);
        assert_true(has_note(model, unbraid_form_name(form)));
        unbraid_model_free(model);
        scene_free(&made);
    }
}

static void check_broad_states(scene made, double gain_over_full) {
    int states[MOST_SOURCES];
    unbraid_settings settings = sized_for(&made, states);
    settings.restarts = 1;
    settings.algorithm = UNBRAID_ALGORITHM_MEAN_FIELD;
    settings.iterations = 30;
    unbraid_model *model = fit_scene(&made, &settings);
    assert_true(has_note(model, "lower bound"));
    assert_false(has_note(model, "full noise"));
    if (gain_over_full > 0) {
        settings.noise = UNBRAID_FORM_FULL;
        unbraid_model *full = fit_scene(&made, &settings);
        assert_at_least(score_model(&made, model).mean.sdr,
                        score_model(&made, full).mean.sdr + gain_over_full);
        unbraid_model_free(full);
    } else {
        assert_recovers(&made, model, 3);
    }
    unbraid_model_free(model);
    scene_free(&made);
}

/* Mean field's bound is tightest where all variance is called noise, which must not decide. */
TEST(broad_states_survive_mean_field) {
    const recipe plan = {
        14, {2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2}, 1500, 0.9, 0.1, .seed = 17, .white = true};
    check_broad_states(random_scene(plan), 0.3);
    unbraid_model *truth = random_model(plan);
    for (size_t i = 0; i < truth->channels * truth->sources; i++) {
        truth->mixing[i] = 0.3 * truth->mixing[i] + (i % (truth->sources + 1) == 0 ? 0.7 : 0);
    }
    check_broad_states(scene_of(truth, plan), 0);
}

TEST(more_sources_than_channels_are_separated) {
    scene made = random_scene((recipe){2, {2, 2, 2}, 2000, 0.95, 0.1, .seed = 15});
    int states[MOST_SOURCES];
    const unbraid_settings settings = sized_for(&made, states);
    unbraid_model *model = fit_scene(&made, &settings);
    assert_at_least(model->fit.log_likelihood, true_likelihood(&made, made.model));
    assert_recovers(&made, model, 0.7);
    unbraid_model_free(model);
    scene_free(&made);
}

TEST(threads_change_no_fit) {
    scene made =
        random_scene((recipe){3, {2, 3}, 9000, 0.8, .holes = 0.02, .segment = 4000, .seed = 16});
    for (unbraid_algorithm algorithm = UNBRAID_ALGORITHM_EM;
         algorithm <= UNBRAID_ALGORITHM_MEAN_FIELD; algorithm++) {
        int states[MOST_SOURCES];
        unbraid_settings settings = sized_for(&made, states);
        settings.algorithm = algorithm;
        settings.iterations = 4;
        settings.restarts = 2;
        unbraid_model *one = fit_scene(&made, &settings);
        settings.threads = 3;
        unbraid_model *three = fit_scene(&made, &settings);
        assert_memory_equal(one->mixing, three->mixing, 6 * sizeof(double));
        assert_close(one->fit.log_likelihood, three->fit.log_likelihood, 0);
        unbraid_model_free(one);
        unbraid_model_free(three);
    }
    scene_free(&made);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_algorithm_recovers_the_sources_blind),
        cmocka_unit_test(many_sources_go_one_at_a_time),
        cmocka_unit_test(deterministic_algorithms_never_lower_their_objective),
        cmocka_unit_test(annealing_ends_at_the_peak_that_em_finds),
        cmocka_unit_test(the_mixing_moves_however_low_the_noise),
        cmocka_unit_test(the_prior_on_the_mixing_gives_the_map_estimate),
        cmocka_unit_test(fixed_parts_stay_and_the_others_move),
        cmocka_unit_test(a_partial_start_is_completed),
        cmocka_unit_test(bic_finds_the_sizes_and_the_form_of_the_noise),
        cmocka_unit_test(broad_states_survive_mean_field),
        cmocka_unit_test(more_sources_than_channels_are_separated),
        cmocka_unit_test(threads_change_no_fit),
    };
#ifdef __SANITIZE_THREAD__
    /* The others take minutes there, on the same threaded paths. */
    cmocka_set_test_filter("threads_*");
#endif
    return cmocka_run_group_tests(tests, NULL, NULL);
}
