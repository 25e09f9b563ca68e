#include "factorial/run.h"

#include <math.h>

#include "factorial/ascent.h"
#include "factorial/mean_field.h"
#include "factorial/sweep.h"

/* A stochastic algorithm has arrived when a window of iterations is no better than the one before.
 * Its iterates are then averaged, or it cools into EM over so many more. */
enum { WINDOW = 15, COOLING_STEPS = 20 };

/* Mean field starts hot, where its bound has one peak, and follows that peak as it cools: from
 * extra noise of half a source's variance to a thousandth of it. */
enum { HEATED_SWEEPS = 12, MOST_SWEEPS = 200 };
static const double FIRST_HEAT = 0.5;
static const double COOLING_FACTOR = 0.6;

/* Decoding has settled when a sweep gains fewer nats than this for each value of each source. */
static const double SETTLED_GAIN = 1e-5;

typedef struct {
    ub_arena arena;
    const ub_method *method;
    const ub_estimate *estimate;
    unbraid_algorithm algorithm; /* changes when annealing ends */
    ub_joint joint;
    ub_exact exact;
    ub_climb climb;
    ub_sweeper sweeper;
    ub_mean_field field;
    ub_expected expected, cooled;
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

static unbraid_status warm_up_field(ub_mean_field *field, const ub_estimate *estimate,
                                    ub_expected *expected) {
    UB_TRY(ub_mean_field_start(field, estimate));
    ub_mean_field_request request = {.algorithm = UNBRAID_ALGORITHM_MEAN_FIELD, .heat = FIRST_HEAT};
    for (size_t i = 0; i < HEATED_SWEEPS && !ub_mean_field_stopped(field); i++) {
        UB_TRY(ub_mean_field_sweep(field, estimate, request, expected));
        request.heat *= COOLING_FACTOR;
    }
    return UNBRAID_OK;
}

/* The E-step of every algorithm but exact EM. */
static unbraid_status restore(run *self, bool learning) {
    const ub_method *method = self->method;
    if (method->joint) {
        ub_sweeper_run(&self->sweeper, self->estimate, &self->expected);
    } else {
        const ub_mean_field_request request = {
            .algorithm = is_stochastic(self->algorithm) ? UNBRAID_ALGORITHM_GIBBS : self->algorithm,
            .rules = learning ? method->rules : NULL};
        UB_TRY(ub_mean_field_sweep(&self->field, self->estimate, request, &self->expected));
    }
    self->objective = (self->expected.log_likelihood +
                       ub_log_prior(method->rules, self->estimate, self->scratch)) /
                      samples_of(self);
    return UNBRAID_OK;
}

static unbraid_status plain_step(run *self, ub_step *step) {
    const double before = self->objective;
    const double likelihood = self->expected.log_likelihood;
    ub_update(self->method->rules, &self->expected, self->estimate,
              is_stochastic(self->algorithm) ? NULL : self->heading, self->scratch);
    UB_TRY(restore(self, true));
    step->objective = self->objective;
    step->movement = ub_movement_of_gain((self->objective - before) * samples_of(self),
                                         ub_free_parameters(self->method->rules, self->estimate));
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
        return ub_climb_begin(&self->climb);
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
        return ub_climb_step(&self->climb, step);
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
        ub_joint_create(arena, method->pool, method->observed, estimate, climbs, &self->joint);
        self->exact = (ub_exact){.joint = &self->joint, .error = method->error};
    } else {
        self->field = ub_mean_field_create(arena, method->pool, method->observed, estimate,
                                           method->seed, method->error);
    }
    if (climbs) {
        ub_climb_create(arena, &self->exact, method->rules, estimate, &self->climb);
        self->cooled = ub_expected_create(arena, estimate, false);
    }
    if (method->joint && sweeps) {
        self->sweeper =
            ub_sweeper_create(arena, &self->joint, estimate, method->algorithm, method->seed);
    }
    if (sweeps) {
        self->expected = ub_expected_create(arena, estimate, false);
        self->other = ub_estimate_clone(arena, estimate);
        self->heading = UB_NEW(arena, estimate->channels * (estimate->sources + 1), double);
        self->scratch = UB_NEW(arena, ub_update_scratch(estimate), double);
    }
}

static ub_merit merit_of(const run *self) {
    const bool em = self->algorithm == UNBRAID_ALGORITHM_EM;
    return (ub_merit){(em ? self->climb.expected : self->expected).log_likelihood,
                      (em ? self->climb.lbfgs.objective : self->objective) * samples_of(self),
                      self->steps};
}

static unbraid_status iterate(run *self, ub_job *job, ub_loop loop, ub_trace *trace,
                              ub_merit *merit) {
    if (self->arena.failed) {
        return UB_NO_MEMORY(self->method->error);
    }
    if (!self->method->joint) {
        self->field.job = job;
        UB_TRY(warm_up_field(&self->field, self->estimate, &self->expected));
    }
    UB_TRY(self->algorithm == UNBRAID_ALGORITHM_EM ? ub_climb_begin(&self->climb)
                                                   : restore(self, false));
    if (isfinite(merit_of(self).objective)) {
        UB_TRY(ub_iterate(job, loop, take_step, self, trace));
    }
    if (is_stochastic(self->algorithm)) {
        ub_estimate_assign(self->estimate, &self->other);
    }
    *merit = merit_of(self);
    return UNBRAID_OK;
}

unbraid_status ub_run(ub_job *job, const ub_method *method, ub_loop loop,
                      const ub_estimate *estimate, ub_trace *trace, ub_merit *merit) {
    run self = {.method = method, .estimate = estimate, .algorithm = method->algorithm};
    create(&self);
    const unbraid_status status = iterate(&self, job, loop, trace, merit);
    ub_release(&self.exact.arena);
    ub_release(&self.arena);
    return status;
}

static unbraid_status infer_jointly(ub_job *job, ub_joint *joint, const ub_method *method,
                                    const ub_estimate *estimate, ub_decoded decoded,
                                    double *log_likelihood) {
    const bool path_alone = decoded.path != NULL && decoded.sources == NULL &&
                            decoded.posteriors == NULL && log_likelihood == NULL;
    const ub_decoded passes[] = {{decoded.sources, decoded.posteriors, NULL},
                                 {NULL, NULL, decoded.path}};
    size_t overlap = 0;
    for (size_t i = path_alone; i < (decoded.path != NULL ? 2 : 1); i++) {
        ub_exact exact = {.joint = joint, .job = job, .error = method->error, .overlap = overlap};
        ub_expected result = {0};
        const unbraid_status status = ub_exact_pass(&exact, estimate, &result, passes[i]);
        ub_release(&exact.arena);
        UB_TRY(status);
        if (!isfinite(result.log_likelihood)) {
            return UB_FAIL(method->error, UNBRAID_NUMERICAL,
                           "the model gives the data no likelihood");
        }
        if (i == 0 && log_likelihood != NULL) {
            *log_likelihood = result.log_likelihood;
        }
        overlap = exact.overlap;
    }
    return UNBRAID_OK;
}

static unbraid_status infer_by_source(ub_job *job, ub_mean_field *field,
                                      const ub_estimate *estimate, ub_decoded decoded,
                                      ub_expected *expected) {
    const double settled = SETTLED_GAIN * (double)(field->observed->samples * estimate->sources);
    ub_mean_field_request request = {.algorithm = UNBRAID_ALGORITHM_MEAN_FIELD};
    field->job = job;
    UB_TRY(warm_up_field(field, estimate, expected));
    double before = -INFINITY;
    for (size_t i = 0; i < MOST_SWEEPS; i++) {
        const double fraction = 1 - 6.0 / (double)(10 + i);
        UB_TRY(job != NULL ? ub_job_checkpoint(job, "decoding", fraction) : UNBRAID_OK);
        UB_TRY(ub_mean_field_sweep(field, estimate, request, expected));
        if (!(expected->log_likelihood > before + settled)) {
            break;
        }
        before = expected->log_likelihood;
    }
    request.decoded = decoded;
    UB_TRY(ub_mean_field_sweep(field, estimate, request, expected));
    UB_TRY(job != NULL ? ub_job_checkpoint(job, "decoding", 1) : UNBRAID_OK);
    if (!isfinite(expected->log_likelihood)) {
        return UB_FAIL(field->error, UNBRAID_NUMERICAL, "the model gives the data no likelihood");
    }
    return UNBRAID_OK;
}

unbraid_status ub_infer(ub_job *job, const ub_method *method, const ub_estimate *estimate,
                        ub_decoded decoded, double *log_likelihood) {
    ub_arena arena = {0};
    unbraid_status status = UNBRAID_OK;
    if (method->joint) {
        ub_joint joint;
        ub_joint_create(&arena, method->pool, method->observed, estimate, false, &joint);
        status = arena.failed
                     ? UB_NO_MEMORY(method->error)
                     : infer_jointly(job, &joint, method, estimate, decoded, log_likelihood);
    } else {
        ub_mean_field field = ub_mean_field_create(&arena, method->pool, method->observed, estimate,
                                                   0, method->error);
        ub_expected expected = ub_expected_create(&arena, estimate, false);
        status = arena.failed ? UB_NO_MEMORY(method->error)
                              : infer_by_source(job, &field, estimate, decoded, &expected);
        if (log_likelihood != NULL) {
            *log_likelihood = expected.log_likelihood;
        }
    }
    ub_release(&arena);
    return status;
}
