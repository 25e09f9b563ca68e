/* The second half of a fit: convergence, the correction for noise, and the error. */
#include <math.h>
#include <string.h>

#include "base/linalg.h"
#include "base/statistics.h"
#include "prepare/subset.h"
#include "prepare/symptoms.h"
#include "scores/correlated/score.h"
#include "unmix/driver.h"
#include "unmix/given.h"
#include "unmix/lag_turns.h"
#include "unmix/leakage.h"
#include "unmix/noise_moments.h"
#include "unmix/probe.h"
#include "unmix/sharpen.h"

enum { ITERATION_LIMIT = 2000, CORRECTION_LIMIT = 60 };

/* A long climb pauses for longer between saddles. So its gain is taken over the latest quarter of
 * the steps, within these. */
enum { RIDGE_STEPS = 8, MOST_RIDGE_STEPS = 64 };

/* The distance left, in standard errors, for the source that is furthest. Half of one adds a
 * quarter to its interference, which is 1 dB; the next step leaves far less. */
static const double TOLERANCE = 0.5;

/* A step leaves about this share of the distance, so it is likely to be the last from that near. It
 * leaves more where the curvature is rough. */
static const double CONVERGENCE_RATE = 0.06;
static const double ROUGH_RATE = 0.25;

/* Nats per sample and source, at a tolerance of 1: scores that are still a quarter off. */
static const double RESTING_GAIN = 0.04;

/* On a ridge, about this many more steps of the same length remain. */
static const double RIDGE_SLACK = 6;

/* And samples beyond this many per entry of the unmixing make it no better known, since the
 * sources' dependence then sets the error. A step that counts as none gains under 0.001 bits per
 * sample. */
static const double RIDGE_SAMPLES = 5;

/* Sources that are not independent can all fall quiet together, as in a dropout that has been
 * filtered. A narrow state then makes those few samples seem to fix the unmixing. So its error is
 * measured with this share of the usual state's variance added to every state. */
static const double BLUNTING = 0.06;

/* What a mixture of a set size is free to follow: about one shape per state. */
enum { MIXTURE_SHAPES = 5 };

/* Nats that a free parameter gains on white noise: about 1, and up to this with few samples. */
static const double LEARNT_GAIN = 3;

/* Of the samples. Beyond this share, the whole costs little more than the subset. */
static const double SMALL_SUBSET = 0.25;

typedef struct {
    const ub_problem *problem;
    const ub_signal *signal;
    ub_linear_fit *fit;
    ub_arena arena;
    ub_optimiser optimiser;
    unsigned final_sums; /* what the last pass must have summed */
    double tolerance, distance;
    size_t steps;
    double objectives[MOST_RIDGE_STEPS]; /* before the latest steps */
    ub_noise noise;
    double *step;
} convergence;

/* See probe.h. */
static bool has_rough_curvature(const ub_linear_fit *fit) {
    return ub_groups_order(fit->group, fit->groups) >= (ub_shares_chain(fit) ? 1 : UB_RICH_ORDER);
}

static bool nearly_there(const convergence *self) {
    return (has_rough_curvature(self->fit) ? ROUGH_RATE : CONVERGENCE_RATE) * self->distance <
           self->tolerance;
}

/* The unmixing and the sources' parameters hardly affect each other's errors, unless innovations
 * are correlated. So once a step gains little, the sources rest, and the unmixing converges on its
 * own in cheaper passes. */
static unbraid_status climb(void *state, ub_step *step) {
    convergence *self = state;
    ub_optimiser *optimiser = &self->optimiser;
    const ub_score *score = optimiser->score;
    const double before = optimiser->lbfgs.objective;
    optimiser->extra = nearly_there(self) ? self->final_sums : 0;
    UB_TRY(ub_optimiser_step(optimiser, step));
    self->distance = step->movement;
    const double gain =
        (optimiser->lbfgs.objective - before) / score->samples / (double)score->sources;
    if (!score->resting && score->pairs != NULL &&
        gain < RESTING_GAIN * self->tolerance * self->tolerance &&
        step->movement >= self->tolerance) {
        ub_optimiser_rest(optimiser, true);
    }
    return UNBRAID_OK;
}

/* Sources that are not quite independent leave long, flat ridges, along which steps stay large but
 * gain nothing. So their movement is what the recent gains amount to in standard errors. */
static unbraid_status climb_ridge(void *state, ub_step *step) {
    convergence *self = state;
    ub_optimiser *optimiser = &self->optimiser;
    const size_t steps = ++self->steps;
    const size_t count = ub_min(ub_max(steps / 4, RIDGE_STEPS), ub_min(steps, MOST_RIDGE_STEPS));
    self->objectives[(steps - 1) % MOST_RIDGE_STEPS] = optimiser->lbfgs.objective;
    UB_TRY(ub_optimiser_step(optimiser, step));
    const double gain =
        optimiser->lbfgs.objective - self->objectives[(steps - count) % MOST_RIDGE_STEPS];
    const double entries =
        fmax(pow((double)self->fit->n, 2), optimiser->score->samples / RIDGE_SAMPLES);
    const double ridge = RIDGE_SLACK * sqrt(2 * fmax(gain, 0) / (double)count / entries);
    step->movement = count < RIDGE_STEPS ? fmax(ridge, RIDGE_SLACK * step->movement) : ridge;
    return UNBRAID_OK;
}

/* The unmixing takes a damped step of the corrected equations, and the sources one of EM. */
static unbraid_status correct(void *state, ub_step *step) {
    convergence *self = state;
    ub_optimiser *optimiser = &self->optimiser;
    ub_optimiser_plain_step(optimiser, self->step);
    step->movement = ub_noise_step(&self->noise, &optimiser->sums, self->step);
    optimiser->extra = step->movement < self->tolerance ? self->final_sums : UB_SUM_NOISE;
    step->stalled = !ub_optimiser_jump(optimiser, self->step);
    step->objective = optimiser->lbfgs.objective / optimiser->score->samples;
    return UNBRAID_OK;
}

/* Dependence between the sources would pass for noise. */
static bool may_correct(const ub_problem *problem, const ub_linear_fit *fit) {
    const unbraid_settings *settings = &problem->job->settings;
    const bool wanted = settings->noise_correction == UNBRAID_AUTO
                            ? !fit->dependent && fit->approach != UB_BY_MIXTURES
                            : settings->noise_correction;
    return wanted && settings->iterations != 0 && !problem->job->interrupted;
}

static unbraid_status correct_pairs(convergence *self) {
    ub_job *job = self->problem->job;
    ub_linear_fit *fit = self->fit;
    ub_optimiser *optimiser = &self->optimiser;
    self->noise = ub_noise_create(&self->arena, optimiser->score->pairs, fit->unmixing,
                                  self->problem->sensors);
    if (self->arena.failed) {
        return UB_NO_MEMORY(job->error);
    }
    if (!fit->noise_corrected && ub_optimiser_measure(optimiser, self->final_sums)) {
        fit->noise_test = ub_noise_test(&self->noise, &optimiser->sums);
        fit->noise_corrected =
            job->settings.noise_correction == 1 || fit->noise_test > UB_SIGNIFICANT;
        if (!fit->noise_corrected) {
            ub_doubt_hidden_noise(&self->noise);
        }
    }
    if (!fit->noise_corrected) {
        return UNBRAID_OK;
    }
    /* Its steps are damped, so their length understates the distance by half. */
    const ub_loop loop =
        ub_loop_as_asked((ub_loop){.stage = "correcting for noise",
                                   .limit = fit->trace.iterations + CORRECTION_LIMIT,
                                   .tolerance = TOLERANCE / 2,
                                   .from = 0.85,
                                   .to = 0.95},
                         &job->settings);
    self->tolerance = loop.tolerance;
    ub_optimiser_rest(optimiser, false);
    optimiser->extra = UB_SUM_NOISE;
    UB_TRY(ub_optimiser_jump(optimiser, NULL) ? ub_iterate(job, loop, correct, self, &fit->trace)
                                              : UNBRAID_OK);
    fit->noise_level = ub_noise_level(&self->noise);
    return UNBRAID_OK;
}

static bool measure_bluntly(convergence *self) {
    const ub_linear_fit *fit = self->fit;
    double *kept = UB_NEW(&self->arena, fit->n * UNBRAID_MAX_STATES, double);
    if (kept == NULL) {
        return false;
    }
    for (size_t i = 0; i < fit->n; i++) {
        const ub_source *source = fit->group[i].source;
        double log_variance = 0;
        for (size_t k = 0; k < source->states; k++) {
            kept[i * UNBRAID_MAX_STATES + k] = source->variances[k];
            log_variance += fit->group[i].chain.initial[k] * log(source->variances[k]);
        }
        for (size_t k = 0; k < source->states; k++) {
            source->variances[k] += BLUNTING * exp(log_variance);
        }
    }
    self->optimiser.extra = UB_SUM_SCATTER;
    const bool measured = ub_optimiser_jump(&self->optimiser, NULL);
    for (size_t i = 0; i < fit->n; i++) {
        const ub_source *source = fit->group[i].source;
        memcpy(source->variances, kept + i * UNBRAID_MAX_STATES, source->states * sizeof *kept);
    }
    return measured;
}

/* Slow sources have few independent values, which mixtures can learn by heart, scatter and all. So
 * no pair is taken as better known than the correlation that the two have by chance. */
static void allow_for_slowness(const ub_optimiser *optimiser, double *leakage) {
    const ub_pairs *pairs = optimiser->score->pairs;
    for (size_t i = 0; i < pairs->n; i++) {
        for (size_t j = 0; j < pairs->n; j++) {
            const double chance = ub_pass_slow_covariance(optimiser->pass, i, j) /
                                  (pairs->variance[i] * pairs->variance[j]);
            leakage[i * pairs->n + j] = i != j ? fmax(leakage[i * pairs->n + j], chance) : 0;
        }
    }
}

/* A model that BIC chose follows two shapes. On a ridge, the scatter of coloured sources already
 * holds much of what chance has made, unless the samples are so few that the fit has taken the
 * scatter up. */
static double count_shapes(const ub_problem *problem, const ub_linear_fit *fit, double samples) {
    const double free_shapes = fit->approach == UB_BY_MIXTURES ? MIXTURE_SHAPES : 2;
    const double shortage = RIDGE_SAMPLES * pow((double)fit->n, 2) / samples;
    return fit->dependent && ub_seems_coloured(&problem->subset)
               ? fmin(0.5 * fmax(shortage, 1), free_shapes)
               : free_shapes;
}

/* Turning can also line a few samples of noise up in a narrow state, whose curvature then promises
 * much. So one of a pair must gain more over a Gaussian than that would. */
static void discount_learnt_noise(const ub_optimiser *optimiser, const ub_linear_fit *fit) {
    const size_t n = fit->n;
    const double samples = optimiser->score->samples;
    double *gains = optimiser->unmixing.scratch;
    for (size_t i = 0; i < n; i++) {
        gains[i] = ub_group_log_likelihood(optimiser->score, &optimiser->sums, i) +
                   samples * (1 + log(2 * M_PI * optimiser->score->variance[i])) / 2;
    }
    const double chance = LEARNT_GAIN * (double)(n - 1 + MIXTURE_SHAPES);
    for (size_t i = 0; i < n * n; i++) {
        const double gain = fmax(gains[i / n], gains[i % n]);
        fit->leakage[i] = gain > chance || i / n == i % n ? fit->leakage[i] : INFINITY;
    }
}

static unbraid_status conclude_pairs(convergence *self) {
    ub_optimiser *optimiser = &self->optimiser;
    UB_TRY(may_correct(self->problem, self->fit) ? correct_pairs(self) : UNBRAID_OK);
    if (!(ub_is_on_ridge(self->fit) ? measure_bluntly(self)
                                    : ub_optimiser_measure(optimiser, UB_SUM_SCATTER))) {
        self->fit->leakage = NULL;
        return self->arena.failed ? UB_NO_MEMORY(self->problem->job->error) : UNBRAID_OK;
    }
    const ub_linear_fit *fit = self->fit;
    const size_t n = fit->n;
    const ub_error_terms terms = {.likelihood = true, .doubt = self->noise.doubt};
    const ub_pass_sums sums = {
        .score_source = UB_COPY(&self->arena, optimiser->sums.score_source, n * n, double),
        .scatter = UB_COPY(&self->arena, optimiser->sums.scatter, n * n, double),
        .co_scatter = UB_COPY(&self->arena, optimiser->sums.co_scatter, n * n, double)};
    if (self->arena.failed) {
        return UB_NO_MEMORY(self->problem->job->error);
    }
    ub_measure_leakage(optimiser->score->pairs, &sums, terms, fit->leakage);
    if (has_rough_curvature(fit)) {
        ub_probe_curvature(optimiser, fit->leakage, self->step);
        ub_measure_leakage(optimiser->score->pairs, &sums, terms, fit->leakage);
    }
    if (ub_is_on_ridge(fit)) {
        allow_for_slowness(optimiser, fit->leakage);
    }
    if (fit->approach == UB_BY_MIXTURES) {
        discount_learnt_noise(optimiser, fit);
    }
    ub_discount_chance(n, count_shapes(self->problem, fit, optimiser->score->samples), fit->leakage,
                       optimiser->unmixing.scratch);
    return UNBRAID_OK;
}

/* Fits the sources to the corrected unmixing as they are, noise and all, as decoding meets them. */
static unbraid_status refit_sources(convergence *self) {
    const ub_problem *problem = self->problem;
    ub_linear_fit *fit = self->fit;
    const ub_loop loop = {
        .stage = "correcting for noise", .limit = 10, .tolerance = 1, .from = 0.95};
    const ub_score_plan plan = {.pool = problem->job->pool, .group = fit->group, .groups = 1};
    ub_signal rows;
    ub_optimiser optimiser;
    unbraid_status status = ub_signal_mix(problem->job, self->signal, fit->unmixing, fit->n, &rows);
    if (status == UNBRAID_OK) {
        status =
            ub_optimiser_begin_groups(&optimiser, &rows.arena, &rows, plan, problem->job->error);
    }
    if (status == UNBRAID_OK) {
        status = ub_iterate(problem->job, loop, ub_optimiser_step, &optimiser, NULL);
    }
    ub_signal_free(&rows);
    return status;
}

static unbraid_status conclude_correlated(convergence *self) {
    const ub_problem *problem = self->problem;
    ub_linear_fit *fit = self->fit;
    ub_newton_leakage(ub_correlated_newton(self->optimiser.score), fit->leakage);
    if (!may_correct(problem, fit) || fit->held.filters || fit->held.states) {
        return UNBRAID_OK;
    }
    ub_moment_fit moments = {.unmixing = fit->unmixing, .leakage = fit->leakage};
    UB_TRY(ub_fit_moments(problem, self->signal, fit, &moments));
    fit->noise_test = moments.noise_test;
    fit->noise_corrected = moments.corrected;
    return moments.corrected ? refit_sources(self) : UNBRAID_OK;
}

static unbraid_status converge(convergence *self) {
    ub_job *job = self->problem->job;
    ub_linear_fit *fit = self->fit;
    ub_optimiser *optimiser = &self->optimiser;
    const ub_loop loop = ub_loop_as_asked((ub_loop){.stage = "fitting",
                                                    .limit = ITERATION_LIMIT,
                                                    .tolerance = TOLERANCE,
                                                    .from = 0.5,
                                                    .to = 0.85},
                                          &job->settings);
    UB_TRY(ub_begin_optimiser(self->problem, self->signal, fit, &self->arena, optimiser));
    self->tolerance = loop.tolerance;
    self->distance = ub_lbfgs_remaining(&optimiser->lbfgs);
    self->final_sums = UB_SUM_SCATTER | (may_correct(self->problem, fit) ? UB_SUM_NOISE : 0U);
    fit->trace.iterations = 0;
    /* A fit that the subset has shown to be noisy would only climb back to its bias. */
    if (!fit->noise_corrected) {
        const bool on_ridge = ub_is_on_ridge(fit);
        UB_TRY(ub_iterate(job, loop, on_ridge ? climb_ridge : climb, self, &fit->trace));
    }
    if (fit->unmixes && fit->n > 1) {
        fit->leakage = UB_NEW(&fit->arena, fit->n * fit->n, double);
        self->step = UB_NEW(&self->arena, optimiser->lbfgs.size, double);
        UB_TRY(fit->leakage == NULL || self->step == NULL ? UB_NO_MEMORY(job->error)
               : optimiser->score->pairs != NULL          ? conclude_pairs(self)
                                                          : conclude_correlated(self));
    }
    ub_end_optimiser(optimiser, fit);
    fit->trace.outcome = job->interrupted ? UNBRAID_INTERRUPTED : fit->trace.outcome;
    return UNBRAID_OK;
}

unbraid_status ub_converge(const ub_problem *problem, const ub_signal *signal, ub_linear_fit *fit) {
    convergence self = {.problem = problem, .signal = signal, .fit = fit};
    const unbraid_status status = converge(&self);
    ub_release(&self.arena);
    return status;
}

/* An order that the user set gives the model's own estimate, whatever it is. */
static bool may_sharpen(const ub_problem *problem, const ub_linear_fit *fit) {
    return fit->approach == UB_BY_OWN_CHAINS && !fit->held.states &&
           problem->job->settings.order == UNBRAID_AUTO &&
           ub_groups_order(fit->group, fit->groups) >= UB_RICH_ORDER;
}

static bool has_converged(const ub_linear_fit *fit) {
    return fit->leakage != NULL && fit->trace.outcome == UNBRAID_CONVERGED;
}

/* A pass over the spectrogram costs a fraction of the chains'. Without noise it is mostly as good,
 * and they then need no more than the subset. */
static unbraid_status sharpen_early(const ub_problem *problem, ub_linear_fit *fit) {
    const unbraid_settings *settings = &problem->job->settings;
    const double seen =
        (double)problem->subset.timeline.samples / (double)problem->signal->timeline.samples;
    if (seen > SMALL_SUBSET || !may_sharpen(problem, fit) || settings->iterations != UNBRAID_AUTO ||
        settings->tolerance != UNBRAID_AUTO) {
        return UNBRAID_OK;
    }
    UB_TRY(ub_converge(problem, &problem->subset, fit));
    return has_converged(fit) && !fit->noise_corrected ? ub_sharpen(problem, seen, fit)
                                                       : UNBRAID_OK;
}

unbraid_status ub_fit_whole(const ub_problem *problem, ub_linear_fit *fit) {
    ub_job *job = problem->job;
    const unbraid_settings *settings = &job->settings;
    UB_TRY(sharpen_early(problem, fit));
    if (fit->frame > 0) {
        return UNBRAID_OK;
    }
    UB_TRY(ub_converge(problem, problem->signal, fit));
    if (fit->approach == UB_BY_MIXTURES) {
        const bool stay =
            fit->held.states || job->interrupted || (problem->given && settings->iterations == 0);
        memset(fit->wishes, 0, fit->groups * sizeof *fit->wishes);
        return stay ? UNBRAID_OK
                    : ub_search_groups(problem, problem->signal, UB_SEARCH_MEMORY, fit, NULL);
    }
    return may_sharpen(problem, fit) && has_converged(fit) ? ub_sharpen(problem, 1, fit)
                                                           : UNBRAID_OK;
}

unbraid_status ub_fit_fixed_point(const ub_problem *problem, const ub_witness *start,
                                  ub_linear_fit *fit) {
    ub_witness witness = ub_witness_create(&fit->arena, fit->n, start->differenced);
    if (fit->arena.failed) {
        return UB_NO_MEMORY(problem->job->error);
    }
    memcpy(witness.unmixing, start->unmixing, fit->n * fit->n * sizeof(double));
    UB_TRY(ub_find_fixed_point(problem->job, problem->signal, &witness, &fit->trace));
    UB_TRY(ub_turn_by_lags(problem->job, problem->signal, &witness));
    fit->unmixing = witness.unmixing;
    fit->leakage = witness.leakage;
    ub_wish_blindly(&problem->job->settings, fit);
    return ub_search_groups(problem, problem->signal, UB_SEARCH_FULL, fit, NULL);
}

unbraid_status ub_adopt_copy(const ub_problem *problem, const ub_linear_fit *of_copy,
                             const double *sphere, ub_linear_fit *fit) {
    const size_t n = fit->n;
    ub_multiply(UB_NN, n, n, n, of_copy->unmixing, sphere, fit->unmixing);
    ub_normalise_rows(n, fit->unmixing);
    memcpy(fit->leakage, of_copy->leakage, n * n * sizeof(double));
    fit->trace = of_copy->trace;
    fit->noise_corrected = of_copy->noise_corrected;
    fit->frame = of_copy->frame;
    return ub_search_groups(problem, problem->signal, UB_SEARCH_FULL, fit, NULL);
}
