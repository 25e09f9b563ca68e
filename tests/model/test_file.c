#include <string.h>

#include "base/random.h"
#include "check.h"
#include "model/model.h"
#include "models.h"

static unbraid_model *round_trip(const unbraid_model *model) {
    char *text = NULL;
    char *again = NULL;
    unbraid_model *copy = NULL;
    assert_int_equal(unbraid_model_to_json(model, &text, NULL), UNBRAID_OK);
    assert_int_equal(unbraid_model_from_json(text, strlen(text), &copy, NULL), UNBRAID_OK);
    assert_int_equal(unbraid_model_to_json(copy, &again, NULL), UNBRAID_OK);
    assert_string_equal(text, again);
    unbraid_text_free(text);
    unbraid_text_free(again);
    return copy;
}

TEST(every_double_survives) {
    enum { SIDE = 40 };
    unbraid_model *model = ub_model_create(UNBRAID_MODEL_INDEPENDENT, SIDE, SIDE);
    ub_random random = ub_random_stream(1, 0);
    for (size_t i = 0; i < SIDE * SIDE; i++) {
        model->mixing[i] = ldexp(ub_gaussian(&random), (int)(ub_uniform(&random) * 2090) - 1074);
        model->unmixing[i] = round(ub_gaussian(&random) * pow(10, i % 17)) / pow(10, i % 13);
    }
    model->mean[0] = -0.0;
    unbraid_model *copy = round_trip(model);
    assert_memory_equal(copy->mixing, model->mixing, sizeof(double[SIDE][SIDE]));
    assert_memory_equal(copy->unmixing, model->unmixing, sizeof(double[SIDE][SIDE]));
    assert_memory_equal(copy->mean, model->mean, sizeof(double[SIDE]));
    unbraid_model_free(model);
    unbraid_model_free(copy);
}

TEST(every_field_survives) {
    unbraid_model *model = model_from(
        "{'model': 'independent', 'channel_names': ['µV', 'a\\\\b'], 'rate': 250, 'highpass': 1,"
        " 'mean': [1, 2], 'mixing': [[2, 0], [0, 4]], 'noise_covariance': [[1, 1], [1, 1]],"
        " 'mixing_prior': {'mean': [[1, 2], [3, 4]], 'variance': 9},"
        " 'sources': [{'initial': [0.25, 0.75], 'transitions': [[0.9, 0.1], [0.2, 0.8]],"
        "              'means': [-1, 1], 'variances': [3, 5], 'filters': [[0.1], [0.2]]},"
        "             {'states': 3, 'filter': [0.5, -0.25]}],"
        " 'fit': {'status': 'stalled', 'algorithm': 'mean-field', 'iterations': 7, 'samples': 99,"
        "         'log_likelihood': -4.5, 'noise_corrected': true, 'notes': ['a', 'b'],"
        "         'glitches': [5, 4000000000], 'history': [null, -1], 'groups': [1, 1],"
        "         'predicted_sir': ['inf', '-inf'], 'variance_share': [0.75, 0.25]}}");
    unbraid_model *copy = round_trip(model);
    const unbraid_fit_info *fit = &copy->fit;
    assert_string_equal(copy->channel_names[0], "µV");
    assert_true(copy->rate == 250 && copy->highpass == 1 && copy->mean[1] == 2);
    assert_true(copy->unmixing[3] == 0.25 && copy->noise_covariance[1] == 1);
    assert_true(copy->mixing_prior_mean[2] == 3 && copy->mixing_prior_variance[3] == 9);
    const unbraid_source *source = copy->source;
    assert_true(source->chain.initial[1] == 0.75 && source->chain.transitions[2] == 0.2);
    assert_true(source->means[0] == -1 && source->variances[1] == 5);
    assert_true(!source->shared_filter && source->order == 1 && source->filters[1] == 0.2);
    source++;
    assert_true(source->chain.states == 3 && source->means == NULL);
    assert_true(source->shared_filter && source->order == 2 && source->filters[5] == -0.25);
    assert_true(fit->outcome == UNBRAID_STALLED && fit->algorithm == UNBRAID_ALGORITHM_MEAN_FIELD);
    assert_true(fit->iterations == 7 && fit->samples == 99 && fit->log_likelihood == -4.5);
    assert_true(fit->noise_corrected && fit->note_count == 2 && fit->notes[1][0] == 'b');
    assert_true(fit->glitch_count == 2 && fit->glitches[1] == 4000000000);
    assert_true(fit->history_length == 2 && isnan(fit->history[0]) && fit->groups[0] == 1);
    assert_true(fit->predicted_sir[0] == INFINITY && fit->predicted_sir[1] == -INFINITY);
    assert_true(fit->variance_share[1] == 0.25);
    unbraid_model_free(model);
    unbraid_model_free(copy);
}

TEST(a_coupled_model_states_its_dwell_times) {
    unbraid_model *model =
        whole_model_from("{'rate': 2, 'mixing': [[1]], 'covariances': [[[1]], [[4]]],"
                         " 'shared_chain': {'transitions': [[0.75, 0.25], [0, 1]]}}");
    char *text = NULL;
    assert_int_equal(unbraid_model_to_json(model, &text, NULL), UNBRAID_OK);
    assert_non_null(strstr(text, "\"dwell_samples\": [4.0, \"inf\"]"));
    assert_non_null(strstr(text, "\"dwell_seconds\": [2.0, \"inf\"]"));
    unbraid_model *copy = round_trip(model);
    assert_true(copy->kind == UNBRAID_MODEL_COUPLED && copy->covariances[1] == 4);
    unbraid_text_free(text);
    unbraid_model_free(model);
    unbraid_model_free(copy);
}

TEST(partial_models_stay_partial) {
    unbraid_model *model = model_from("\xEF\xBB\xBF{'channels': 4, 'sources': 3, 'comment': 'x'}");
    unbraid_model *copy = round_trip(model);
    assert_true(copy->channels == 4 && copy->sources == 3 && copy->kind == UNBRAID_MODEL_AUTO);
    assert_true(copy->mean == NULL && copy->mixing == NULL && copy->source == NULL);
    unbraid_model_free(model);
    unbraid_model_free(copy);
}

TEST(either_matrix_gives_the_other) {
    unbraid_model *wide = whole_model_from("{'unmixing': [[1, 1]]}");
    assert_close(wide->mixing[1], 0.5, 1e-15);
    unbraid_model *units = whole_model_from("{'mixing': [[1e-15, 2e-15], [1e3, 3e3]]}");
    assert_close(units->unmixing[0], 3e15, 10);
    assert_close(units->unmixing[3], 1e-3, 1e-17);
    unbraid_model_free(wide);
    unbraid_model_free(units);
}

TEST(rounded_probabilities_are_rescaled) {
    unbraid_model *model = model_from("{'sources': [{'initial': [0.333, 0.333, 0.333]}]}");
    assert_close(model->source->chain.initial[2], 1.0 / 3, 1e-15);
    unbraid_model_free(model);
}

TEST(a_name_in_another_encoding_is_still_saved) {
    unbraid_model *model = ub_model_create(UNBRAID_MODEL_INDEPENDENT, 1, 1);
    ub_model_set_names(model, (const char *[]){"\xB5V"});
    unbraid_model *copy = round_trip(model);
    assert_string_equal(copy->channel_names[0], "?V");
    unbraid_model_free(model);
    unbraid_model_free(copy);
}

TEST(faults_are_named) {
    static const char *const cases[][2] = {
        {"", "not valid JSON"},
        {"{'mean': [1,\n NaN]}", "line 2"},
        {"{'rate': 1, 'rate': 2}", "duplicate"},
        {"[1]", "must be an object"},
        {"{'format': 2}", "format is 2"},
        {"{'model': 'ica'}", "model must be one of: auto, independent"},
        {"{'mixin': [[1]]}", "mixin is not a field"},
        {"{'sources': [{'transition': [[1]]}]}", "sources[0].transition is not a field"},
        {"{'mean': [0, 0], 'mixing': [[1]]}", "mixing has the wrong shape: 1 channels, where mean"},
        {"{'mixing': [[1, 2], [3]]}", "mixing[1] has the wrong shape"},
        {"{'mixing': [1, 2]}", "mixing[0] must be a list"},
        {"{'mixing': [[1, null]]}", "mixing[0][1] must be a finite number"},
        {"{'mean': ['1']}", "mean has something else"},
        {"{'channel_names': [1]}", "channel_names must hold text"},
        {"{'rate': -1}", "rate must be"},
        {"{'channels': 5000}", "past the limit of 4096"},
        {"{'sources': 2.5}", "sources must be a whole number"},
        {"{'sources': [{'states': 33}]}", "past the limit of 32"},
        {"{'sources': [{'initial': [0.5, 0.4]}]}", "sources[0].initial must sum to 1, not 0.9"},
        {"{'sources': [{}, {'transitions': [[1, 0], [1, 1]]}]}", "sources[1].transitions: row 1"},
        {"{'sources': [{'initial': [2, -1]}]}", "sources[0].initial[1] must be 0 or more"},
        {"{'sources': [{'variances': [1, 0]}]}", "sources[0].variances[1] must be above 0"},
        {"{'sources': [{'initial': [1], 'means': [0, 1]}]}", "sources[0].means has the wrong"},
        {"{'sources': [{'filter': [1], 'filters': [[1]]}]}", "exclude each other"},
        {"{'model': 'factorial', 'sources': [{'filter': [1]}]}", "sources[0] has a filter"},
        {"{'model': 'coupled', 'sources': [{'states': 2}]}", "shared_chain"},
        {"{'noise_covariance': [[1, 2], [2, 1]]}", "noise_covariance is not positive definite"},
        {"{'noise_covariance': [[1, 0.5], [0, 1]]}", "noise_covariance is not symmetric"},
        {"{'covariances': [[[1]], [[0]]]}", "covariances[1] is not positive definite"},
        {"{'innovations': 'diagonal', 'covariances': [[[2, 1], [1, 2]]]}", "not diagonal"},
        {"{'mixing_prior': {'mean': [[1]]}}", "lacks mixing_prior.variance"},
        {"{'mean': [0]}", "lacks mixing"},
        {"{'mixing': [[1, 2]]}", "only a factorial model"},
        {"{'mixing': [[1]], 'unmixing': [[2]]}", "unmixing does not undo mixing"},
        {"{'mixing': [[1, 1], [1, 1]]}", "full rank"},
        {"{'model': 'factorial', 'mixing': [[1]]}", "lacks noise_covariance"},
        {"{'mixing': [[1]], 'noise_covariance': [[1]], 'sources': [{}]}", "sources[0].variances"},
        {"{'mixing': [[1]], 'sources': [{'states': 2}]}", "lacks sources[0].transitions"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        unbraid_model *model = NULL;
        unbraid_error error = {0};
        if (try_model(cases[i][0], &model, &error) == UNBRAID_OK) {
            assert_int_not_equal(unbraid_model_complete(model, &error), UNBRAID_OK);
        }
        unbraid_model_free(model);
        if (strstr(error.message, cases[i][1]) == NULL) {
            fail_msg("%s gave: %s", cases[i][0], error.message);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_double_survives),
        cmocka_unit_test(every_field_survives),
        cmocka_unit_test(a_coupled_model_states_its_dwell_times),
        cmocka_unit_test(partial_models_stay_partial),
        cmocka_unit_test(either_matrix_gives_the_other),
        cmocka_unit_test(rounded_probabilities_are_rescaled),
        cmocka_unit_test(a_name_in_another_encoding_is_still_saved),
        cmocka_unit_test(faults_are_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
