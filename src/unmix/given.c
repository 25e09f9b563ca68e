#include "unmix/given.h"

#include <math.h>
#include <string.h>

#include "base/linalg.h"
#include "chain/chain.h"
#include "chain/priors.h"
#include "model/assign.h"
#include "unmix/convert.h"
#include "unmix/driver.h"

const unbraid_model *ub_described(const unbraid_settings *settings) {
    const unbraid_model *init = settings->init;
    const bool insisted = settings->fix != 0 || settings->iterations == 0;
    const bool provisional =
        init != NULL && init->fit.outcome == UNBRAID_INTERRUPTED && init->fit.iterations == 0;
    return provisional && !insisted ? NULL : init;
}

bool ub_rows_are_known(const ub_problem *problem) {
    return problem->given && ub_described(&problem->job->settings) != NULL;
}

static size_t states_asked(const unbraid_settings *settings, const ub_linear_fit *fit, size_t g) {
    const unbraid_model *init = ub_described(settings);
    if (settings->states != NULL) {
        return (size_t)settings->states[g < settings->state_counts ? g : 0];
    }
    if (init == NULL || ub_shares_chain(fit)) {
        return init != NULL ? init->shared_chain.states : 0;
    }
    return init->source != NULL && init->kind != UNBRAID_MODEL_COUPLED
               ? init->source[g].chain.states
               : 0;
}

/* A size that the settings name overrules a shared chain's, unless that is fixed. */
static ub_parts described_parts(const unbraid_settings *settings, const ub_linear_fit *fit,
                                size_t g) {
    const unbraid_model *init = ub_described(settings);
    ub_parts parts = init != NULL ? ub_model_parts(init, ub_shares_chain(fit), g) : (ub_parts){0};
    if (ub_shares_chain(fit) && !(settings->fix & UNBRAID_FIX_SOURCES)) {
        parts.states = parts.states && states_asked(settings, fit, g) == init->shared_chain.states;
        for (size_t i = 0; parts.filters && settings->order != UNBRAID_AUTO && i < fit->n; i++) {
            parts.filters = init->source[i].order == (size_t)settings->order;
        }
    }
    return parts;
}

static bool any(ub_parts parts) {
    return parts.filters || parts.states;
}

static bool describes_any(const unbraid_settings *settings, const ub_linear_fit *fit) {
    bool found = false;
    for (size_t g = 0; g < fit->groups; g++) {
        found = found || any(described_parts(settings, fit, g));
    }
    return found;
}

static bool asks_alike(const unbraid_settings *settings, const ub_linear_fit *fit) {
    bool alike = true;
    for (size_t g = 1; g < fit->groups; g++) {
        alike = alike && states_asked(settings, fit, g) == states_asked(settings, fit, 0);
    }
    return alike;
}

bool ub_tells_sources_apart(const unbraid_settings *settings, const ub_linear_fit *fit) {
    return describes_any(settings, fit) || !asks_alike(settings, fit) ||
           (settings->fix & UNBRAID_FIX_SOURCES);
}

void ub_wish_blindly(const unbraid_settings *settings, ub_linear_fit *fit) {
    const size_t states = asks_alike(settings, fit) ? states_asked(settings, fit, 0) : 0;
    for (size_t g = 0; g < fit->groups; g++) {
        fit->wishes[g] = (ub_wish){.states = states};
    }
}

/* The variance that a source's model implies, from the response of its mean filter. */
static double implied_variance(const ub_group *group, size_t i) {
    enum { STEPS = 2048 };
    const ub_source *source = &group->source[i];
    double shares[UNBRAID_MAX_STATES];
    double filter[UNBRAID_MAX_ORDER];
    ub_chain_stationary(&group->chain, shares);
    ub_mean_filter(group, i, filter);
    const double mean = ub_dot(source->states, shares, source->means);
    double innovation = 0;
    for (size_t k = 0; k < source->states; k++) {
        innovation += shares[k] * (source->variances[k] + pow(source->means[k] - mean, 2));
    }
    double response[STEPS] = {1};
    double gain = 1;
    for (size_t t = 1; t < STEPS && gain * UB_DITHER < 1; t++) {
        for (size_t l = 0; l < ub_min(source->order, t); l++) {
            response[t] += filter[l] * response[t - 1 - l];
        }
        gain += response[t] * response[t];
    }
    return innovation * gain;
}

/* The log-likelihood per sample of some rows under a group that stays as it is. */
static unbraid_status weigh(const ub_problem *problem, const ub_signal *rows, const ub_group *group,
                            double *unmixing, double *likelihood) {
    ub_arena arena = {0};
    ub_optimiser optimiser;
    ub_score_plan plan = {
        .group = group, .groups = 1, .held = {true, true}, .metric = problem->metric};
    plan.unmixing = unmixing;
    const unbraid_status status =
        ub_optimiser_begin_groups(&optimiser, &arena, rows, plan, problem->job->error);
    *likelihood = status == UNBRAID_OK ? optimiser.lbfgs.objective / optimiser.score->samples : 0;
    ub_release(&arena);
    return status;
}

typedef struct {
    ub_arena arena;
    ub_signal rows;         /* of the blind fit */
    double *gains, *scales; /* n x n: of each described source as each row */
    int *row_of;
} matching;

/* A source is a hidden Markov process by itself too, whatever it shares with others. */
static unbraid_status weigh_rows(const ub_problem *problem, const ub_group *group, size_t member,
                                 size_t i, matching *self) {
    const size_t n = problem->n;
    ub_group alone = *group;
    alone.count = 1;
    alone.source += member;
    alone.correlations = NULL;
    const double deviation = sqrt(implied_variance(group, member));
    for (size_t j = 0; j < 2 * n; j++) {
        const ub_signal row = ub_signal_view(&self->rows, j / 2, 1);
        double scale = j % 2 == 0 ? deviation : -deviation;
        double likelihood = 0;
        UB_TRY(weigh(problem, &row, &alone, &scale, &likelihood));
        if (j % 2 == 0 || likelihood > self->gains[i * n + j / 2]) {
            self->gains[i * n + j / 2] = likelihood;
            self->scales[i * n + j / 2] = scale;
        }
    }
    return UNBRAID_OK;
}

/* The user lists numbers of states without knowing the order of the sources. So the largest number
 * goes to the row that chose most by itself, and so on down. */
static unbraid_status match_rows(const ub_problem *problem, const size_t *blind_states,
                                 ub_linear_fit *fit, matching *self) {
    const size_t n = fit->n;
    const bool described = describes_any(&problem->job->settings, fit);
    const double *before = UB_COPY(&self->arena, fit->unmixing, n * n, double);
    self->gains = UB_NEW(&self->arena, n * n, double);
    self->scales = UB_NEW(&self->arena, n * n, double);
    self->row_of = UB_NEW(&self->arena, n, int);
    UB_TRY(self->arena.failed
               ? UB_NO_MEMORY(problem->job->error)
               : ub_signal_mix(problem->job, &problem->subset, before, n, &self->rows));
    for (size_t i = 0; i < n; i++) {
        const size_t g = ub_shares_chain(fit) ? 0 : i;
        for (size_t j = 0; j < n; j++) {
            self->gains[i * n + j] =
                described ? 0 : (double)(fit->wishes[g].states * blind_states[j]);
            self->scales[i * n + j] = 1;
        }
        if (any(fit->wishes[g].given)) {
            UB_TRY(weigh_rows(problem, &fit->group[g], i - g, i, self));
        }
    }
    UB_TRY(ub_assign(n, n, self->gains, self->row_of, problem->job->error));
    for (size_t i = 0; i < n; i++) {
        const size_t j = (size_t)self->row_of[i];
        memcpy(fit->unmixing + i * n, before + j * n, n * sizeof *before);
        ub_scale(n, self->scales[i * n + j], fit->unmixing + i * n);
    }
    return UNBRAID_OK;
}

/* Only its correlations tell a symmetric source's sign. */
static unbraid_status match_signs(const ub_problem *problem, ub_linear_fit *fit) {
    const size_t n = fit->n;
    double best = 0;
    UB_TRY(weigh(problem, &problem->subset, fit->group, fit->unmixing, &best));
    for (size_t i = 0, kept = 0; kept < n; i = (i + 1) % n) {
        double flipped = 0;
        ub_scale(n, -1, fit->unmixing + i * n);
        UB_TRY(weigh(problem, &problem->subset, fit->group, fit->unmixing, &flipped));
        kept = flipped > best ? 0 : kept + 1;
        ub_scale(n, flipped > best ? 1 : -1, fit->unmixing + i * n);
        best = fmax(best, flipped);
    }
    return UNBRAID_OK;
}

static unbraid_status take_group(const ub_problem *problem, size_t g, ub_linear_fit *fit) {
    const unbraid_settings *settings = &problem->job->settings;
    const bool fixed = settings->fix & UNBRAID_FIX_SOURCES;
    const ub_parts parts = described_parts(settings, fit, g);
    ub_group *group = &fit->group[g];
    if (fixed && !any(parts)) {
        return ub_shares_chain(fit)
                   ? UB_FAIL(problem->job->error, UNBRAID_BAD_MODEL,
                             "to be fixed, a coupled model's sources need filters, or covariances "
                             "and a shared_chain")
                   : UB_FAIL(problem->job->error, UNBRAID_BAD_MODEL,
                             "sources[%zu] needs transitions, means and variances to be fixed", g);
    }
    fit->wishes[g] = (ub_wish){.states = states_asked(settings, fit, g), .given = parts};
    fit->held = fixed ? parts : (ub_parts){0};
    if (any(parts)) {
        *group = ub_group_from_model(&fit->arena, settings->init, group, g, parts);
    }
    /* The chain was added after the separation, and will be again. */
    if (fit->approach == UB_BY_MIXTURES && !fixed && settings->iterations != 0 &&
        !fit->arena.failed) {
        ub_chain_stationary(&group->chain, group->chain.initial);
        ub_make_sticky(&group->chain, group->chain.initial, 0);
        group->memoryless = true;
    }
    return fit->arena.failed ? UB_NO_MEMORY(problem->job->error) : UNBRAID_OK;
}

static unbraid_status take_given(const ub_problem *problem, ub_linear_fit *fit, matching *self) {
    const size_t n = fit->n;
    size_t *blind_states = UB_NEW(&self->arena, n, size_t);
    double *variances = UB_NEW(&self->arena, n + n * n, double);
    if (self->arena.failed) {
        return UB_NO_MEMORY(problem->job->error);
    }
    for (size_t g = 0; g < fit->groups; g++) {
        blind_states[g] = fit->group[g].chain.states;
        UB_TRY(take_group(problem, g, fit));
    }
    if (!ub_rows_are_known(problem)) {
        UB_TRY(match_rows(problem, blind_states, fit, self));
        const bool signed_apart = fit->group->correlations != NULL && fit->wishes->given.states;
        UB_TRY(signed_apart ? match_signs(problem, fit) : UNBRAID_OK);
    }
    ub_quadratic_forms(n, fit->unmixing, problem->metric, variances + n, variances);
    for (size_t i = 0; i < n; i++) {
        const size_t g = ub_shares_chain(fit) ? 0 : i;
        fit->group[g].source[i - g].dither = fit->held.states ? 0 : UB_DITHER * variances[i];
    }
    return UNBRAID_OK;
}

unbraid_status ub_take_given(const ub_problem *problem, ub_linear_fit *fit, bool *open) {
    matching self = {0};
    const unbraid_status status = take_given(problem, fit, &self);
    ub_signal_free(&self.rows);
    ub_release(&self.arena);
    for (size_t g = 0; g < fit->groups; g++) {
        *open = *open || !fit->wishes[g].given.filters || !fit->wishes[g].given.states;
    }
    return status;
}
