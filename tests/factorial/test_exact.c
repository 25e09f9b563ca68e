/* Enumeration checks the dense reference, and that checks the library at every instruction set. */
#include <stdlib.h>
#include <string.h>

#include "check.h"
#include "reference.h"

static void assert_alike(scene *made, inference found, inference truth, double tolerance) {
    const size_t samples = made->data.samples;
    const size_t columns = unbraid_model_states(made->model);
    assert_close(found.log_likelihood, truth.log_likelihood,
                 tolerance / 100 * (fabs(truth.log_likelihood) + (double)samples));
    assert_at_most(largest_gap(samples * columns, found.posteriors, truth.posteriors), tolerance);
    assert_at_most(largest_gap(samples * made->model->sources, found.sources, truth.sources),
                   10 * tolerance);
    if (memcmp(found.states, truth.states, samples * made->model->sources * sizeof(int16_t)) != 0) {
        assert_close(score_path(made, found.states), score_path(made, truth.states),
                     10 * tolerance);
    }
}

static void check_scene(scene made, double tolerance) {
    static const char *const instruction_sets[] = {"baseline", "avx2", "any"};
    const inference truth = infer_densely(&made, made.model);
    for (size_t i = 0; i < 3; i++) {
        setenv("UNBRAID_ISA", instruction_sets[i], 1);
        assert_alike(&made, infer_by_library(&made, made.model, UNBRAID_ALGORITHM_EM, 1 + (int)i),
                     truth, tolerance);
    }
    scene_free(&made);
}

TEST(all_agree_with_enumeration) {
    const recipe plans[] = {{2, {2, 3}, .samples = 6, .seed = 1},
                            {1, {2, 2, 2}, .samples = 5, .seed = 2},
                            {4, {3, 1, 2}, .samples = 6, .holes = 0.3, .seed = 3},
                            {3, {4}, .samples = 1, .seed = 4}};
    for (size_t i = 0; i < sizeof plans / sizeof *plans; i++) {
        scene made = random_scene(plans[i]);
        const inference truth = infer_by_enumeration(&made);
        assert_alike(&made, infer_densely(&made, made.model), truth, 1e-10);
        assert_alike(&made, infer_by_library(&made, made.model, UNBRAID_ALGORITHM_EM, 1), truth,
                     1e-4);
        scene_free(&made);
    }
}

TEST(every_short_length_is_exact) {
    for (size_t samples = 1; samples <= 40; samples++) {
        check_scene(random_scene((recipe){2, {3, 2}, samples, 0.8, .seed = samples}), 1e-4);
    }
}

TEST(any_shape_is_exact) {
    const recipe plans[] = {
        {2, {4, 4}, .samples = 5001}, {1, {2, 3, 2}, .samples = 700},
        {7, {5, 2}, .samples = 300},  {5, {2, 1, 2, 2, 2}, .samples = 200},
        {1, {32}, .samples = 100},    {9, {2, 1, 1, 1, 1, 1, 1, 1, 2}, .samples = 90}};
    for (size_t i = 0; i < sizeof plans / sizeof *plans; i++) {
        check_scene(random_scene(plans[i]), 1e-4);
    }
}

TEST(vectors_along_many_states_are_exact) {
    check_scene(random_scene((recipe){2, {3, 3, 4, 3, 3}, 24, 0.5, .holes = 0.2}), 1e-4);
    check_scene(random_scene((recipe){4, {7, 9, 5}, 20, .segment = 7}), 1e-4);
}

TEST(segments_gaps_and_missing_values_are_exact) {
    check_scene(random_scene((recipe){2, {3, 2}, 5000, 0.9, .holes = 0.2, .segment = 333}), 1e-4);
    check_scene(random_scene((recipe){5, {2, 3}, 900, .holes = 0.3, .segment = 1}), 1e-4);
    check_scene(random_scene((recipe){1, {2, 2}, 600, 0.5, .holes = 0.1}), 1e-4);
}

TEST(a_long_gap_is_a_break_between_segments) {
    scene made = random_scene((recipe){2, {3, 2}, 600, 0.9, .segment = 200});
    for (size_t i = 2 * 200; i < 2 * 400; i++) {
        made.values[i] = NAN;
    }
    const inference truth = infer_densely(&made, made.model);
    made.data.segment_lengths = NULL;
    const inference found = infer_by_library(&made, made.model, UNBRAID_ALGORITHM_EM, 1);
    assert_close(found.log_likelihood, truth.log_likelihood, 1e-2);
    assert_at_most(largest_gap(2 * 600, found.sources, truth.sources), 1e-3);
    for (size_t t = 0; t < 600; t++) {
        assert_int_equal(found.states[2 * t], t / 200 == 1 ? -1 : truth.states[2 * t]);
    }
    scene_free(&made);
}

/* The states are so alike that it takes the whole recording to tell them apart, which also makes
 * the stretches long enough to need checkpoints. */
TEST(chains_that_never_forget_are_exact) {
    const recipe plan = {1, {4, 4}, 32000, 1 - 1e-7, .seed = 5};
    unbraid_model *model = random_model(plan);
    for (size_t i = 0; i < 8; i++) {
        model->source[i / 4].means[i % 4] *= 0.002;
        model->source[i / 4].variances[i % 4] = 0.3;
    }
    check_scene(scene_of(model, plan), 2e-3);
}

TEST(low_noise_costs_no_precision) {
    const recipe plan = {3, {3, 2}, 500, 0.5, 1e-6, .seed = 6};
    unbraid_model *model = random_model(plan);
    model->source[0].variances[0] = model->source[1].variances[1] = 1e-6;
    check_scene(scene_of(model, plan), 2e-3);
}

TEST(an_impossible_transition_is_never_taken) {
    const recipe plan = {2, {3, 2}, 400, 0.9, .seed = 7};
    scene made = random_scene(plan);
    double *row = made.model->source[0].chain.transitions;
    row[0] += row[2];
    row[2] = 0;
    const inference found = infer_by_library(&made, made.model, UNBRAID_ALGORITHM_EM, 1);
    assert_true(isfinite(score_path(&made, found.states)));
    check_scene(made, 1e-4);
}

TEST(a_wild_value_harms_only_its_neighbours) {
    scene made = random_scene((recipe){2, {3, 2}, 400, .seed = 8});
    const inference before = infer_by_library(&made, made.model, UNBRAID_ALGORITHM_EM, 1);
    for (int exponent = 3; exponent < 300; exponent *= 2) {
        made.values[700] = pow(10, exponent);
        const inference after = infer_by_library(&made, made.model, UNBRAID_ALGORITHM_EM, 1);
        assert_at_most(largest_gap(600, before.sources, after.sources), 1e-4);
        assert_true(isfinite(after.sources[700]) && after.log_likelihood < before.log_likelihood);
    }
    scene_free(&made);
}

TEST(threads_change_nothing) {
    const recipe plans[] = {{3, {3, 4}, 20000, 0.9, .holes = 0.05},
                            {1, {4, 4, 4, 5}, 2500, .stay = 0.5}};
    for (size_t i = 0; i < 4; i++) {
        scene made = random_scene(plans[i / 2]);
        const unbraid_algorithm algorithm =
            i % 2 ? UNBRAID_ALGORITHM_MEAN_FIELD : UNBRAID_ALGORITHM_EM;
        const inference one = infer_by_library(&made, made.model, algorithm, 1);
        const inference three = infer_by_library(&made, made.model, algorithm, 3);
        const size_t count = made.data.samples * made.model->sources;
        assert_close(three.log_likelihood, one.log_likelihood, 0);
        assert_close(largest_gap(count, one.sources, three.sources), 0, 0);
        assert_memory_equal(one.states, three.states, count * sizeof(int16_t));
        scene_free(&made);
    }
}

TEST(mean_field_is_exact_for_one_source_and_else_a_close_bound) {
    scene made = random_scene((recipe){3, {4}, 2000, 0.9, .holes = 0.2, .segment = 450});
    assert_alike(&made, infer_by_library(&made, made.model, UNBRAID_ALGORITHM_MEAN_FIELD, 2),
                 infer_densely(&made, made.model), 2e-4);
    scene_free(&made);
    made = random_scene((recipe){8, {3, 2, 2}, 1000, 0.9, .holes = 0.1});
    const inference bound = infer_by_library(&made, made.model, UNBRAID_ALGORITHM_MEAN_FIELD, 1);
    const inference exact = infer_by_library(&made, made.model, UNBRAID_ALGORITHM_EM, 1);
    assert_between((exact.log_likelihood - bound.log_likelihood) / 1000, 0, 0.3);
    size_t different = 0;
    for (size_t i = 0; i < 3000; i++) {
        different += bound.states[i] != exact.states[i];
    }
    assert_at_most(different, 30);
    scene_free(&made);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(all_agree_with_enumeration),
        cmocka_unit_test(every_short_length_is_exact),
        cmocka_unit_test(any_shape_is_exact),
        cmocka_unit_test(vectors_along_many_states_are_exact),
        cmocka_unit_test(segments_gaps_and_missing_values_are_exact),
        cmocka_unit_test(a_long_gap_is_a_break_between_segments),
        cmocka_unit_test(chains_that_never_forget_are_exact),
        cmocka_unit_test(low_noise_costs_no_precision),
        cmocka_unit_test(an_impossible_transition_is_never_taken),
        cmocka_unit_test(a_wild_value_harms_only_its_neighbours),
        cmocka_unit_test(threads_change_nothing),
        cmocka_unit_test(mean_field_is_exact_for_one_source_and_else_a_close_bound),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
