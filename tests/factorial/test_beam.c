/* The beam against plain inference, and what is built on it: filters, totals and their shares. */
#include <string.h>

#include "base/linalg.h"
#include "chain/priors.h"
#include "check.h"
#include "model/model.h"
#include "reference.h"

static unbraid_model *parsed(const char *text) {
    char json[2048];
    for (size_t i = 0; i <= strlen(text); i++) {
        json[i] = (char)(text[i] == '\'' ? '"' : text[i]);
    }
    unbraid_model *model = NULL;
    assert_int_equal(unbraid_model_from_json(json, strlen(json), &model, NULL), UNBRAID_OK);
    assert_int_equal(unbraid_model_complete(model, NULL), UNBRAID_OK);
    return model;
}

#define ONE_CHANNEL "{'model': 'factorial', 'noise_covariance': [[1e-6]], "

/* It starts with a spike, which dies away to 120. */
#define FRIDGE                                                                                     \
    "{'name': 'fridge', 'transitions': [[0.97, 0.03], [0.05, 0.95]], 'filters': [[0], [0.8]], "    \
    "'means': [5, 24], 'variances': [0.25, 1], 'onset_means': [5, 170], "                          \
    "'onset_variances': [0.25, 64]}"
#define KETTLE                                                                                     \
    "{'transitions': [[0.99, 0.01], [0.3, 0.7]], 'means': [0, 1500], 'variances': [0.1, 100]}"

TEST(without_filters_a_wide_beam_is_exact) {
    const recipe plans[] = {{1, {2, 3, 2}, 300, 0.8, .holes = 0.1, .segment = 130, .seed = 1},
                            {1, {3, 2}, 9000, 0.9, .seed = 2},
                            {1, {5}, 1, .seed = 3}};
    for (size_t i = 0; i < 3; i++) {
        scene made = random_scene(plans[i]);
        const size_t samples = plans[i].samples;
        const inference truth = infer_densely(&made, made.model);
        const inference found = infer_by_library(&made, made.model, UNBRAID_ALGORITHM_BEAM, 1);
        const inference three = infer_by_library(&made, made.model, UNBRAID_ALGORITHM_BEAM, 3);
        const size_t values = samples * made.model->sources;
        assert_close(found.log_likelihood, truth.log_likelihood, 1e-5 * (double)samples);
        assert_at_most(largest_gap(samples * unbraid_model_states(made.model), found.posteriors,
                                   truth.posteriors),
                       1e-3);
        assert_at_most(largest_gap(values, found.sources, truth.sources), 2e-3);
        assert_at_least(score_path(&made, found.states), score_path(&made, truth.states) - 1e-3);
        assert_close(largest_gap(values, found.sources, three.sources), 0, 0);
        assert_close(found.log_likelihood, three.log_likelihood, 0);
        scene_free(&made);
    }
}

/* With one state each, the samples are jointly Gaussian. Onsets make the first one's law known. */
TEST(filtered_sources_have_the_gaussian_likelihood) {
    enum { SAMPLES = 40 };
    const double gains[] = {2, -0.7};
    const double filters[] = {0.9, -0.5};
    const double variances[] = {0.3, 2};
    scene made = scene_of(
        parsed(
            "{'model': 'factorial', 'noise_covariance': [[0.4]], 'mean': [3], 'mixing': [[2, "
            "-0.7]], 'sources': ["
            "{'filter': [0.9], 'variances': [0.3], 'onset_means': [0], 'onset_variances': [0.3]}, "
            "{'filter': [-0.5], 'variances': [2], 'onset_means': [0], 'onset_variances': [2]}]}"),
        (recipe){.samples = SAMPLES});
    double covariance[SAMPLES * SAMPLES] = {0};
    double centred[2][SAMPLES];
    for (int t = 0; t < SAMPLES; t++) {
        centred[0][t] = centred[1][t] = made.values[t] - 3;
        for (int u = 0; u < SAMPLES; u++) {
            covariance[t * SAMPLES + u] = t == u ? 0.4 : 0;
            for (int i = 0; i < 2 * (1 + (t < u ? t : u)); i++) {
                covariance[t * SAMPLES + u] += pow(gains[i % 2], 2) * variances[i % 2] *
                                               pow(filters[i % 2], t + u - (i - i % 2));
            }
        }
    }
    const inference found = infer_by_library(&made, made.model, UNBRAID_ALGORITHM_AUTO, 1);
    assert_int_equal(ub_blas_enter(NULL), UNBRAID_OK);
    assert_true(ub_cholesky(SAMPLES, covariance));
    ub_cholesky_solve(SAMPLES, covariance, 1, centred[1]);
    assert_close(-2 * found.log_likelihood,
                 ub_dot(SAMPLES, centred[0], centred[1]) +
                     ub_cholesky_log_det(SAMPLES, covariance) + SAMPLES * log(2 * M_PI),
                 1e-3);
    ub_blas_leave();
    scene_free(&made);
}

static unbraid_model *fit_alone(const scene *made, int states) {
    unbraid_settings settings = factorial_settings();
    settings.sources = 1;
    settings.restarts = 3;
    settings.states = states > 0 ? &states : NULL;
    settings.state_counts = states > 0;
    return fit_scene(made, &settings);
}

TEST(a_meter_gives_its_filter_and_its_spike) {
    scene made = scene_of(parsed(ONE_CHANNEL "'mixing': [[1]], 'sources': [" FRIDGE "]}"),
                          (recipe){.samples = 3000});
    unbraid_model *model = fit_alone(&made, 2);
    const unbraid_source *source = model->source;
    assert_int_equal(source->order, 1);
    assert_close(source->filters[1], 0.8, 0.02);
    assert_close(model->mean[0] + model->mixing[0] * source->onset_means[1], 170, 4);
    assert_close(model->mixing[0] * sqrt(source->variances[1]), 1, 0.5);
    char *text = NULL;
    unbraid_model *again = NULL;
    assert_int_equal(unbraid_model_to_json(model, &text, NULL), UNBRAID_OK);
    assert_int_equal(unbraid_model_from_json(text, strlen(text), &again, NULL), UNBRAID_OK);
    assert_close(infer_by_library(&made, again, UNBRAID_ALGORITHM_AUTO, 1).log_likelihood,
                 model->fit.log_likelihood, 0.01);
    unbraid_text_free(text);
    unbraid_model_free(again);
    unbraid_model_free(model);
    scene_free(&made);
}

/* Exactly 0 when off; five levels in noise; two with every third value missing. */
TEST(plain_levels_get_their_states_and_no_filter) {
    enum { SAMPLES = 2000 };
    for (size_t kind = 0; kind < 3; kind++) {
        const size_t states = kind == 1 ? 5 : 2;
        const recipe plan = {1, {states}, SAMPLES, 0.98, 1e-9, .seed = kind, .white = true};
        unbraid_model *truth = random_model(plan);
        truth->mixing[0] = 1;
        truth->mean[0] = 0;
        for (size_t k = 0; k < states; k++) {
            truth->source->means[k] = (kind == 0 ? 120 : 3) * (double)k;
            truth->source->variances[k] = kind > 0 ? 1 : k > 0 ? 4 : 1e-9;
        }
        scene made = scene_of(truth, plan);
        const int16_t *path = infer_by_library(&made, truth, UNBRAID_ALGORITHM_EM, 1).states;
        for (size_t t = 0; t < SAMPLES; t++) {
            made.values[t] = kind == 0                 ? round(made.values[t])
                             : kind == 2 && t % 3 == 0 ? NAN
                                                       : made.values[t];
        }
        unbraid_model *model = fit_alone(&made, 0);
        assert_int_equal(model->source->chain.states, states);
        assert_int_equal(model->source->order, 0);
        const int16_t *found = infer_by_library(&made, model, UNBRAID_ALGORITHM_AUTO, 1).states;
        size_t right = 0;
        for (size_t t = 0; t < SAMPLES; t++) {
            right += found[t] == path[t];
        }
        assert_at_least(right, 0.98 * SAMPLES);
        unbraid_model_free(model);
        scene_free(&made);
    }
}

static unbraid_model *fit_total(const scene *made, const unbraid_model *known) {
    unbraid_model *init = NULL;
    assert_int_equal(unbraid_model_combine(&known, 1, true, &init, NULL), UNBRAID_OK);
    unbraid_settings settings = factorial_settings();
    settings.init = init;
    settings.fix = UNBRAID_FIX_MIXING | UNBRAID_FIX_SOURCES | UNBRAID_FIX_MEAN;
    unbraid_model *model = fit_scene(made, &settings);
    unbraid_model_free(init);
    return model;
}

/* Returns the share of the known sources' energy that is assigned rightly. */
static double split(scene *made, const unbraid_model *model, unbraid_share *shares,
                    const char **caution) {
    const size_t n = made->model->sources;
    double *found = UB_NEW(&made->arena, made->data.samples * (n + 1), double);
    const unbraid_outputs outputs = {.sources.values = found, .shares = shares, .caution = caution};
    assert_int_equal(unbraid_apply(model, &made->data, NULL, &outputs, NULL), UNBRAID_OK);
    double wrong = 0;
    double energy = 0;
    for (size_t t = 0; t < made->data.samples; t++) {
        double sum = 0;
        for (size_t j = 0; j <= n && !isnan(made->values[t]); j++) {
            const double value = found[t * (n + 1) + j];
            assert_true(value >= 0 || !model->source[j].never_negative);
            wrong += j < n ? fabs(value - made->sources[t * n + j]) : 0;
            energy += j < n ? made->sources[t * n + j] : 0;
            sum += value;
        }
        assert_true(isnan(made->values[t]) || fabs(sum - made->values[t]) < 1);
    }
    return 1 - wrong / 2 / energy;
}

TEST(known_appliances_are_found_beside_a_larger_rest) {
    enum { SAMPLES = 1500 };
    for (uint64_t seed = 0; seed < 3; seed++) {
        scene made =
            scene_of(parsed(ONE_CHANNEL "'mixing': [[1, 1]], 'sources': [" FRIDGE ", " KETTLE "]}"),
                     (recipe){.samples = SAMPLES, .holes = 0.03, .seed = seed});
        double fridge = 0;
        double rest = 0;
        for (size_t t = 0; t < SAMPLES; t++) {
            rest = t % 70 == 0 ? 600 + 500 * sin((double)(t * t + seed)) : rest;
            made.values[t] += rest + 20 * sin((double)t / 40);
            fridge += isnan(made.values[t]) ? 0 : made.sources[2 * t];
        }
        unbraid_model *model = fit_total(&made, made.model);
        unbraid_share shares[3];
        const char *caution = "unset";
        assert_at_least(split(&made, model, shares, &caution), 0.95);
        assert_null(caution);
        assert_string_equal(model->source[0].name, "fridge");
        assert_string_equal(model->source[2].name, "rest");
        assert_close(shares[0].sum / fridge, 1, 0.05);
        assert_between(shares[0].sum, shares[0].least, shares[0].most);
        assert_at_most(shares[0].most - shares[0].least, 0.2 * fridge);
        unbraid_model_free(model);
        scene_free(&made);
    }
}

static scene busy_home(size_t count, size_t samples) {
    recipe plan = {1, .samples = samples, .noise = 1e-9, .white = true};
    for (size_t j = 0; j < count; j++) {
        plan.states[j] = 3;
    }
    unbraid_model *model = random_model(plan);
    model->mean[0] = 0;
    for (size_t j = 0; j < count; j++) {
        const double low = 30 * pow(50, (double)j / (double)(count - 1));
        model->mixing[j] = 1;
        ub_make_sticky(&model->source[j].chain, NULL, 0.98);
        for (size_t k = 0; k < 3; k++) {
            model->source[j].means[k] = low * (k < 2 ? (double)k : 2.2 + 0.7 * sin((double)j));
            model->source[j].variances[k] = count > 10 ? 400 : 4;
        }
    }
    return scene_of(model, plan);
}

TEST(ten_busy_appliances_are_told_apart) {
    scene made = busy_home(10, 800);
    unbraid_model *model = fit_total(&made, made.model);
    const char *caution = NULL;
    assert_at_least(split(&made, model, NULL, &caution), 0.97);
    assert_null(caution);
    unbraid_model_free(model);
    scene_free(&made);
}

TEST(a_beam_that_is_too_narrow_says_so) {
    scene made = busy_home(14, 40);
    const char *caution = NULL;
    double log_likelihood = 0;
    const unbraid_outputs outputs = {.log_likelihood = &log_likelihood, .caution = &caution};
    assert_int_equal(unbraid_apply(made.model, &made.data, NULL, &outputs, NULL), UNBRAID_OK);
    assert_true(caution != NULL && strstr(caution, "beam") != NULL);
    scene_free(&made);
}

TEST(filters_are_refused_where_the_beam_cannot_go) {
    scene made = scene_of(parsed(ONE_CHANNEL "'mixing': [[1]], 'sources': [" FRIDGE "]}"),
                          (recipe){.samples = 100});
    unbraid_settings settings = factorial_settings();
    unbraid_model *model = NULL;
    unbraid_error error;
    settings.order = 1;
    settings.sources = 2;
    assert_int_equal(unbraid_fit(&made.data, &settings, &model, &error), UNBRAID_BAD_SETTING);
    assert_non_null(strstr(error.message, "starting model"));
    settings.algorithm = UNBRAID_ALGORITHM_EM;
    assert_int_equal(
        unbraid_apply(made.model, &made.data, &settings, &(unbraid_outputs){0}, &error),
        UNBRAID_BAD_SETTING);
    assert_non_null(strstr(error.message, "beam, not em"));
    scene_free(&made);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(without_filters_a_wide_beam_is_exact),
        cmocka_unit_test(filtered_sources_have_the_gaussian_likelihood),
        cmocka_unit_test(a_meter_gives_its_filter_and_its_spike),
        cmocka_unit_test(plain_levels_get_their_states_and_no_filter),
        cmocka_unit_test(known_appliances_are_found_beside_a_larger_rest),
        cmocka_unit_test(ten_busy_appliances_are_told_apart),
        cmocka_unit_test(a_beam_that_is_too_narrow_says_so),
        cmocka_unit_test(filters_are_refused_where_the_beam_cannot_go),
    };
#ifdef __SANITIZE_THREAD__
    /* Only this one has several blocks for the threads. */
    cmocka_set_test_filter("without_*");
#endif
    return cmocka_run_group_tests(tests, NULL, NULL);
}
