/* Awkward recordings, refusals, interruption and failing allocations. */
#include <string.h>

#include "check.h"
#include "reference.h"

static const recipe PLAIN = {3, {2, 3}, 1200, 0.8, 0.3, .seed = 21, .white = true};

static unbraid_model *quick_fit(const scene *made, unbraid_form noise, double highpass) {
    int states[MOST_SOURCES];
    unbraid_settings settings = sized_for(made, states);
    settings.restarts = 2;
    settings.noise = noise;
    settings.highpass = highpass;
    return fit_scene(made, &settings);
}

TEST(offsets_and_units_change_nothing) {
    scene made = random_scene(PLAIN);
    unbraid_model *plain = quick_fit(&made, UNBRAID_FORM_DIAGONAL, 0);
    const inference before = infer_by_library(&made, plain, UNBRAID_ALGORITHM_AUTO, 1);
    const double units[] = {1e-14, 1e9, 1};
    const double offsets[] = {0, -3e9, 1e9};
    for (size_t i = 0; i < 3 * PLAIN.samples; i++) {
        made.values[i] = made.values[i] * units[i % 3] + offsets[i % 3];
    }
    unbraid_model *model = quick_fit(&made, UNBRAID_FORM_DIAGONAL, 0);
    const inference after = infer_by_library(&made, model, UNBRAID_ALGORITHM_AUTO, 1);
    assert_at_most(largest_gap(2 * PLAIN.samples, before.sources, after.sources), 0.02);
    assert_close(model->fit.log_likelihood, plain->fit.log_likelihood - 1200 * log(1e-5), 0.2);
    unbraid_model_free(model);
    unbraid_model_free(plain);
    scene_free(&made);
}

TEST(glitches_and_bad_spans_stay_out_of_the_fit) {
    scene made = random_scene(PLAIN);
    double *clean = UB_COPY(&made.arena, made.values, 3 * PLAIN.samples, double);
    uint8_t *unusable = UB_NEW(&made.arena, PLAIN.samples, uint8_t);
    made.values[3 * 700] = 1e7;
    for (size_t t = 100; t < 160; t++) {
        unusable[t] = 1;
        made.values[3 * t + 1] += 20 * sin((double)t);
    }
    made.data.unusable = unusable;
    unbraid_model *model = quick_fit(&made, UNBRAID_FORM_AUTO, 0);
    assert_int_equal(model->fit.samples, PLAIN.samples - 61);
    assert_true(model->fit.glitch_count == 1 && model->fit.glitches[0] == 700);
    made.data.values = clean;
    assert_recovers(&made, model, 0.3);
    unbraid_model_free(model);
    scene_free(&made);
}

/* A copy makes the noise correlated, and then it cannot be told from the variance within states. */
TEST(flat_copied_and_empty_channels_do_no_harm) {
    for (size_t kind = 0; kind < 3; kind++) {
        scene made = random_scene(PLAIN);
        for (size_t t = 0; t < PLAIN.samples; t++) {
            made.values[3 * t + 2] = NAN;
        }
        const double goal = score_model(&made, made.model).mean.sdr - (kind == 2 ? 1.5 : 0.7);
        for (size_t t = 0; t < PLAIN.samples && kind > 0; t++) {
            made.values[3 * t + 2] = kind == 1 ? 5 : made.values[3 * t] - made.values[3 * t + 1];
        }
        unbraid_model *model = quick_fit(&made, UNBRAID_FORM_AUTO, 0);
        assert_at_least(score_model(&made, model).mean.sdr, goal);
        unbraid_model_free(model);
        scene_free(&made);
    }
}

TEST(a_high_pass_hides_drift_from_fit_and_decoding) {
    recipe plan = PLAIN;
    plan.holes = 0.01;
    scene made = random_scene(plan);

    for (size_t i = 0; i < 3 * plan.samples; i++) {
        made.values[i] += 4 * sin((double)i / 2500 + (double)(i % 3));
    }
    made.data.rate = 1000;
    unbraid_model *model = quick_fit(&made, UNBRAID_FORM_AUTO, 0.7);
    assert_close(model->highpass, 0.7, 0);
    assert_at_least(score_model(&made, model).mean.sdr, 12);
    assert_at_most(score_model(&made, made.model).mean.sdr, 9);
    unbraid_model_free(model);
    scene_free(&made);
}

static void assert_refused(const unbraid_data *data, const unbraid_settings *settings,
                           unbraid_status status, const char *cause) {
    unbraid_model *model = NULL;
    unbraid_error error;
    assert_int_equal(unbraid_fit(data, settings, &model, &error), status);
    assert_null(model);
    assert_non_null(strstr(error.message, cause));
}

TEST(what_cannot_be_fitted_is_refused_by_name) {
    scene made = random_scene(PLAIN);
    unbraid_settings settings = factorial_settings();
    unbraid_data few = made.data;
    few.samples = 5;
    assert_refused(&few, &settings, UNBRAID_BAD_DATA, "too few samples");
    settings.init = made.model;
    settings.states = &(int){4};
    settings.state_counts = 1;
    assert_refused(&made.data, &settings, UNBRAID_BAD_SETTING, "sources[1] of the starting model");
    settings = factorial_settings();
    memset(made.values, 0, 3 * PLAIN.samples * sizeof(double));
    assert_refused(&made.data, &settings, UNBRAID_BAD_DATA, "constant");
    scene_free(&made);
}

TEST(the_shortest_recordings_give_a_model) {
    for (size_t i = 0; i < 12; i++) {
        scene made = random_scene((recipe){1 + i % 2, {2, 2}, 10 + 3 * i, .seed = i});
        unbraid_settings settings = factorial_settings();
        settings.algorithm = (unbraid_algorithm)(i / 2);
        settings.restarts = 2;
        unbraid_model *model = fit_scene(&made, &settings);
        assert_true(isfinite(model->fit.log_likelihood));
        unbraid_model_free(model);
        scene_free(&made);
    }
}

static bool stop_at_zero(const unbraid_progress *progress, void *calls_left) {
    (void)progress;
    return (*(int *)calls_left)-- > 0;
}

TEST(an_interrupted_fit_keeps_its_best_model) {
    scene made = random_scene(PLAIN);
    unbraid_settings settings = factorial_settings();
    settings.progress = stop_at_zero;
    settings.restarts = 2;
    for (int calls = 0; calls < 12; calls += 1 + calls / 3) {
        int calls_left = calls;
        settings.progress_context = &calls_left;
        if (calls == 0) {
            assert_refused(&made.data, &settings, UNBRAID_CANCELLED, "interrupted");
            continue;
        }
        unbraid_model *model = fit_scene(&made, &settings);
        assert_int_equal(model->fit.outcome, UNBRAID_INTERRUPTED);
        assert_close(model->fit.log_likelihood,
                     infer_by_library(&made, model, UNBRAID_ALGORITHM_EM, 1).log_likelihood, 0.01);
        unbraid_model_free(model);
    }
    scene_free(&made);
}

static bool stop_while_sweeping(const unbraid_progress *progress, void *sweeping) {
    *(bool *)sweeping |= strstr(progress->stage, "sweeping") != NULL;
    return !*(bool *)sweeping;
}

TEST(a_sweep_over_many_sources_can_be_interrupted) {
    scene made = random_scene(PLAIN);
    unbraid_settings settings = factorial_settings();
    bool sweeping = false;
    settings.sources = 400;
    settings.progress = stop_while_sweeping;
    settings.progress_context = &sweeping;
    unbraid_model *model = fit_scene(&made, &settings);
    assert_true(sweeping && model->fit.outcome == UNBRAID_INTERRUPTED);
    assert_int_equal(model->fit.iterations, 0);
    unbraid_model_free(model);
    scene_free(&made);
}

/* A third source would fit them better, as more states do. */
TEST(two_tones_are_two_sources) {
    scene made = random_scene((recipe){2, {2, 2}, .samples = 300});
    for (size_t t = 0; t < 300; t++) {
        const double tones[] = {sin(0.05 * (double)t), sin(0.131 * (double)t + 1)};
        made.values[2 * t] = tones[0] + 0.6 * tones[1];
        made.values[2 * t + 1] = tones[1] - 0.4 * tones[0];
    }
    unbraid_settings settings = factorial_settings();
    settings.restarts = 2;
    unbraid_model *model = fit_scene(&made, &settings);
    assert_int_equal(model->sources, 2);
    unbraid_model_free(model);
    scene_free(&made);
}

TEST(combined_parts_describe_the_sum) {
    unbraid_model *parts[] = {random_model((recipe){1, {2, 3}, .seed = 1}),
                              random_model((recipe){1, {2}, .seed = 2}),
                              random_model((recipe){2, {2}, .seed = 3})};
    const unbraid_model *const *list = (const unbraid_model *const *)parts;
    unbraid_model *sum = NULL;
    unbraid_error error;
    assert_int_equal(unbraid_model_combine(list, 2, false, &sum, &error), UNBRAID_OK);
    assert_int_equal(unbraid_model_complete(sum, &error), UNBRAID_OK);
    const unbraid_source *sources[] = {&parts[0]->source[0], &parts[0]->source[1],
                                       parts[1]->source};
    const double gains[] = {parts[0]->mixing[0], parts[0]->mixing[1], parts[1]->mixing[0]};
    double mean = parts[0]->mean[0] + parts[1]->mean[0] - sum->mean[0];
    double variance = parts[0]->noise_covariance[0] + parts[1]->noise_covariance[0];
    for (size_t j = 0; j < 3; j++) {
        mean += gains[j] * sources[j]->means[1] - sum->source[j].means[1];
        variance += gains[j] * gains[j] * sources[j]->variances[1] - sum->source[j].variances[1];
    }
    assert_close(mean, 0, 1e-12);
    assert_close(variance, 0, 1e-12);
    unbraid_model_free(sum);
    assert_int_equal(unbraid_model_combine(list, 3, true, &sum, &error), UNBRAID_BAD_MODEL);
    assert_non_null(strstr(error.message, "part 2 has 2 channels"));
    for (size_t i = 0; i < 3; i++) {
        unbraid_model_free(parts[i]);
    }
}

/* The allocation that is this many from now fails; none if it is negative. */
static long countdown = -1;

void *__real_calloc(size_t count, size_t size);

void *__wrap_calloc(size_t count, size_t size) {
    return countdown >= 0 && countdown-- == 0 ? NULL : __real_calloc(count, size);
}

static unbraid_status fit_and_apply(const scene *made, const unbraid_settings *settings) {
    enum { ROOM = 4096 };
    float values[2][ROOM];
    int16_t states[ROOM];
    const unbraid_outputs outputs = {.sources = {values[0], UNBRAID_FLOAT32},
                                     .states = states,
                                     .posteriors = {values[1], UNBRAID_FLOAT32}};
    unbraid_model *model = NULL;
    unbraid_model *twice = NULL;
    unbraid_status status = unbraid_fit(&made->data, settings, &model, NULL);
    status = status ? status : unbraid_apply(model, &made->data, settings, &outputs, NULL);
    if (status == UNBRAID_OK && model->channels == 1) {
        status =
            unbraid_model_combine((const unbraid_model *[]){model, model}, 2, true, &twice, NULL);
    }
    if (status == UNBRAID_OK && twice != NULL) {
        unbraid_settings total = *settings;
        total.init = twice;
        unbraid_model_free(model);
        status = unbraid_fit(&made->data, &total, &model, NULL);
    }
    unbraid_model_free(twice);
    unbraid_model_free(model);
    return status;
}

/* The sanitizers check that nothing leaks. The choice of sizes repeats itself, so it is sampled. */
TEST(a_failed_allocation_is_reported) {
    for (size_t i = 0; i < 4; i++) {
        scene made =
            random_scene((recipe){i < 3 ? 2 : 1, {2, 2}, 40, 0.7, .holes = 0.05, .seed = 2});
        int states[MOST_SOURCES];
        unbraid_settings settings = i < 3 ? sized_for(&made, states) : factorial_settings();
        settings.algorithm = i == 1   ? UNBRAID_ALGORITHM_GIBBS
                             : i == 2 ? UNBRAID_ALGORITHM_MEAN_FIELD
                                      : UNBRAID_ALGORITHM_AUTO;
        settings.init = i == 1 || i == 2 ? made.model : NULL;
        settings.iterations = 1;
        settings.restarts = i == 0 ? 2 : 1;
        bool failed = true;
        for (long first = 0; failed; first += i == 0 || i == 3 ? 3 : 1) {
            countdown = first;
            const unbraid_status status = fit_and_apply(&made, &settings);
            failed = countdown < 0;
            countdown = -1;
            assert_int_equal(status, failed ? UNBRAID_NO_MEMORY : UNBRAID_OK);
        }
        scene_free(&made);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(offsets_and_units_change_nothing),
        cmocka_unit_test(glitches_and_bad_spans_stay_out_of_the_fit),
        cmocka_unit_test(flat_copied_and_empty_channels_do_no_harm),
        cmocka_unit_test(a_high_pass_hides_drift_from_fit_and_decoding),
        cmocka_unit_test(what_cannot_be_fitted_is_refused_by_name),
        cmocka_unit_test(the_shortest_recordings_give_a_model),
        cmocka_unit_test(an_interrupted_fit_keeps_its_best_model),
        cmocka_unit_test(a_sweep_over_many_sources_can_be_interrupted),
        cmocka_unit_test(two_tones_are_two_sources),
        cmocka_unit_test(combined_parts_describe_the_sum),
        cmocka_unit_test(a_failed_allocation_is_reported),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
