/* The E-steps' sums against finite differences and each other, and the samplers against the exact
 * posterior. */
#include <string.h>

#include "base/linalg.h"
#include "base/random.h"
#include "check.h"
#include "factorial/convert.h"
#include "factorial/joint/ascent.h"
#include "factorial/joint/sweep.h"
#include "factorial/mean_field/mean_field.h"
#include "factorial/recording.h"
#include "reference.h"

/* A scene as the library's insides see it, with exact EM ready at the true model. */
typedef struct {
    scene made;
    ub_job job;
    ub_observed observed;
    ub_estimate estimate;
    ub_constraints constraints;
    ub_joint joint;
    ub_exact exact;
    ub_exact_em em;
} bench;

static void set_up(bench *at, recipe plan, unbraid_form form) {
    *at = (bench){.made = random_scene(plan)};
    const size_t m = plan.channels;
    const size_t n = at->made.model->sources;
    ub_arena *arena = &at->made.arena;
    const unbraid_settings settings = factorial_settings();
    assert_int_equal(ub_job_begin(&at->job, &settings, NULL), UNBRAID_OK);
    const double centre[MOST_CHANNELS] = {1, -2};
    const double unit[MOST_CHANNELS] = {2, 3, 1, 2, 3, 1};
    const ub_reading reading = {UB_NEW(arena, plan.samples, uint8_t), centre, unit, false, 0};
    assert_int_equal(ub_observed_read(&at->job, &at->made.data, reading, &at->observed),
                     UNBRAID_OK);
    at->estimate = ub_estimate_create(arena, m, n, plan.states);
    ub_estimate_import(&at->estimate, &at->observed, at->made.model);
    double *metric = UB_NEW(arena, m * m, double);
    ub_identity(m, metric);
    at->constraints = (ub_constraints){form, .unit = at->observed.unit, .metric = metric};
    ub_constrain_noise(&at->constraints, m, at->estimate.noise);
    ub_joint_create(arena, NULL, &at->observed, &at->estimate, &at->joint);
    at->exact.joint = &at->joint;
    ub_exact_em_create(arena, &at->exact, &at->constraints, &at->estimate, &at->em);
    assert_int_equal(ub_exact_em_begin(&at->em), UNBRAID_OK);
}

static void tear_down(bench *at) {
    ub_release(&at->exact.arena);
    ub_release(&at->observed.arena);
    ub_job_end(&at->job);
    scene_free(&at->made);
}

/* The penalised likelihood after a step, by the dense reference. */
static double objective_after(bench *at, const double *step) {
    const ub_lbfgs *lbfgs = &at->em.lbfgs;
    lbfgs->ascent->try_step(lbfgs->context, step, lbfgs->trial_gradient);
    unbraid_model *model = ub_estimate_export(&at->em.trial, &at->observed);
    const double log_likelihood = infer_densely(&at->made, model).log_likelihood;
    unbraid_model_free(model);
    return log_likelihood + ub_log_prior(&at->constraints, &at->em.trial, at->em.scratch);
}

/* Along a random step in each part of the estimate. The noise's step is its gradient, which has the
 * form that a step must have. */
static void check_gradient(bench *at) {
    const ub_estimate *estimate = &at->estimate;
    const double *gradient = at->em.lbfgs.gradient;
    const double *parts[] = {estimate->mixing,
                             estimate->noise,
                             estimate->means,
                             estimate->variances,
                             estimate->initial,
                             estimate->transitions,
                             estimate->values + estimate->size};
    ub_random random = ub_random_stream(1, 0);
    for (size_t part = 0; part < 6; part++) {
        double *step = UB_NEW(&at->made.arena, estimate->size, double);
        for (ptrdiff_t i = parts[part] - estimate->values; i < parts[part + 1] - estimate->values;
             i++) {
            step[i] = part == 1 ? gradient[i] : ub_gaussian(&random);
        }
        const double length = 1e-5;
        ub_scale(estimate->size, length / sqrt(ub_dot(estimate->size, step, step)), step);
        const double slope =
            ub_dot(estimate->size, step, gradient) * (double)at->observed.samples / length;
        const double ahead = objective_after(at, step);
        ub_scale(estimate->size, -1, step);
        assert_close(slope, (ahead - objective_after(at, step)) / (2 * length),
                     2e-3 + 1e-4 * fabs(slope));
    }
}

TEST(gradients_match_finite_differences) {
    const recipe plans[] = {{2, {3, 2}, 300, 0.5, .segment = 70},
                            {2, {2, 2, 3}, 100, .holes = 0.2},
                            {5, {2, 3}, 150, 0.7, .holes = 0.2},
                            {4, {3}, .samples = 2500}};
    for (size_t i = 0; i < sizeof plans / sizeof *plans; i++) {
        bench at;
        set_up(&at, plans[i], UNBRAID_FORM_FULL + i % 3);
        check_gradient(&at);
        tear_down(&at);
    }
}

TEST(gradients_match_with_vectors_along_the_states) {
    bench at;
    set_up(&at, (recipe){6, {3, 5, 7, 3}, 4, .holes = 0.1}, UNBRAID_FORM_FULL);
    assert_int_equal(at.joint.product.lanes, 1);
    check_gradient(&at);
    tear_down(&at);
}

/* The M-step alone, with no check that could turn a bad step down. */
TEST(plain_em_never_lowers_the_penalised_likelihood) {
    for (uint64_t seed = 0; seed < 12; seed++) {
        bench at;
        set_up(&at,
               (recipe){1 + seed % 4, {3, 2}, 400, 0.5, .holes = seed % 2 ? 0.1 : 0, .seed = seed},
               UNBRAID_FORM_FULL + seed % 3);
        const double prior_mean[8] = {0.3, -0.2, 0.1};
        const double prior_precision[8] = {500, 20, 3000, 1, 40, 700, 5, 90};
        at.constraints.prior_mean = seed >= 6 ? prior_mean : NULL;
        at.constraints.prior_precision = seed >= 6 ? prior_precision : NULL;
        at.constraints.hold_mean = seed % 5 == 0;
        ub_scale(at.estimate.channels * 3, 0.6, at.estimate.mixing);
        ub_exact_em_begin(&at.em);
        const double first = at.em.lbfgs.objective;
        for (size_t i = 0; i < 30; i++) {
            const double before = at.em.lbfgs.objective;
            ub_update(&at.constraints, &at.em.expected, &at.estimate, NULL, at.em.scratch);
            ub_exact_em_begin(&at.em);
            assert_at_least(at.em.lbfgs.objective, before - 1e-6);
        }
        assert_at_least(at.em.lbfgs.objective, first + 0.03);
        tear_down(&at);
    }
}

/* Adds a path's states to posteriors laid out as the library's. */
static void count_states(const bench *at, const uint8_t *path, double weight, double *posteriors) {
    const size_t n = at->estimate.sources;
    for (size_t i = 0; i < at->observed.samples * n; i++) {
        posteriors[i / n * at->estimate.states + at->estimate.source[i % n].first + path[i]] +=
            weight;
    }
}

static void check_sampler(recipe plan, unbraid_algorithm algorithm, bool joint, size_t draws) {
    bench at;
    set_up(&at, plan, UNBRAID_FORM_FULL);
    ub_arena *arena = &at.made.arena;
    const size_t n = at.estimate.sources;
    const size_t count = plan.samples * at.estimate.states;
    assert_int_equal(at.observed.samples, plan.samples);
    ub_sweeper sweeper = ub_sweeper_create(arena, &at.joint, &at.estimate, algorithm, 1);
    ub_mean_field field = ub_mean_field_create(arena, NULL, &at.observed, &at.estimate, 1, NULL);
    ub_statistics drawn = ub_statistics_create(arena, &at.estimate);
    uint8_t *path = UB_NEW(arena, plan.samples * n, uint8_t);
    double *posteriors = UB_NEW(arena, count, double);
    enum { BATCHES = 20 };
    double *batches = UB_NEW(arena, BATCHES * drawn.size, double);
    for (size_t draw = 0; draw < draws; draw++) {
        if (joint) {
            ub_sweeper_run(&sweeper, &at.estimate, &drawn);
        } else {
            ub_mean_field_sweep(&field, &at.estimate,
                                (ub_mean_field_request){algorithm, .decoded.path = path}, &drawn);
        }
        for (size_t t = 0; joint && t < plan.samples; t++) {
            memcpy(path + t * n, at.joint.product.digits + (size_t)sweeper.path[t] * n, n);
        }
        count_states(&at, path, 1 / (double)draws, posteriors);
        ub_add_scaled(drawn.size, BATCHES / (double)draws, drawn.values,
                      batches + draw * BATCHES / draws * drawn.size);
    }
    const double chance = 7 / sqrt((double)draws);
    const inference exact = infer_by_library(&at.made, at.made.model, UNBRAID_ALGORITHM_EM, 1);
    assert_at_most(largest_gap(count, posteriors, exact.posteriors), chance);
    for (size_t i = 0; i < drawn.size; i++) {
        double bias = 0;
        double square = 0;
        for (size_t batch = 0; batch < BATCHES; batch++) {
            const double error = batches[batch * drawn.size + i] - at.em.expected.values[i];
            bias += error / BATCHES;
            square += error * error / BATCHES;
        }
        assert_close(bias, 0, 5 * sqrt(fmax(square - bias * bias, 0) / (BATCHES - 1)) + 0.005);
    }
    tear_down(&at);
}

TEST(samplers_draw_from_the_posterior) {
    const recipe few = {3, {3, 2}, 21, 0.3, 10, 0.15, 12, .seed = 3};
    const recipe many = {2, {7, 9, 5}, 4, 0.2, 60, .seed = 4};
    check_sampler(few, UNBRAID_ALGORITHM_GIBBS, true, 8000);
    check_sampler(few, UNBRAID_ALGORITHM_METROPOLIS, true, 8000);
    check_sampler(few, UNBRAID_ALGORITHM_GIBBS, false, 8000);
    check_sampler(many, UNBRAID_ALGORITHM_GIBBS, true, 3000);
}

TEST(relaxation_ends_where_no_single_sample_can_do_better) {
    enum { SAMPLES = 60 };
    bench at;
    set_up(&at, (recipe){2, {3, 2}, SAMPLES, 0.6, 4, .segment = 25}, UNBRAID_FORM_FULL);
    ub_sweeper sweeper =
        ub_sweeper_create(&at.made.arena, &at.joint, &at.estimate, UNBRAID_ALGORITHM_VITERBI, 0);
    ub_statistics sums = ub_statistics_create(&at.made.arena, &at.estimate);
    for (size_t i = 0; i < 10; i++) {
        ub_sweeper_run(&sweeper, &at.estimate, &sums);
    }
    int16_t states[2 * SAMPLES];
    for (size_t t = 0; t < SAMPLES; t++) {
        states[2 * t] = (int16_t)(sweeper.path[t] / 2);
        states[2 * t + 1] = (int16_t)(sweeper.path[t] % 2);
    }
    const double score = score_path(&at.made, states);
    assert_close(sums.log_likelihood + ub_observed_log_scale(&at.observed), score, 1e-4);
    for (size_t i = 0; i < 6 * SAMPLES; i++) {
        int16_t other[2 * SAMPLES];
        memcpy(other, states, sizeof other);
        other[i / 6 * 2] = (int16_t)(i % 6 / 2);
        other[i / 6 * 2 + 1] = (int16_t)(i % 2);
        assert_at_most(score_path(&at.made, other), score + 1e-4);
    }
    tear_down(&at);
}

TEST(mean_field_sums_are_exact_for_one_source) {
    bench at;
    set_up(&at, (recipe){3, {3}, 700, 0.8, .holes = 0.2, .segment = 200}, UNBRAID_FORM_FULL);
    ub_mean_field field =
        ub_mean_field_create(&at.made.arena, NULL, &at.observed, &at.estimate, 0, NULL);
    ub_statistics sums = ub_statistics_create(&at.made.arena, &at.estimate);
    const ub_mean_field_request request = {.algorithm = UNBRAID_ALGORITHM_MEAN_FIELD};
    assert_int_equal(ub_mean_field_sweep(&field, &at.estimate, request, &sums), UNBRAID_OK);
    assert_at_most(largest_gap(sums.size, sums.values, at.em.expected.values), 5e-3);
    tear_down(&at);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gradients_match_finite_differences),
        cmocka_unit_test(gradients_match_with_vectors_along_the_states),
        cmocka_unit_test(plain_em_never_lowers_the_penalised_likelihood),
        cmocka_unit_test(samplers_draw_from_the_posterior),
        cmocka_unit_test(relaxation_ends_where_no_single_sample_can_do_better),
        cmocka_unit_test(mean_field_sums_are_exact_for_one_source),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
