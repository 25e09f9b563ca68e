#include "unmix/optimiser.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "base/linalg.h"

/* The curvature costs about half a pass, so it is renewed only after this many steps, or after the
 * objective has gained this many nats per sample and source: a tenth of each variance. */
enum { STEPS_PER_RENEWAL = 10 };
static const double GAIN_PER_RENEWAL = 0.05;

/* What the unmixing is for counts in full. The score's own parameters matter only as far as they
 * move it, so they may be this many times further from their optimum. */
static const double OWN_SLACK = 10;

/* Steps that L-BFGS remembers; fewer where each takes over half a megabyte. */
enum { MEMORY = 10, SHORT_MEMORY = 4, MANY_SOURCES = 256 };

static size_t count_entries(const ub_optimiser *self) {
    return self->unmixing.n * self->unmixing.n;
}

static ub_direction split(const ub_optimiser *self, const double *vector) {
    double *values = (double *)vector;
    return (ub_direction){
        .unmixing = values != NULL && self->unmixing.matrix != NULL ? values : NULL,
        .own = values != NULL && !self->score->resting ? values + count_entries(self) : NULL};
}

static void clear_own(const ub_optimiser *self, double *vector) {
    memset(vector + count_entries(self), 0, self->score->coordinates * sizeof *vector);
}

static unsigned sums_wanted(const ub_optimiser *self) {
    if (self->unmixing.matrix == NULL) {
        return 0;
    }
    if (self->score->pairs == NULL) {
        return UB_SUM_GRADIENT;
    }
    return UB_SUM_GRADIENT | self->extra | (self->renews || self->extra ? UB_SUM_CURVATURE : 0U);
}

static double try_step(void *context, const double *step, double *gradient) {
    ub_optimiser *self = context;
    ub_score *score = self->score;
    const size_t n = self->unmixing.n;
    const double volume = n > 0 ? score->samples * ub_unmixing_try(&self->unmixing, step) : 0;
    const ub_pass_request request = {
        .unmixing = self->unmixing.trial,
        .wanted = self->wanted = sums_wanted(self),
        .statistics =
            score->methods->move(score, split(self, step), self->unmixing.trial, self->renews),
        .score_block = score->methods->score_block,
        .context = score};
    self->sums = ub_pass_run(self->pass, &request);
    self->passes++;
    self->measured = 0;
    self->trial_objective = volume + score->methods->evaluate(score, &self->sums, gradient + n * n);
    if (score->resting) {
        clear_own(self, gradient);
    }
    for (size_t i = 0; i < n * n; i++) {
        gradient[i] = -self->sums.score_source[i];
    }
    /* Variances that move take up any change of scale. */
    for (size_t i = 0; i < n; i++) {
        gradient[i * n + i] = score->scales ? gradient[i * n + i] + score->samples : 0;
    }
    return self->trial_objective;
}

static void accept(void *context) {
    ub_optimiser *self = context;
    self->measured = self->wanted;
    if (self->unmixing.matrix != NULL) {
        ub_unmixing_accept(&self->unmixing);
    }
    self->score->methods->accept(self->score, &self->sums);
    const double gain = self->trial_objective - self->objective_at_renewal;
    const double enough = GAIN_PER_RENEWAL * self->score->samples * (double)self->score->sources;
    self->steps_since_renewal = self->renews ? 1 : self->steps_since_renewal + 1;
    self->objective_at_renewal += self->renews ? gain : 0;
    self->renews =
        self->steps_since_renewal >= STEPS_PER_RENEWAL || (self->passes > 1 && gain > enough);
}

static void precondition(void *context, double *vector) {
    const ub_optimiser *self = context;
    self->score->methods->precondition(self->score, split(self, vector));
}

static double restrain(void *context, double *step) {
    const ub_optimiser *self = context;
    const size_t n = self->unmixing.n;
    const size_t own = self->score->coordinates;
    const double *gradient = self->lbfgs.gradient;
    const double movement =
        sqrt(fabs(ub_dot(own, step + n * n, gradient + n * n)) / (double)ub_max(own, 1));
    if (n == 0) {
        return movement;
    }
    const double turn = ub_step_movement(n, step, gradient);
    ub_scale(self->lbfgs.size, ub_step_reach(n, self->score->variance, step), step);
    return fmax(movement / OWN_SLACK, turn);
}

unbraid_status ub_optimiser_begin(ub_optimiser *optimiser, ub_arena *arena, ub_optimiser_plan plan,
                                  unbraid_error *error) {
    static const ub_ascent ascent = {try_step, accept, precondition, restrain};
    const size_t n = plan.signal->rows;
    ub_score *score = plan.score;
    if (score == NULL) {
        return UB_NO_MEMORY(error);
    }
    *optimiser = (ub_optimiser){.score = score, .extra = plan.extra, .renews = true};
    if (plan.unmixing != NULL) {
        optimiser->unmixing = ub_unmixing_create(arena, n, plan.unmixing);
    }
    optimiser->pass =
        ub_pass_create(arena, (ub_pass_plan){.pool = plan.pool,
                                             .provider = ub_provide_samples(plan.signal),
                                             .warmup = score->warmup,
                                             .statistics = score->statistics,
                                             .unmixes = plan.unmixing != NULL});
    const size_t memory = n > MANY_SOURCES ? SHORT_MEMORY : MEMORY;
    optimiser->lbfgs =
        ub_lbfgs_create(arena, &ascent, optimiser, count_entries(optimiser) + score->coordinates,
                        score->exact ? 0 : memory);
    if (arena->failed) {
        return UB_NO_MEMORY(error);
    }
    /* Parameters are rounded to single precision, and every sample shares that error. */
    optimiser->lbfgs.rounding = 2 * FLT_EPSILON * score->samples * sqrt((double)n);
    score->resting = score->coordinates == 0;
    ub_lbfgs_evaluate(&optimiser->lbfgs);
    if (!isfinite(optimiser->lbfgs.objective)) {
        return UB_FAIL(error, UNBRAID_NUMERICAL,
                       "the likelihood of the starting model is not finite");
    }
    return UNBRAID_OK;
}

unbraid_status ub_optimiser_begin_groups(ub_optimiser *optimiser, ub_arena *arena,
                                         const ub_signal *signal, ub_score_plan plan,
                                         unbraid_error *error) {
    plan.timeline = &signal->timeline;
    plan.warmup = ub_max(plan.warmup, ub_groups_order(plan.group, plan.groups));
    ub_score *score = ub_groups_score(arena, &plan);
    if (score != NULL && score->samples <= 2 * (double)signal->rows) {
        return UB_FAIL(error, UNBRAID_BAD_DATA,
                       "too few samples: filters of order %zu need longer segments", plan.warmup);
    }
    return ub_optimiser_begin(
        optimiser, arena,
        (ub_optimiser_plan){
            .pool = plan.pool, .signal = signal, .score = score, .unmixing = plan.unmixing},
        error);
}

unbraid_status ub_optimiser_step(void *state, ub_step *step) {
    ub_optimiser *self = state;
    self->steps++;
    ub_lbfgs_step(&self->lbfgs, step);
    /* The curvature may be old, and the messages between stretches are now those of a failed step.
     */
    if (step->stalled) {
        ub_optimiser_jump(self, NULL);
        *step = (ub_step){0};
        ub_lbfgs_step(&self->lbfgs, step);
    }
    step->objective /= self->score->samples;
    if (!step->stalled) {
        step->movement = ub_lbfgs_remaining(&self->lbfgs);
    }
    return UNBRAID_OK;
}

void ub_optimiser_rest(ub_optimiser *optimiser, bool resting) {
    optimiser->score->resting = resting || optimiser->score->coordinates == 0;
    ub_lbfgs_forget(&optimiser->lbfgs);
    clear_own(optimiser, optimiser->lbfgs.gradient);
}

bool ub_optimiser_jump(ub_optimiser *optimiser, double *step) {
    ub_lbfgs *lbfgs = &optimiser->lbfgs;
    optimiser->renews = true;
    const double objective = try_step(optimiser, step, lbfgs->trial_gradient);
    ub_lbfgs_forget(lbfgs);
    if (!isfinite(objective)) {
        return false;
    }
    lbfgs->objective = objective;
    memcpy(lbfgs->gradient, lbfgs->trial_gradient, lbfgs->size * sizeof(double));
    accept(optimiser);
    return true;
}

void ub_optimiser_try(ub_optimiser *optimiser, const double *step) {
    ub_optimiser_rest(optimiser, true);
    optimiser->renews = false;
    optimiser->extra = 0;
    try_step(optimiser, step, optimiser->lbfgs.trial_gradient);
}

bool ub_optimiser_measure(ub_optimiser *optimiser, unsigned wanted) {
    optimiser->extra = wanted;
    return (optimiser->measured & wanted) == wanted || ub_optimiser_jump(optimiser, NULL);
}

void ub_optimiser_plain_step(const ub_optimiser *optimiser, double *step) {
    memcpy(step, optimiser->lbfgs.gradient, optimiser->lbfgs.size * sizeof *step);
    optimiser->score->methods->precondition(optimiser->score, split(optimiser, step));
}
