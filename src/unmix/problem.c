#include "unmix/problem.h"

#include "base/linalg.h"
#include "prepare/screen.h"
#include "prepare/subset.h"

/* Past this, one filter per state has too many coefficients for its states to pay for. */
enum { HIGHEST_ORDER_PER_STATE = 16 };

/* A correlated group's curvature has sources x lags rows, and costs their square per sample. */
enum { MOST_STACKED_ROWS = 384 };

size_t ub_subset_samples(size_t rows) {
    /* A fixed point is lost in the noise below about this many samples per entry. */
    const size_t per_entry = 6;
    return ub_max(16384, ub_divide_up(per_entry * rows * rows, 8192) * 8192);
}

unbraid_status ub_problem_open(ub_job *job, const ub_prepared *prepared, ub_problem *problem) {
    const size_t n = prepared->signal.rows;
    const size_t channels = prepared->moments.channels;
    *problem =
        (ub_problem){.job = job, .signal = &prepared->signal, .n = n, .given = prepared->given};
    problem->metric = UB_NEW(&problem->arena, n * n, double);
    problem->rounding = UB_NEW(&problem->arena, n * n, double);
    problem->sensors = (ub_sensors){channels, UB_NEW(&problem->arena, n * channels, double)};
    double *unit = UB_NEW(&problem->arena, channels, double);
    if (problem->arena.failed) {
        return UB_NO_MEMORY(job->error);
    }
    double *scaled = problem->sensors.sphere;
    for (size_t i = 0; i < n * channels; i++) {
        scaled[i] = prepared->sphere[i] * prepared->rounding_deviation[i % channels];
    }
    ub_multiply(UB_NT, n, n, channels, scaled, scaled, problem->rounding);
    ub_channel_units(&prepared->moments, unit);
    for (size_t i = 0; i < n * channels; i++) {
        scaled[i] = prepared->sphere[i] * unit[i % channels];
    }
    problem->clipped = (double)ub_count_skipped(prepared->skipped, prepared->samples, UB_CLIPPED) /
                       (double)prepared->samples;
    problem->start = prepared->start;
    ub_identity(n, problem->metric);
    UB_TRY(ub_subset_by_leverage(job, problem->signal, ub_subset_samples(n), &problem->subset));
    return problem->given ? ub_signal_covariance(job, &problem->subset, problem->metric)
                          : UNBRAID_OK;
}

unbraid_status ub_problem_of_copy(const ub_problem *original, const ub_signal *copy,
                                  const double *sphere, ub_problem *problem) {
    const size_t n = original->n;
    const size_t channels = original->sensors.channels;
    *problem =
        (ub_problem){.job = original->job, .signal = copy, .n = n, .clipped = original->clipped};
    problem->metric = UB_NEW(&problem->arena, n * n, double);
    problem->rounding = UB_NEW(&problem->arena, n * n, double);
    problem->sensors = (ub_sensors){channels, UB_NEW(&problem->arena, n * channels, double)};
    if (problem->arena.failed) {
        return UB_NO_MEMORY(problem->job->error);
    }
    ub_multiply(UB_NN, n, channels, n, sphere, original->sensors.sphere, problem->sensors.sphere);
    ub_multiply(UB_NN, n, n, n, sphere, original->rounding, problem->metric);
    ub_multiply(UB_NT, n, n, n, problem->metric, sphere, problem->rounding);
    ub_identity(n, problem->metric);
    return ub_subset_by_leverage(problem->job, copy, ub_subset_samples(n), &problem->subset);
}

void ub_problem_free(ub_problem *problem) {
    ub_signal_free(&problem->subset);
    ub_release(&problem->arena);
}

static ub_order_range allowed_orders(const ub_problem *problem, ub_approach approach) {
    const int asked = problem->job->settings.order;
    if (asked != UNBRAID_AUTO) {
        return (ub_order_range){.least = (size_t)asked,
                                .most = (size_t)asked,
                                .most_per_state =
                                    approach <= UB_BY_SHARED_CHAIN ? 0 : (size_t)asked};
    }
    const size_t limit = ub_order_limit(&problem->subset.timeline);
    switch (approach) {
    case UB_BY_CORRELATED_CHAIN:
        return (ub_order_range){.most =
                                    ub_min(limit, ub_max(MOST_STACKED_ROWS / problem->n, 3) - 1)};
    case UB_BY_SHARED_CHAIN:
        return (ub_order_range){.most = limit};
    case UB_BY_MIXTURES:
        return (ub_order_range){0};
    default:
        return (ub_order_range){.most = limit, .most_per_state = HIGHEST_ORDER_PER_STATE};
    }
}

void ub_linear_fit_begin(const ub_problem *problem, ub_approach approach, ub_linear_fit *fit) {
    const size_t n = problem->n;
    *fit = (ub_linear_fit){.approach = approach,
                           .unmixes = !(problem->job->settings.fix & UNBRAID_FIX_MIXING),
                           .orders = allowed_orders(problem, approach),
                           .n = n};
    fit->groups = ub_shares_chain(fit) ? 1 : n;
    fit->unmixing = UB_NEW(&fit->arena, n * n, double);
    fit->noise_ceiling = UB_NEW(&fit->arena, n, double);
    fit->group = UB_NEW(&fit->arena, fit->groups, ub_group);
    fit->wishes = UB_NEW(&fit->arena, fit->groups, ub_wish);
    if (fit->arena.failed) {
        return;
    }
    ub_identity(n, fit->unmixing);
    for (size_t g = 0; g < fit->groups; g++) {
        fit->group[g] =
            ub_group_create(&fit->arena, n / fit->groups, approach == UB_BY_CORRELATED_CHAIN);
        fit->group[g].shared = ub_shares_chain(fit);
    }
}

void ub_keep_better_fit(ub_linear_fit *rival, ub_linear_fit *best) {
    if (best->n == 0 || rival->bic > best->bic) {
        ub_release(&best->arena);
        *best = *rival;
        rival->arena = (ub_arena){0};
    }
    ub_release(&rival->arena);
}
