#include "coupled/denoise.h"

#include <math.h>
#include <string.h>

#include "base/linalg.h"
#include "coupled/conjugate.h"
#include "solve/traits.h"

enum { MOST_STEPS = 24 };

/* Memory grows with the square of sources x lags. Past this many, it must be asked for. */
enum { MOST_ROWS = 640 };

/* Statistics are gathered from about this many samples times their rows squared, at most. */
static const double BUDGET = 2e10;

typedef struct {
    ub_job *job;
    ub_arena arena;
    size_t n, past; /* the lags that the innovations are compared with, times n */
    double samples;
    const ub_coupling *fitted;
    ub_evidence statistics; /* of the fitted sources */
    ub_coupling coupling;
    ub_maximiser maximiser; /* statistics[0] are of the coupling's sources */
    double *noise;          /* n x n */
    double *factor;         /* past x past */
    double *features;       /* (n + 2 stack) x past: the residuals, then their derivatives */
    double *solved;         /* the same times the inverse of the past's products */
    double *grams, *theta, *pull;
    double misfit;
} denoiser;

static size_t stack_of(const denoiser *self) {
    return self->n * (ub_coupling_order(&self->coupling) + 1);
}

static bool fill_features(const denoiser *self, size_t state) {
    const size_t n = self->n;
    const size_t past = self->past;
    const size_t stack = stack_of(self);
    const ub_evidence *statistics = &self->maximiser.statistics[0];
    const double *products = statistics->products + state * (n + past) * (n + past);
    const double count = statistics->occupancy[state];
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
    ub_filter_stacked(&self->coupling, clean, past, past, self->features);
    for (size_t row = 0; row < past; row++) {
        double *to = self->factor + row * past;
        memcpy(to, products + (n + row) * (n + past) + n, past * sizeof *to);
        to[row] += 1e-6 * (to[row] + 1);
    }
    return ub_cholesky(past, self->factor);
}

/* Adds one state's share to the misfit and to its gradient in Theta, and fills its gram. */
static void weigh_state(denoiser *self, size_t state) {
    const size_t n = self->n;
    const size_t past = self->past;
    const size_t count = 2 * stack_of(self);
    const double *precision = self->maximiser.precisions + state * n * n;
    const double *derivatives = self->features + n * past;
    memcpy(self->solved, self->features, (n + count) * past * sizeof(double));
    ub_cholesky_solve(past, self->factor, n + count, self->solved);
    ub_multiply(UB_NT, count, count, past, derivatives, self->solved + n * past,
                self->grams + state * count * count);
    ub_multiply(UB_NN, n, past, n, precision, self->solved, self->pull);
    self->misfit += ub_dot(n * past, self->pull, self->features);
    ub_dgemm(UB_NT, n, count, past, -1, self->pull, past, derivatives, past, state > 0, self->theta,
             count);
}

/* Fills the misfit, and the gradient and curvature of minus half of it. */
static bool aim(denoiser *self) {
    const size_t n = self->n;
    ub_maximiser *maximiser = &self->maximiser;
    ub_newton *newton = &maximiser->newton;
    double log_dets[UNBRAID_MAX_STATES];
    ub_maximise(maximiser, &maximiser->statistics[0], 0, &self->coupling);
    if (!ub_coupling_invert(&self->coupling, maximiser->precisions, log_dets)) {
        return false;
    }
    self->misfit = 0;
    for (size_t k = 0; k < self->coupling.chain.states; k++) {
        if (!fill_features(self, k)) {
            return false;
        }
        weigh_state(self, k);
    }
    const size_t side = 2 * stack_of(self);
    ub_newton_measure(newton, (ub_quadratic){&self->coupling, maximiser->precisions,
                                             ub_own_products_within(self->grams, side, n),
                                             self->grams, side, true});
    ub_pull_back(newton, self->theta, newton->gradient);
    ub_newton_add_unmixing_prior(newton, &self->coupling);
    ub_add_scaled(n * n, -UB_NOISE_PRIOR, self->noise, newton->gradient + n * (n + newton->lags));
    return isfinite(self->misfit);
}

static void move(denoiser *self, double length) {
    const size_t n = self->n;
    ub_maximiser *maximiser = &self->maximiser;
    const ub_newton *newton = &maximiser->newton;
    ub_newton_move(newton, length, &self->coupling, maximiser->turn);
    ub_transform_statistics(&maximiser->statistics[0], maximiser->turn, maximiser->scratch,
                            &maximiser->statistics[0]);
    ub_add_scaled(n * n, length, newton->step + n * (n + newton->lags), self->noise);
    ub_multiply(UB_NN, n, n, n, maximiser->turn, self->noise, newton->scratch);
    ub_multiply(UB_NT, n, n, n, newton->scratch, maximiser->turn, self->noise);
}

/* Back to the fitted sources, without noise. */
static void restart(denoiser *self) {
    ub_coupling_assign(&self->coupling, self->fitted);
    memset(self->noise, 0, self->n * self->n * sizeof(double));
    memcpy(self->maximiser.statistics[0].log_likelihood, self->statistics.log_likelihood,
           (size_t)(self->statistics.end - self->statistics.log_likelihood) * sizeof(double));
}

/* The weights follow the estimate, so no objective is there to search along: steps shorten when
 * they stop shrinking. */
static bool solve(denoiser *self, size_t order, double hopeless) {
    restart(self);
    ub_regress_filters(&self->statistics, (ub_orders){order, order}, true, &self->coupling);
    double length = 1;
    double last = INFINITY;
    for (size_t i = 0; i < MOST_STEPS && !self->job->interrupted && aim(self); i++) {
        const ub_newton *newton = &self->maximiser.newton;
        const double movement = ub_newton_solve(newton);
        if (movement < 0.3) {
            return true;
        }
        const double promise = ub_dot(newton->size, newton->step, newton->gradient);
        if (length < 0.1 || (i >= 2 && self->misfit - 3 * promise > hopeless)) {
            return false;
        }
        length = movement < last ? fmin(1.3 * length, 1) : 0.5 * length;
        last = movement;
        move(self, length);
        ub_job_continues(self->job, "correcting for noise", i, self->job->fraction, NAN);
    }
    return false;
}

static double count_freedoms(const denoiser *self, bool with_noise) {
    const double n = (double)self->n;
    double freedoms = n * (double)self->past * (double)self->coupling.chain.states;
    freedoms -= n * (n - 1) + (with_noise ? n * (n + 1) / 2 : 0);
    for (size_t i = 0; i < self->n; i++) {
        freedoms -= (double)self->coupling.orders[i];
    }
    return fmax(freedoms, 1);
}

/* The score test at the fitted sources: what one step would gain. */
static void test_fitted(denoiser *self, ub_denoised *result) {
    const ub_newton *newton = &self->maximiser.newton;
    restart(self);
    ub_maximise(&self->maximiser, &self->statistics, 2, &self->coupling);
    if (aim(self)) {
        ub_conjugate_solve(newton, newton->gradient, 1e-2, newton->step);
        const double gain = ub_dot(newton->size, newton->step, newton->gradient);
        result->test = ub_chi_squared_score(fmax(gain, 0), (double)(self->n * (self->n + 1)) / 2);
        result->freedoms = count_freedoms(self, false);
        result->misfit = self->misfit / result->freedoms;
    }
}

/* Noise lengthens the filters that the likelihood chooses, so their order is chosen anew. */
static void solve_orders(denoiser *self, ub_orders range, double most_misfit, ub_denoised *result) {
    const size_t n = self->n;
    double least_cost = INFINITY;
    size_t best = 0;
    for (size_t order = ub_max(range.least, 1); order <= range.most; order++) {
        const double penalty = (double)(n * order) * log(self->samples);
        const double hopeless =
            fmin(least_cost - penalty, most_misfit * count_freedoms(self, false));
        const double cost = solve(self, order, hopeless) ? self->misfit + penalty : INFINITY;
        if (cost < least_cost && self->misfit < hopeless) {
            least_cost = cost;
            best = order;
            result->freedoms = count_freedoms(self, true);
            result->misfit = self->misfit / result->freedoms;
            result->corrected = true;
            memcpy(result->unmixing, self->coupling.unmixing, n * n * sizeof(double));
            if (result->leakages != NULL) {
                ub_predict_leakage(&self->maximiser.newton, result->leakages);
            }
        } else if (best > 0 && order >= best + (result->misfit < 2 ? 1 : 2)) {
            break;
        }
    }
}

/* The recording's mean is known less well than a quiet state could tell, and what is left of it
 * would pass for noise. */
static void centre(const ub_evidence *statistics) {
    const size_t side = statistics->lags * statistics->n;
    for (size_t k = 0; k < statistics->states; k++) {
        const double *sums = statistics->lag_sums + k * side;
        ub_dgemm(UB_TN, side, side, 1, -1 / (statistics->occupancy[k] + 1), sums, side, sums, side,
                 1, statistics->products + k * side * side, side);
    }
}

static unbraid_status denoise(denoiser *self, const ub_signal *signal, ub_orders range,
                              double most_misfit, ub_denoised *result) {
    const size_t n = self->n;
    const size_t order = ub_coupling_order(self->fitted);
    const size_t lags = ub_max(order, ub_min(order + 2, ub_affordable_order(n))) + 1;
    const size_t side = lags * n;
    if (side > MOST_ROWS && isfinite(most_misfit)) {
        return UNBRAID_OK;
    }
    ub_arena *arena = &self->arena;
    UB_TRY(ub_gather(self->job, signal, self->fitted,
                     (ub_evidence){.lags = lags, .kind = UB_ALL_PRODUCTS},
                     (size_t)(BUDGET / (double)(side * side)) + 1, arena, &self->statistics));
    centre(&self->statistics);
    self->past = side - n;
    self->samples = (double)signal->timeline.samples;
    self->coupling = ub_coupling_copy(arena, self->fitted);
    self->maximiser = ub_maximiser_create(arena, self->fitted, lags, (ub_freedom){true, true, true},
                                          self->samples, true);
    self->noise = UB_NEW(arena, n * n, double);
    self->factor = UB_NEW(arena, self->past * self->past, double);
    self->features = UB_NEW(arena, (n + 2 * side) * self->past, double);
    self->solved = UB_NEW(arena, (n + 2 * side) * self->past, double);
    self->grams = UB_NEW(arena, self->fitted->chain.states * 4 * side * side, double);
    self->theta = UB_NEW(arena, n * 2 * side, double);
    self->pull = UB_NEW(arena, n * self->past, double);
    if (arena->failed) {
        return UB_NO_MEMORY(self->job->error);
    }
    test_fitted(self, result);
    if (isinf(most_misfit) || (most_misfit > 0 && result->test > UB_SIGNIFICANT)) {
        range.most = ub_min(order, ub_max(range.least, ub_affordable_order(n)));
        solve_orders(self, range, most_misfit, result);
    }
    return UNBRAID_OK;
}

unbraid_status ub_denoise(ub_job *job, const ub_signal *signal, const ub_coupling *coupling,
                          ub_orders range, double most_misfit, ub_denoised *result) {
    denoiser self = {.job = job, .n = coupling->n, .fitted = coupling};
    result->misfit = INFINITY;
    result->test = 0;
    result->freedoms = 1;
    result->corrected = false;
    if (ub_coupling_order(coupling) == 0 || coupling->n < 2 || job->interrupted) {
        return UNBRAID_OK;
    }
    const unbraid_status status = denoise(&self, signal, range, most_misfit, result);
    ub_release(&self.arena);
    return status;
}
