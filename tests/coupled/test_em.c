/* The E-step's gradients against finite differences, and the two ways of the M-step. */
#include <string.h>

#include "base/linalg.h"
#include "base/random.h"
#include "coupled/em.h"
#include "coupled/given.h"
#include "draws.h"
#include "plain.h"

static const ub_freedom everything = {true, true, true};

/* The true sources as the signal, and a coupling some way off the truth. */
typedef struct {
    ub_job job;
    ub_arena arena;
    drawn recording;
    ub_signal signal;
    ub_coupling coupling;
} problem;

static void set_up(problem *self, bool full, size_t n, size_t samples, double offset,
                   uint64_t seed) {
    const unbraid_settings settings = settings_for(UNBRAID_MODEL_COUPLED);
    *self = (problem){.recording = draw(full ? "correlated" : "common-envelope", (int)n, samples,
                                        INFINITY, seed)};
    assert_ok(ub_job_begin(&self->job, &settings, NULL));
    const unbraid_model *truth = self->recording.truth;
    assert_ok(ub_signal_pack(&self->job, &self->recording.data, NULL, NULL, truth->mean,
                             truth->unmixing, n, &self->signal));
    double *metric = UB_NEW(&self->arena, n * n, double);
    assert_ok(ub_signal_covariance(&self->job, &self->signal, metric));
    self->coupling = ub_coupling_create(&self->arena, n, full, 3, metric);
    ub_take_filters(truth, &self->coupling);
    ub_take_states(truth, &self->coupling);
    ub_random random = ub_random_stream(seed, 1);
    for (size_t i = 0; i < n * n; i++) {
        self->coupling.unmixing[i] += offset * ub_gaussian(&random) / sqrt((double)n);
    }
    for (size_t i = 0; i < n; i++) {
        self->coupling.taps[i * UB_TAPS + 1] += offset * ub_gaussian(&random);
    }
    self->coupling.orders[0] = 3;
}

static void tear_down(problem *self) {
    ub_signal_free(&self->signal);
    ub_release(&self->arena);
    ub_job_end(&self->job);
    free_drawn(&self->recording);
}

static void begin(problem *self, ub_freedom free, ub_em_way way, ub_em *em) {
    assert_ok(
        ub_em_begin(em, &(ub_em_plan){NULL, &self->signal, free, way}, &self->coupling, NULL));
}

static double plain_objective(const problem *self, const ub_coupling *coupling, bool priors) {
    const size_t n = coupling->n;
    unbraid_model *model = ub_model_create(UNBRAID_MODEL_COUPLED, n, n);
    ub_write_coupling(coupling, model);
    double *precisions = UB_NEW(ub_model_arena(model), 3 * n * n, double);
    double log_dets[3];
    double dithers[3] = {0};
    assert_true(ub_coupling_invert(coupling, precisions, log_dets));
    for (size_t i = 0; i < 3 * n; i++) {
        dithers[i / n] += ub_dither_variance(coupling, i % n) / 2 *
                          precisions[ub_own_entry(coupling, i / n, i % n)];
    }
    double objective =
        plain_likelihood(model, self->recording.sources, self->recording.data.samples, 3, dithers);
    if (priors) {
        objective += ub_states_log_prior(coupling, precisions, log_dets);
        objective += ub_unmixing_log_prior(coupling, precisions);
    }
    unbraid_model_free(model);
    return objective;
}

static double moved_objective(const problem *self, ub_em *em, size_t coordinate, double length) {
    const ub_newton *newton = &em->maximiser.newton;
    memset(newton->step, 0, newton->size * sizeof(double));
    newton->step[coordinate] = 1;
    ub_coupling_assign(&em->trial, &self->coupling);
    ub_newton_move(newton, length, &em->trial, em->maximiser.turn);
    return plain_objective(self, &em->trial, em->free.states);
}

static void check_gradient(bool full, ub_freedom free, ub_em_way way, size_t n, size_t stride) {
    problem self;
    ub_em em;
    set_up(&self, full, n, 1300, 0.05, n);
    begin(&self, free, way, &em);
    /* The messages between stretches settle. */
    assert_true(ub_em_jump(&em, 0) && ub_em_jump(&em, 0) && ub_em_aim(&em));
    assert_close(em.objective, plain_objective(&self, &self.coupling, free.states), 0.01 * n);
    const ub_newton *newton = &em.maximiser.newton;
    for (size_t i = 0; i < n * (n + newton->lags); i += stride) {
        const size_t lag = (i - n * n) % newton->lags;
        const bool moves = i < n * n ? i % (n + 1) != 0 || !free.states
                                     : lag > 0 && lag <= self.coupling.orders[(i - n * n) / 4];
        if (moves) {
            const double slope =
                (moved_objective(&self, &em, i, 1e-6) - moved_objective(&self, &em, i, -1e-6)) /
                2e-6;
            assert_close(newton->gradient[i], slope, 0.05 + 2e-4 * fabs(slope));
        }
    }
    ub_em_free(&em);
    tear_down(&self);
}

TEST(gradients_equal_finite_differences) {
    for (unsigned i = 0; i < 8; i++) {
        const ub_freedom free = {true, true, i & 2U};
        check_gradient(i & 1U, free, i & 4U ? UB_BY_STATISTICS : UB_BY_GRADIENTS, 3, 1);
    }
}

TEST(so_do_those_from_statistics_of_many_sources) {
    check_gradient(true, everything, UB_BY_STATISTICS, 17, 61);
}

/* Returns the last objective. */
static double climb(bool full, ub_em_way way, double offset, uint64_t seed, size_t *needed) {
    problem self;
    ub_em em;
    set_up(&self, full, 2 + seed % 4, 4000, offset, seed);
    begin(&self, everything, way, &em);
    double before = plain_objective(&self, &self.coupling, true);
    ub_step step = {.movement = INFINITY};
    for (*needed = 0; *needed < 60 && step.movement > 0.05; ++*needed) {
        assert_ok(ub_em_step(&em, &step));
        const double after = plain_objective(&self, &self.coupling, true);
        assert_at_least(after, before - 0.02);
        before = after;
    }
    ub_em_free(&em);
    tear_down(&self);
    return before;
}

TEST(em_never_lowers_the_penalised_likelihood) {
    for (uint64_t seed = 0; seed < 12; seed++) {
        size_t needed = 0;
        climb(seed & 1U, seed & 2U ? UB_BY_STATISTICS : UB_BY_GRADIENTS, 0.25, seed / 2 + seed % 2,
              &needed);
    }
}

TEST(both_ways_reach_one_optimum_in_few_passes) {
    for (uint64_t seed = 0; seed < 4; seed++) {
        size_t needed[2];
        assert_close(climb(seed & 1U, UB_BY_STATISTICS, 0.03, seed, &needed[0]),
                     climb(seed & 1U, UB_BY_GRADIENTS, 0.03, seed, &needed[1]), 0.1);
        assert_at_most(needed[0], 8);
        assert_at_most(needed[1], 12);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gradients_equal_finite_differences),
        cmocka_unit_test(so_do_those_from_statistics_of_many_sources),
        cmocka_unit_test(em_never_lowers_the_penalised_likelihood),
        cmocka_unit_test(both_ways_reach_one_optimum_in_few_passes)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
