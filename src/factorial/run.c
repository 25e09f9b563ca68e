#include "factorial/run.h"

#include <math.h>

#include "factorial/joint/ascent.h"
#include "factorial/joint/sweep.h"
#include "factorial/mean_field/mean_field.h"
#include "factorial/update.h"

/* A stochastic algorithm has arrived when a window of iterations is no better than the one before.
 * Its iterates are then averaged, or it cools into EM over so many more. */
enum { WINDOW = 15, COOLING_STEPS = 20 };

typedef struct {
    ub_arena arena;
    const ub_method *method;
    const ub_estimate *estimate;
    unbraid_algorithm algorithm; /* changes when annealing ends */
    ub_joint joint;
    ub_exact exact;
    ub_exact_em em;
    ub_sweeper sweeper;
    ub_mean_field field;
    ub_statistics expected, cooled;
    ub_estimate other; /* the last estimate; or the average, once a stochastic run has arrived */
    double *heading, *scratch;
    double objective; /* nats per sample */
    double windows[2];
    size_t steps, arrived; /* the second counts steps since arriving */
} run;

static bool is_stochastic(unbraid_algorithm algorithm) {
    return algorithm == UNBRAID_ALGORITHM_GIBBS || algorithm == UNBRAID_ALGORITHM_METROPOLIS;
}

static double samples_of(const run *self) {
    return (double)self->method->observed->samples;
}

/* The E-step of every algorithm but exact EM. */
static unbraid_status expect(run *self, bool learning) {
    const ub_method *method = self->method;
    if (method->joint) {
        ub_sweeper_run(&self->sweeper, self->estimate, &self->expected);
    } else {
        const ub_mean_field_request request = {
            .algorithm = is_stochastic(self->algorithm) ? UNBRAID_ALGORITHM_GIBBS : self->algorithm,
            .constraints = learning ? method->constraints : NULL};
        UB_TRY(ub_mean_field_sweep(&self->field, self->estimate, request, &self->expected));
    }
    self->objective = (self->expected.log_likelihood +
                       ub_log_prior(method->constraints, self->estimate, self->scratch)) /
                      samples_of(self);
    return UNBRAID_OK;
}

static unbraid_status plain_step(run *self, ub_step *step) {
    const double before = self->objective;
    const double likelihood = self->expected.log_likelihood;
    ub_update(self->method->constraints, &self->expected, self->estimate,
              is_stochastic(self->algorithm) ? NULL : self->heading, self->scratch);
    UB_TRY(expect(self, true));
    step->objective = self->objective;
    step->movement =
        ub_movement_of_gain((self->objective - before) * samples_of(self),
                            ub_free_parameters(self->method->constraints, self->estimate));
    if (!isfinite(self->objective)) {
        ub_estimate_assign(self->estimate, &self->other);
        self->expected.log_likelihood = likelihood;
        self->objective = before;
        *step = (ub_step){.objective = before, .movement = INFINITY, .stalled = true};
    } else if (self->arrived == 0 || self->method->anneal) {
        ub_estimate_assign(&self->other, self->estimate);
    }
    return UNBRAID_OK;
}

/* Celeux and Diebolt's annealing: the sums of the draw give way to the exact ones. */
static unbraid_status cool(run *self) {
    if (!self->method->joint) {
        self->algorithm = UNBRAID_ALGORITHM_MEAN_FIELD;
        return UNBRAID_OK;
    }
    if (self->arrived > COOLING_STEPS) {
        self->algorithm = UNBRAID_ALGORITHM_EM;
        return ub_exact_em_begin(&self->em);
    }
    UB_TRY(ub_exact_pass(&self->exact, self->estimate, &self->cooled, (ub_decoded){0}));
    const double exact_share = (double)self->arrived / COOLING_STEPS;
    for (size_t i = 0; i < self->expected.size; i++) {
        self->expected.values[i] +=
            exact_share * (self->cooled.values[i] - self->expected.values[i]);
    }
    return UNBRAID_OK;
}

static unbraid_status stochastic_step(run *self, ub_step *step) {
    UB_TRY(plain_step(self, step));
    step->movement = INFINITY;
    if (step->stalled) {
        return UNBRAID_OK;
    }
    if (self->arrived == 0) {
        self->windows[1] += step->objective;
        if (self->steps % WINDOW == 0) {
            self->arrived = self->steps > WINDOW && self->windows[1] <= self->windows[0];
            self->windows[0] = self->windows[1];
            self->windows[1] = 0;
        }
        return UNBRAID_OK;
    }
    self->arrived++;
    if (self->method->anneal) {
        return cool(self);
    }
    for (size_t i = 0; i < self->other.size; i++) {
        self->other.values[i] +=
            (self->estimate->values[i] - self->other.values[i]) / (double)self->arrived;
    }
    /* An iterate lies within about two standard errors of the average that it joins. */
    step->movement = 2 / (double)self->arrived;
    return UNBRAID_OK;
}

static unbraid_status take_step(void *state, ub_step *step) {
    run *self = state;
    self->steps++;
    if (self->algorithm == UNBRAID_ALGORITHM_EM) {
        return ub_exact_em_step(&self->em, step);
    }
    return is_stochastic(self->algorithm) ? stochastic_step(self, step) : plain_step(self, step);
}

static void create(run *self) {
    const ub_method *method = self->method;
    const ub_estimate *estimate = self->estimate;
    ub_arena *arena = &self->arena;
    const bool sweeps = method->algorithm != UNBRAID_ALGORITHM_EM;
    const bool climbs = method->joint && (!sweeps || method->anneal);
    if (method->joint) {
        ub_joint_create(arena, method->pool, method->observed, estimate, &self->joint);
        self->exact = (ub_exact){.joint = &self->joint, .error = method->error};
    } else {
        self->field = ub_mean_field_create(arena, method->pool, method->observed, estimate,
                                           method->seed, method->error);
    }
    if (climbs) {
        ub_exact_em_create(arena, &self->exact, method->constraints, estimate, &self->em);
        self->cooled = ub_statistics_create(arena, estimate);
    }
    if (method->joint && sweeps) {
        self->sweeper =
            ub_sweeper_create(arena, &self->joint, estimate, method->algorithm, method->seed);
    }
    if (sweeps) {
        self->expected = ub_statistics_create(arena, estimate);
        self->other = ub_estimate_clone(arena, estimate);
        self->heading = UB_NEW(arena, estimate->channels * (estimate->sources + 1), double);
        self->scratch = UB_NEW(arena, ub_update_scratch(estimate), double);
    }
}

static ub_run_result result_of(const run *self) {
    const bool exact = self->algorithm == UNBRAID_ALGORITHM_EM;
    return (ub_run_result){(exact ? self->em.expected : self->expected).log_likelihood,
                           (exact ? self->em.lbfgs.objective : self->objective) * samples_of(self),
                           self->steps};
}

static unbraid_status iterate(run *self, ub_job *job, ub_loop loop, ub_trace *trace,
                              ub_run_result *result) {
    if (self->arena.failed) {
        return UB_NO_MEMORY(self->method->error);
    }
    if (!self->method->joint) {
        self->field.job = job;
        UB_TRY(ub_mean_field_start(&self->field, self->estimate, &self->expected));
    }
    UB_TRY(self->algorithm == UNBRAID_ALGORITHM_EM ? ub_exact_em_begin(&self->em)
                                                   : expect(self, false));
    if (isfinite(result_of(self).objective)) {
        UB_TRY(ub_iterate(job, loop, take_step, self, trace));
    }
    if (is_stochastic(self->algorithm)) {
        ub_estimate_assign(self->estimate, &self->other);
    }
    *result = result_of(self);
    return UNBRAID_OK;
}

unbraid_status ub_run(ub_job *job, const ub_method *method, ub_loop loop,
                      const ub_estimate *estimate, ub_trace *trace, ub_run_result *result) {
    run self = {.method = method, .estimate = estimate, .algorithm = method->algorithm};
    create(&self);
    const unbraid_status status = iterate(&self, job, loop, trace, result);
    ub_release(&self.exact.arena);
    ub_release(&self.arena);
    return status;
}
