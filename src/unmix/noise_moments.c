#include "unmix/noise_moments.h"

#include <math.h>
#include <string.h>

#include "base/linalg.h"
#include "base/statistics.h"
#include "chain/priors.h"
#include "prepare/subset.h"
#include "scores/correlated/score.h"
#include "unmix/optimiser.h"

enum { MOST_STEPS = 24 };

/* Memory grows with the square of sources x lags. Past this many, it must be asked for. */
enum { MOST_ROWS = 640 };

/* Multiply-adds for the lags' products: about a third of a second. */
static const double BUDGET = 2e10;

/* Past this misfit, white noise is not what is wrong. */
static const double MOST_MISFIT = 2;

typedef struct {
    const ub_problem *problem;
    ub_arena arena;
    size_t n, past; /* the lags that the innovations are compared with, times n */
    ub_group fitted;
    double *fitted_unmixing;
    ub_lag_products fitted_products;

    double *unmixing, *noise; /* n x n */
    ub_innovations innovations;
    ub_lag_products products; /* of this unmixing's sources */
    ub_newton newton;
    ub_regression regression;
    double *factor;   /* past x past */
    double *features; /* (n + 2 stack) x past: the residuals, then their derivatives */
    double *solved;   /* the same times the inverse of the past's products */
    double *grams, *theta, *pull, *turn, *scratch;
    double misfit;
} moment_solver;

static size_t highest_order(const moment_solver *self) {
    size_t order = 0;
    for (size_t i = 0; i < self->n; i++) {
        order = ub_max(order, self->innovations.orders[i]);
    }
    return order;
}

static bool fill_features(const moment_solver *self, size_t stack, size_t state) {
    const size_t n = self->n;
    const size_t past = self->past;
    const double *products = self->products.products + state * (n + past) * (n + past);
    const double count = self->products.occupancy[state];
    double *clean = self->features + n * past;
    double *selector = clean + stack * past;
    memset(selector, 0, stack * past * sizeof *selector);
    for (size_t row = 0; row < stack; row++) {
        memcpy(clean + row * past, products + row * (n + past) + n, past * sizeof *clean);
        if (row >= n) {
            ub_add_scaled(n, -count, self->noise + row % n * n,
                          clean + row * past + (row / n - 1) * n);
            selector[row * past + row - n] = -count;
        }
    }
    ub_filter_stacked(&self->innovations, clean, past, self->features);
    for (size_t row = 0; row < past; row++) {
        double *to = self->factor + row * past;
        memcpy(to, products + (n + row) * (n + past) + n, past * sizeof *to);
        to[row] += 10 * UB_DITHER * (to[row] + self->innovations.variance[row % n]);
    }
    return ub_cholesky(past, self->factor);
}

/* Adds one state's share to the misfit and to its gradient in Theta, and fills its gram. */
static void weigh_state(moment_solver *self, size_t count, size_t state) {
    const size_t n = self->n;
    const size_t past = self->past;
    const double *derivatives = self->features + n * past;
    memcpy(self->solved, self->features, (n + count) * past * sizeof(double));
    ub_cholesky_solve(past, self->factor, n + count, self->solved);
    ub_multiply(UB_NT, count, count, past, derivatives, self->solved + n * past,
                self->grams + state * count * count);
    ub_multiply(UB_NN, n, past, n, self->innovations.precisions + state * n * n, self->solved,
                self->pull);
    self->misfit += ub_dot(n * past, self->pull, self->features);
    ub_dgemm(UB_NT, n, count, past, -1, self->pull, past, derivatives, past, state > 0, self->theta,
             count);
}

/* Fills the misfit, and the gradient and curvature of minus half of it. */
static bool aim(moment_solver *self) {
    const size_t n = self->n;
    const size_t stack = n * (highest_order(self) + 1);
    ub_newton *newton = &self->newton;
    ub_innovations_unmix(&self->innovations, self->unmixing, self->problem->metric);
    bool sound = ub_fit_covariances(&self->products, self->scratch, &self->innovations);
    self->misfit = 0;
    for (size_t k = 0; sound && k < self->products.states; k++) {
        sound = fill_features(self, stack, k);
        weigh_state(self, 2 * stack, k);
    }
    if (!sound || !isfinite(self->misfit)) {
        return false;
    }
    ub_newton_measure(newton, self->grams, 2 * stack, true);
    ub_newton_pull_back(newton, self->theta, newton->gradient);
    ub_add_correlation_prior(&self->innovations, 1, newton->gradient);
    const double *variance = self->innovations.variance;
    for (size_t i = 0; i < n; i++) {
        for (size_t j = 0; j < n; j++) {
            ub_newton_noise(newton, newton->gradient)[i * n + j] -=
                UB_NOISE_PRIOR * self->noise[i * n + j] / (variance[i] * variance[j]);
        }
    }
    return true;
}

static void move(moment_solver *self, double length) {
    const size_t n = self->n;
    const ub_newton *newton = &self->newton;
    ub_identity(n, self->turn);
    ub_add_scaled(n * n, length, newton->step, self->turn);
    ub_add_scaled(n * self->innovations.lags, length, ub_newton_taps(newton, newton->step),
                  self->innovations.taps);
    ub_add_scaled(n * n, length, ub_newton_noise(newton, newton->step), self->noise);
    ub_multiply(UB_NN, n, n, n, self->turn, self->noise, self->scratch);
    ub_multiply(UB_NT, n, n, n, self->scratch, self->turn, self->noise);
    memcpy(self->scratch, self->unmixing, n * n * sizeof(double));
    ub_multiply(UB_NN, n, n, n, self->turn, self->scratch, self->unmixing);
    ub_lag_products_turn(&self->products, self->turn, self->scratch, &self->products);
}

/* Back to the fitted sources, without noise. */
static void restart(moment_solver *self) {
    ub_innovations_read(&self->innovations, &self->fitted);
    ub_lag_products_assign(&self->products, &self->fitted_products);
    memcpy(self->unmixing, self->fitted_unmixing, self->n * self->n * sizeof(double));
    memset(self->noise, 0, self->n * self->n * sizeof(double));
}

/* The weights follow the estimate, so no objective is there to search along: steps shorten when
 * they stop shrinking. Gives up once three more full gains could not bring the misfit under
 * `hopeless`. */
static bool solve(moment_solver *self, size_t order, double hopeless) {
    const ub_newton *newton = &self->newton;
    ub_job *job = self->problem->job;
    restart(self);
    for (size_t i = 0; i < self->n; i++) {
        ub_fit_taps(&self->products, i, order, order, &self->regression, &self->innovations);
    }
    double length = 1;
    double last = INFINITY;
    for (size_t i = 0; i < MOST_STEPS && !job->interrupted && aim(self); i++) {
        const double promise = ub_newton_solve(newton, 1e-4);
        const double movement = fmax(ub_step_movement(self->n, newton->step, newton->gradient),
                                     sqrt(fabs(promise) / (double)newton->size));
        if (movement < 0.3) {
            return true;
        }
        if (length < 0.1 || (i >= 2 && self->misfit - 3 * promise > hopeless)) {
            return false;
        }
        length = movement < last ? fmin(1.3 * length, 1) : 0.5 * length;
        last = movement;
        move(self, length * ub_step_reach(self->n, self->innovations.variance, newton->step));
        ub_job_continues(job, "correcting for noise", i, job->fraction, NAN);
    }
    return false;
}

static double count_degrees(const moment_solver *self, bool with_noise) {
    const double n = (double)self->n;
    double degrees = n * (double)self->past * (double)self->products.states;
    degrees -= n * (n - 1) + (with_noise ? n * (n + 1) / 2 : 0);
    for (size_t i = 0; i < self->n; i++) {
        degrees -= (double)self->innovations.orders[i];
    }
    return fmax(degrees, 1);
}

/* The score test at the fitted sources: what a step would gain by noise, beyond what it would
 * without.
 */
static void test_fitted(moment_solver *self, ub_moment_fit *result) {
    restart(self);
    if (!aim(self)) {
        return;
    }
    const double plain = ub_newton_solve(&self->newton, 1e-3);
    self->newton.noise_moves = true;
    const double gain = ub_newton_solve(&self->newton, 1e-3) - plain;
    result->noise_test = ub_chi_squared_score(fmax(gain, 0), (double)(self->n * (self->n + 1)) / 2);
    result->degrees = count_degrees(self, false);
    result->misfit = (self->misfit - plain) / result->degrees;
    if (result->always_leakage) {
        self->newton.noise_moves = false;
        ub_newton_leakage(&self->newton, result->leakage);
        self->newton.noise_moves = true;
    }
}

/* Noise lengthens the filters that the likelihood chooses, so their order is chosen anew. */
static void solve_orders(moment_solver *self, ub_order_range range, double most_misfit,
                         double samples, ub_moment_fit *result) {
    const size_t n = self->n;
    double least_cost = INFINITY;
    size_t best = 0;
    for (size_t order = ub_max(range.least, 1); order <= range.most; order++) {
        const double penalty = 2 * ub_bic_penalty(n * order, samples);
        const double hopeless =
            fmin(least_cost - penalty, most_misfit * count_degrees(self, false));
        if (solve(self, order, hopeless) && self->misfit < hopeless) {
            least_cost = self->misfit + penalty;
            best = order;
            result->degrees = count_degrees(self, true);
            result->misfit = self->misfit / result->degrees;
            result->corrected = true;
            memcpy(result->unmixing, self->unmixing, n * n * sizeof(double));
            ub_newton_leakage(&self->newton, result->leakage);
        } else if (best > 0 && order >= best + (result->misfit < MOST_MISFIT ? 1 : 2)) {
            break;
        }
    }
}

/* The recording's mean is known less well than a quiet state could tell, and what is left of it
 * would pass for noise. */
static void centre(const ub_lag_products *products) {
    const size_t side = products->side;
    for (size_t k = 0; k < products->states; k++) {
        const double *sums = products->sums + k * side;
        ub_dgemm(UB_TN, side, side, 1, -1 / (products->occupancy[k] + 1), sums, side, sums, side, 1,
                 products->products + k * side * side, side);
    }
}

static void allocate(moment_solver *self, const ub_linear_fit *fit, size_t lags) {
    ub_arena *arena = &self->arena;
    const size_t n = self->n;
    const size_t side = lags * n;
    const size_t states = fit->group->chain.states;
    self->past = side - n;
    self->fitted = ub_group_copy(arena, fit->group);
    self->fitted_unmixing = UB_COPY(arena, fit->unmixing, n * n, double);
    self->unmixing = UB_NEW(arena, n * n, double);
    self->noise = UB_NEW(arena, n * n, double);
    self->innovations = ub_innovations_create(arena, fit->group, lags);
    self->products = ub_lag_products_create(arena, n, states, lags);
    self->newton = ub_newton_create(arena, &self->innovations, 0);
    self->regression = ub_regression_create(arena, lags - 1);
    self->factor = UB_NEW(arena, self->past * self->past, double);
    self->features = UB_NEW(arena, (n + 2 * side) * self->past, double);
    self->solved = UB_NEW(arena, (n + 2 * side) * self->past, double);
    self->grams = UB_NEW(arena, states * 4 * side * side, double);
    self->theta = UB_NEW(arena, n * 2 * side, double);
    self->pull = UB_NEW(arena, n * self->past, double);
    self->turn = UB_NEW(arena, n * n, double);
    self->scratch = UB_NEW(arena, side * side, double);
}

static unbraid_status fit_moments(moment_solver *self, const ub_signal *part, size_t lags,
                                  const ub_linear_fit *fit, ub_moment_fit *result) {
    ub_job *job = self->problem->job;
    const bool insisted = job->settings.noise_correction == 1;
    allocate(self, fit, lags);
    const ub_score_plan plan = {.pool = job->pool,
                                .group = &self->fitted,
                                .groups = 1,
                                .warmup = lags - 1,
                                .all_products = true,
                                .unmixing = self->fitted_unmixing,
                                .metric = self->problem->metric};
    ub_optimiser optimiser;
    UB_TRY(self->arena.failed
               ? UB_NO_MEMORY(job->error)
               : ub_optimiser_begin_groups(&optimiser, &self->arena, part, plan, job->error));
    self->fitted_products = *ub_correlated_products(optimiser.score);
    centre(&self->fitted_products);
    test_fitted(self, result);
    if (insisted || result->noise_test > UB_SIGNIFICANT) {
        ub_order_range range = fit->orders;
        range.most = ub_min(ub_groups_order(fit->group, 1),
                            ub_max(range.least, ub_affordable_order(self->n)));
        solve_orders(self, range, insisted ? INFINITY : MOST_MISFIT, optimiser.score->samples,
                     result);
    }
    return UNBRAID_OK;
}

unbraid_status ub_fit_moments(const ub_problem *problem, const ub_signal *signal,
                              const ub_linear_fit *fit, ub_moment_fit *result) {
    const size_t order = ub_groups_order(fit->group, 1);
    /* Two more lags than the filters have, to test them. */
    const size_t lags = ub_max(order, ub_min(order + 2, ub_affordable_order(fit->n))) + 1;
    const size_t side = lags * fit->n;
    result->misfit = INFINITY;
    result->degrees = 1;
    if (order == 0 || problem->job->interrupted ||
        (side > MOST_ROWS && problem->job->settings.noise_correction != 1)) {
        return UNBRAID_OK;
    }
    moment_solver self = {.problem = problem, .n = fit->n};
    ub_signal part;
    unbraid_status status = ub_subset_evenly(
        problem->job, signal, (size_t)(BUDGET / (double)(side * side)) + 16384, &part);
    if (status == UNBRAID_OK) {
        status = fit_moments(&self, &part, lags, fit, result);
    }
    ub_signal_free(&part);
    ub_release(&self.arena);
    return status;
}
