/* The scores of a shared chain, with and without correlations: their likelihood against the
 * textbook's, their gradients against finite differences, and the ascent on them. */
#include <string.h>

#include "base/linalg.h"
#include "base/random.h"
#include "draws.h"
#include "plain.h"
#include "unmix/convert.h"
#include "unmix/optimiser.h"

enum { ORDER = 3 };

typedef struct {
    bool full;
    ub_parts held;
    size_t n, samples;
    double offset; /* of the start from the truth */
    double dither;
    uint64_t seed;
} setting;

/* The true sources as the signal, and an estimate some way off the truth. */
typedef struct {
    ub_job job;
    ub_arena arena;
    drawn recording;
    ub_signal signal;
    ub_group group;
    double *unmixing;
    ub_optimiser optimiser;
} problem;

static void set_up(problem *self, setting asked) {
    const size_t n = asked.n;
    *self = (problem){.recording = draw(asked.full ? "correlated" : "common-envelope", (int)n,
                                        asked.samples, INFINITY, asked.seed)};
    assert_ok(ub_job_begin(&self->job, NULL, NULL));
    const unbraid_model *truth = self->recording.truth;
    const ub_packing packing = {.mean = truth->mean, .matrix = truth->unmixing, .rows = n};
    assert_ok(ub_signal_pack(&self->job, &self->recording.data, &packing, &self->signal));
    double *metric = UB_NEW(&self->arena, n * n, double);
    assert_ok(ub_signal_covariance(&self->job, &self->signal, metric));
    ub_group like = ub_group_create(&self->arena, n, asked.full);
    like.shared = true;
    self->group = ub_group_from_model(&self->arena, truth, &like, 0, (ub_parts){true, true});
    self->group.centred = asked.full || asked.seed % 2 == 0;
    self->unmixing = UB_NEW(&self->arena, n * n, double);
    ub_random random = ub_random_stream(asked.seed, 1);
    for (size_t i = 0; i < n * n; i++) {
        self->unmixing[i] =
            (i % (n + 1) == 0) + asked.offset * ub_gaussian(&random) / sqrt((double)n);
    }
    ub_source_set_order(&self->arena, self->group.source, ORDER);
    for (ub_source *source = self->group.source; source < self->group.source + n; source++) {
        const double change = asked.offset * ub_gaussian(&random);
        for (size_t k = 0; k < source->states; k++) {
            source->filters[k * source->order] += change;
            source->means[k] = self->group.centred ? 0 : asked.offset * ub_gaussian(&random);
        }
        source->dither = asked.dither;
    }
    const ub_score_plan plan = {.group = &self->group,
                                .groups = 1,
                                .held = asked.held,
                                .unmixing = self->unmixing,
                                .metric = metric};
    assert_ok(ub_optimiser_begin_groups(&self->optimiser, &self->arena, &self->signal, plan, NULL));
    /* The messages between stretches settle. */
    assert_true(ub_optimiser_jump(&self->optimiser, NULL) &&
                ub_optimiser_jump(&self->optimiser, NULL));
}

static void tear_down(problem *self) {
    ub_signal_free(&self->signal);
    ub_release(&self->arena);
    ub_job_end(&self->job);
    free_drawn(&self->recording);
}

static double plain_objective(const problem *self) {
    const size_t n = self->group.count;
    unbraid_model *model = ub_model_create(UNBRAID_MODEL_COUPLED, n, n);
    ub_groups_to_model(&self->group, 1, model);
    memcpy(model->unmixing, self->unmixing, n * n * sizeof(double));
    const double objective =
        plain_likelihood(model, self->recording.sources, self->recording.data.samples, ORDER, NULL);
    unbraid_model_free(model);
    return objective;
}

TEST(the_objective_of_held_sources_is_the_likelihood) {
    for (size_t n = 2; n < 6; n++) {
        problem self;
        set_up(&self,
               (setting){
                   .full = n % 2, .held = {true, true}, .n = n, .samples = 1300, .offset = 0.05});
        assert_close(self.optimiser.lbfgs.objective, plain_objective(&self), 0.01 * (double)n);
        tear_down(&self);
    }
}

static double central_difference(problem *self, double *step, size_t coordinate, double length) {
    const ub_lbfgs *lbfgs = &self->optimiser.lbfgs;
    step[coordinate] = length;
    const double above = lbfgs->ascent->try_step(&self->optimiser, step, lbfgs->trial_gradient);
    step[coordinate] = -length;
    const double below = lbfgs->ascent->try_step(&self->optimiser, step, lbfgs->trial_gradient);
    step[coordinate] = 0;
    return (above - below) / (2 * length);
}

/* Of the textbook's likelihood, which held states leave with next to no prior. */
static double plain_difference(problem *self, double *step, size_t coordinate) {
    static const double moves[] = {1e-6, -2e-6, 1e-6};
    double objectives[3];
    for (size_t i = 0; i < 3; i++) {
        step[coordinate] = moves[i];
        assert_true(ub_optimiser_jump(&self->optimiser, step));
        objectives[i] = plain_objective(self);
    }
    step[coordinate] = 0;
    return (objectives[0] - objectives[1]) / 2e-6;
}

static void check_gradient(setting asked, size_t stride) {
    const double length = 0.003;
    const size_t n = asked.n;
    problem self;
    set_up(&self, asked);
    const ub_lbfgs *lbfgs = &self.optimiser.lbfgs;
    double *step = UB_NEW(&self.arena, lbfgs->size, double);
    size_t checked = 0;
    for (size_t i = 0; i < lbfgs->size; i += stride) {
        /* Scales that the variances take up, and padding, have a gradient of exactly 0. */
        if (lbfgs->gradient[i] == 0) {
            continue;
        }
        /* Single precision needs long steps, which are less exact. */
        const double slope = asked.held.states ? plain_difference(&self, step, i)
                                               : central_difference(&self, step, i, length);
        assert_close(lbfgs->gradient[i], slope,
                     0.05 * (double)n + (asked.held.states ? 2e-4 : 2e-3) * fabs(slope));
        checked++;
    }
    assert_at_least(checked * stride, n * (n - 1));
    tear_down(&self);
}

TEST(gradients_equal_finite_differences) {
    for (unsigned i = 0; i < 8; i++) {
        check_gradient((setting){.full = i & 1U,
                                 .held = {.filters = i & 2U, .states = i & 4U},
                                 .n = 3,
                                 .samples = 1300,
                                 .offset = 0.05,
                                 .dither = i & 4U ? 0 : 1e-4,
                                 .seed = i / 2},
                       1);
    }
}

TEST(so_do_those_of_many_sources) {
    check_gradient((setting){.full = true, .n = 17, .samples = 1300, .offset = 0.05}, 23);
}

/* Returns the last objective. */
static double climb(bool full, double offset, uint64_t seed, size_t *needed) {
    problem self;
    set_up(&self,
           (setting){
               .full = full, .n = 2 + seed % 4, .samples = 4000, .offset = offset, .seed = seed});
    double before = self.optimiser.lbfgs.objective;
    ub_step step = {.movement = INFINITY};
    for (*needed = 0; *needed < 60 && step.movement > 0.05; ++*needed) {
        assert_ok(ub_optimiser_step(&self.optimiser, &step));
        assert_at_least(self.optimiser.lbfgs.objective, before - 0.02);
        before = self.optimiser.lbfgs.objective;
    }
    tear_down(&self);
    return before;
}

TEST(no_step_lowers_the_penalised_likelihood) {
    for (uint64_t seed = 0; seed < 12; seed++) {
        size_t needed = 0;
        climb(seed & 1U, 0.25, seed / 2 + seed % 2, &needed);
    }
}

TEST(starts_near_the_truth_reach_one_optimum_in_few_steps) {
    for (uint64_t seed = 0; seed < 4; seed++) {
        size_t needed[2];
        assert_close(climb(seed & 1U, 0, seed, &needed[0]),
                     climb(seed & 1U, 0.03, seed, &needed[1]), 0.1);
        assert_at_most(needed[0], 8);
        assert_at_most(needed[1], 12);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_objective_of_held_sources_is_the_likelihood),
        cmocka_unit_test(gradients_equal_finite_differences),
        cmocka_unit_test(so_do_those_of_many_sources),
        cmocka_unit_test(no_step_lowers_the_penalised_likelihood),
        cmocka_unit_test(starts_near_the_truth_reach_one_optimum_in_few_steps)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
