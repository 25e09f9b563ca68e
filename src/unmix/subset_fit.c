/* The first half of a fit: starts, sizes and a given model, on the subset. */
#include <math.h>
#include <string.h>

#include "base/linalg.h"
#include "base/random.h"
#include "base/statistics.h"
#include "chain/chain.h"
#include "prepare/subset.h"
#include "unmix/driver.h"
#include "unmix/given.h"

/* A new model that gains less than this, in nats per sample, has about the same scores (within 6%),
 * and would hardly move the unmixing. */
static const double NOTABLE_GAIN = 0.002;

unbraid_status ub_begin_optimiser(const ub_problem *problem, const ub_signal *signal,
                                  const ub_linear_fit *fit, ub_arena *arena,
                                  ub_optimiser *optimiser) {
    const ub_score_plan plan = {.pool = problem->job->pool,
                                .group = fit->group,
                                .groups = fit->groups,
                                .held = fit->held,
                                .unmixing = fit->unmixes ? fit->unmixing : NULL,
                                .metric = problem->metric};
    return ub_optimiser_begin_groups(optimiser, arena, signal, plan, problem->job->error);
}

void ub_end_optimiser(const ub_optimiser *optimiser, ub_linear_fit *fit) {
    const ub_pairs *pairs = optimiser->score->pairs;
    for (size_t i = 0; pairs != NULL && i < fit->n; i++) {
        fit->noise_ceiling[i] = 1 / pairs->score_lags[i * pairs->lags];
    }
    for (size_t g = 0; !fit->held.states && optimiser->steps > 0 && g < fit->groups; g++) {
        if (!fit->group[g].memoryless) {
            ub_chain_stationary(&fit->group[g].chain, fit->group[g].chain.initial);
        }
    }
}

unbraid_status ub_search_groups(const ub_problem *problem, const ub_signal *signal,
                                ub_search_depth depth, ub_linear_fit *fit, double *gain) {
    ub_job *job = problem->job;
    const size_t n = fit->n;
    ub_signal part;
    ub_signal rows = {0};
    unbraid_status status = (signal == problem->signal ? ub_subset_evenly : ub_subset_by_leverage)(
        job, signal, ub_subset_samples(1), &part);
    status = status != UNBRAID_OK ? status : ub_signal_mix(job, &part, fit->unmixing, n, &rows);
    double *rounding = UB_NEW(&rows.arena, n + n * n, double);
    status = status == UNBRAID_OK && rounding == NULL ? UB_NO_MEMORY(job->error) : status;
    if (status == UNBRAID_OK) {
        ub_quadratic_forms(n, fit->unmixing, problem->rounding, rounding + n, rounding);
        const ub_size_search search = {.depth = depth,
                                       .rows = &rows,
                                       .orders = fit->orders,
                                       .wishes = fit->wishes,
                                       .rounding = rounding};
        status = ub_choose_sizes(job, &search, &fit->arena, fit->group, fit->groups,
                                 gain != NULL ? gain : &(double){0});
    }
    ub_signal_free(&rows);
    ub_signal_free(&part);
    return status;
}

/* To within a standard error, which is all that the subset is worth. Sets the fit's BIC. */
static unbraid_status ascend(const ub_problem *problem, ub_linear_fit *fit) {
    const bool on_ridge = ub_is_on_ridge(fit);
    const ub_loop loop = {.stage = "fitting a subset",
                          .limit = problem->job->settings.iterations == 0 ? 0
                                   : on_ridge                             ? 60
                                                                          : 30,
                          .tolerance = on_ridge ? 0.5 : 1,
                          .patience = on_ridge,
                          .from = 0.3,
                          .to = 0.5};
    ub_arena arena = {0};
    ub_optimiser optimiser;
    unbraid_status status = ub_begin_optimiser(problem, &problem->subset, fit, &arena, &optimiser);
    if (status == UNBRAID_OK) {
        status = ub_iterate(problem->job, loop, ub_optimiser_step, &optimiser, NULL);
        ub_end_optimiser(&optimiser, fit);
        size_t parameters = 0;
        for (size_t g = 0; g < fit->groups; g++) {
            parameters += ub_group_parameters(&fit->group[g]);
        }
        const double samples = optimiser.score->samples;
        fit->bic = (optimiser.lbfgs.objective - ub_bic_penalty(parameters, samples)) / samples;
    }
    ub_release(&arena);
    return status;
}

/* Rough models finish the separation. Mixtures leave that to the whole signal, unless it is much
 * longer than the subset or their BIC is needed. */
static unbraid_status develop(const ub_problem *problem, bool competes, ub_linear_fit *fit) {
    const bool mixtures = fit->approach == UB_BY_MIXTURES;
    UB_TRY(ub_search_groups(problem, &problem->subset,
                            mixtures ? UB_SEARCH_MIXTURE : UB_SEARCH_ROUGH, fit, NULL));
    const bool short_whole =
        problem->signal->timeline.samples <= 3 * problem->subset.timeline.samples;
    return mixtures && short_whole && !competes ? UNBRAID_OK : ascend(problem, fit);
}

/* Sizes are chosen a second time: models of sources that were still mixed come out too small. */
static unbraid_status enlarge(const ub_problem *problem, ub_linear_fit *fit) {
    double gain = 0;
    if (fit->approach != UB_BY_MIXTURES && !problem->job->interrupted) {
        UB_TRY(ub_search_groups(problem, &problem->subset, UB_SEARCH_FULL, fit, &gain));
    }
    /* A fit that found nothing in time has no rival, so the second half can take it from here. */
    bool last = problem->subset.timeline.samples == problem->signal->timeline.samples &&
                ub_groups_order(fit->group, fit->groups) == 0;
    for (size_t g = 0; g < fit->groups; g++) {
        last = last && fit->group[g].memoryless;
    }
    return gain > NOTABLE_GAIN && !last ? ascend(problem, fit) : UNBRAID_OK;
}

static unbraid_status start_at_random(const ub_problem *problem, size_t stream,
                                      ub_linear_fit *fit) {
    const size_t n = fit->n;
    ub_random random = ub_random_stream(problem->job->settings.seed, stream);
    ub_witness witness = {.unmixing = fit->unmixing,
                          .covariance = UB_NEW(&fit->arena, n * n, double)};
    for (size_t i = 0; i < n * n; i++) {
        witness.unmixing[i] = ub_gaussian(&random);
    }
    return fit->arena.failed ? UB_NO_MEMORY(problem->job->error)
                             : ub_find_fixed_point(problem->job, &problem->subset, &witness, NULL);
}

static unbraid_status try_start(const ub_problem *problem, ub_starts starts, size_t index,
                                bool competes, ub_linear_fit *fit) {
    if (fit->arena.failed) {
        return UB_NO_MEMORY(problem->job->error);
    }
    if (index < starts.count) {
        memcpy(fit->unmixing, starts.unmixing[index], fit->n * fit->n * sizeof(double));
    } else {
        UB_TRY(start_at_random(problem, index - starts.count + 1, fit));
    }
    ub_wish_blindly(&problem->job->settings, fit);
    return starts.settled && !competes ? UNBRAID_OK : develop(problem, competes, fit);
}

static unbraid_status fit_blindly(const ub_problem *problem, ub_starts starts, ub_linear_fit *fit) {
    const int restarts = problem->job->settings.restarts;
    const size_t count = starts.count + (restarts > 1 ? (size_t)restarts - 1 : 0);
    UB_TRY(try_start(problem, starts, 0, count > 1, fit));
    for (size_t index = 1; index < count && !problem->job->interrupted; index++) {
        ub_linear_fit rival;
        ub_linear_fit_begin(problem, fit->approach, &rival);
        rival.dependent = fit->dependent;
        rival.orders = fit->orders;
        const unbraid_status status = try_start(problem, starts, index, true, &rival);
        rival.bic = status == UNBRAID_OK ? rival.bic : -INFINITY;
        ub_keep_better_fit(&rival, fit);
        UB_TRY(status);
    }
    return enlarge(problem, fit);
}

unbraid_status ub_fit_subset(const ub_problem *problem, ub_starts starts, ub_linear_fit *fit) {
    const bool blind = !ub_rows_are_known(problem);
    UB_TRY(blind ? fit_blindly(problem, starts, fit) : UNBRAID_OK);
    if (blind && !ub_tells_sources_apart(&problem->job->settings, fit)) {
        return UNBRAID_OK;
    }
    bool open = false;
    UB_TRY(fit->arena.failed ? UB_NO_MEMORY(problem->job->error)
                             : ub_take_given(problem, fit, &open));
    UB_TRY(open ? develop(problem, true, fit) : ascend(problem, fit));
    return open ? enlarge(problem, fit) : UNBRAID_OK;
}
