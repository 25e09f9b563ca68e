/* The score of one group whose innovations have a full covariance in each state.
 *
 * Its coordinates are the chain's; then for each covariance L L' a lower triangle X, with
 * L <- L (I + X) and exp(x / 2) on the diagonal; then the taps. */
#include "scores/correlated/score.h"

#include <math.h>
#include <string.h>

#include "base/linalg.h"
#include "chain/priors.h"
#include "scores/states.h"

/* As curvature alone, the lags' products need only about this many samples. */
enum { CURVATURE_SAMPLES = 65536 };

/* A Newton step may leave this share of its gain. */
static const double NEWTON_TOLERANCE = 3e-3;

typedef struct {
    ub_score score;
    ub_score_plan plan;
    size_t n, states, lags;
    size_t first_covariance, first_tap; /* among the coordinates */
    ub_group trial;
    ub_states chain;
    ub_innovations present, tried;
    ub_lag_products products;
    ub_newton newton;
    double *whitened;           /* states x n x n: L^-1 (sum of g v v') L^-T of the trial */
    double *inverse_curvatures; /* states x n x n */
    double unmixing_prior;
    bool sound, renews; /* of the trial: its covariances are positive definite */

    /* The trial in the kernels' form. */
    const ub_row_kernels *kernels;
    float peaks[UNBRAID_MAX_STATES]; /* log2 of the density at zero */
    float *minus;                    /* n x lags: the taps from lag 1 on */
    float *whiteners;                /* states x n x n */
    float *precisions;               /* n x (states n): side by side */
    float *falls;                    /* n: the weight of a squared, whitened innovation */
    float *rows;                     /* per worker */
    size_t worker_floats;
} correlated_score;

/* Sums over the live samples, with g a state's posterior and phi = sum_k g_k S_k^-1 v. */
typedef struct {
    ub_state_sums chain;
    double *occupancy; /* states: g */
    double *scatter;   /* states x n x n: g v v' */
    double *tap_pull;  /* n x lags: phi_i(t) y_i(t - l) */
    double *products;  /* see ub_lag_products */
} correlated_sums;

typedef struct {
    float *posteriors; /* states rows, UB_BLOCK_STRIDE apart */
    float *spare;      /* 2 states + 1 such rows */
    float *scores;     /* n padded rows of phi */
    float *tile;
} worker_rows;

static size_t count_plain_sums(const correlated_score *self) {
    return ub_state_sum_count(self->states) + self->states * (1 + self->n * self->n) +
           self->n * self->lags;
}

static correlated_sums sums_at(const correlated_score *self, double *statistics) {
    correlated_sums sums = {.chain = ub_state_sums_at(self->states, statistics)};
    sums.occupancy = sums.chain.end;
    sums.scatter = sums.occupancy + self->states;
    sums.tap_pull = sums.scatter + self->states * self->n * self->n;
    sums.products = statistics + count_plain_sums(self);
    return sums;
}

static worker_rows rows_of(const correlated_score *self, size_t worker) {
    worker_rows rows = {.posteriors = self->rows + worker * self->worker_floats};
    rows.spare = rows.posteriors + self->states * UB_BLOCK_STRIDE;
    rows.scores = rows.spare + (2 * self->states + 1) * UB_BLOCK_STRIDE + UB_PADDING;
    rows.tile = rows.scores - UB_PADDING + self->n * UB_PADDED_STRIDE;
    return rows;
}

/* Whether the unmixing or the filters move, and so need the lags' products. */
static bool steers(const correlated_score *self) {
    return self->plan.unmixing != NULL || !self->plan.held.filters;
}

static void move_covariances(const correlated_score *self, const double *step) {
    const size_t n = self->n;
    double *change = self->tried.scratch;
    for (size_t k = 0; k < self->states; k++) {
        double *factor = self->tried.factors + k * n * n;
        memcpy(change, step + k * n * n, n * n * sizeof *change);
        for (size_t i = 0; i < n; i++) {
            change[i * n + i] = sqrt(ub_limited_factor(change[i * n + i]));
        }
        ub_multiply(UB_NN, n, n, n, self->present.factors + k * n * n, change, factor);
        ub_multiply(UB_NT, n, n, n, factor, factor, self->tried.covariances + k * n * n);
    }
}

static void round_for_kernels(correlated_score *self) {
    const ub_innovations *tried = &self->tried;
    const size_t n = self->n;
    ub_to_float(self->states * n * n, tried->whiteners, self->whiteners);
    for (size_t k = 0; k < self->states; k++) {
        double misfit = (double)n * log(2 * M_PI) + tried->log_dets[k];
        for (size_t i = 0; i < n; i++) {
            const double *row = tried->precisions + (k * n + i) * n;
            misfit += row[i] * ub_innovation_dither(tried, i);
            ub_to_float(n, row, self->precisions + (i * self->states + k) * n);
        }
        self->peaks[k] = (float)(-0.5 * M_LOG2E * misfit);
    }
    for (size_t i = 0; i < n; i++) {
        ub_to_float(tried->orders[i], tried->taps + i * self->lags + 1,
                    self->minus + i * self->lags);
        self->falls[i] = (float)(-0.5 * M_LOG2E);
    }
}

static size_t move(ub_score *score, ub_direction step, const double *unmixing, bool renews) {
    correlated_score *self = (correlated_score *)score;
    const ub_parts held = self->plan.held;
    ub_group_assign(&self->trial, self->plan.group);
    ub_states_move(&self->chain, step.own, &self->trial);
    ub_innovations_read(&self->tried, self->plan.group);
    if (step.own != NULL && !held.filters) {
        ub_add_scaled(self->n * self->lags, 1, step.own + self->first_tap, self->tried.taps);
    }
    if (step.own != NULL && !held.states) {
        move_covariances(self, step.own + self->first_covariance);
    }
    if (step.unmixing != NULL && !held.states) {
        ub_innovations_turn(&self->tried, step.unmixing);
    }
    if (unmixing != NULL) {
        self->unmixing_prior = ub_innovations_unmix(&self->tried, unmixing, self->plan.metric);
    }
    self->sound = ub_innovations_factor(&self->tried);
    self->renews = renews && steers(self);
    if (self->sound) {
        ub_innovations_write(&self->tried, &self->trial);
        round_for_kernels(self);
    }
    return self->renews ? score->statistics : count_plain_sums(self);
}

/* Fills n rows of the tile, from `first` floats into the block. */
static ub_rows innovate(const correlated_score *self, const ub_pass_block *rows, size_t first,
                        size_t width) {
    float *tile = rows_of(self, rows->worker).tile;
    for (size_t i = 0; i < self->n; i++) {
        ub_filter_forward(self->kernels, self->minus + i * self->lags, self->tried.orders[i],
                          ub_row(rows->sources, i) + first, width, tile + i * UB_TILE_STRIDE);
    }
    return (ub_rows){tile, UB_TILE_STRIDE, self->n};
}

static void emit(const ub_score *score, size_t chain, const ub_pass_block *rows, float *emissions,
                 size_t stride) {
    (void)chain;
    const correlated_score *self = (const correlated_score *)score;
    const size_t n = self->n;
    const size_t width = rows->block.steps * UB_LANES;
    float *squares = rows_of(self, rows->worker).tile + n * UB_TILE_STRIDE;
    for (size_t first = 0; first < width; first += UB_TILE) {
        const size_t run = ub_min(UB_TILE, width - first);
        const ub_rows innovations = innovate(self, rows, first, run);
        for (size_t k = 0; k < self->states; k++) {
            float *row = emissions + k * stride + first;
            self->kernels->project(innovations, self->whiteners + k * n * n, n, run, squares,
                                   UB_TILE_STRIDE);
            for (float *own = squares; own < squares + n * UB_TILE_STRIDE; own += UB_TILE_STRIDE) {
                self->kernels->product(own, own, run, own);
            }
            for (size_t t = 0; t < run; t++) {
                row[t] = self->peaks[k];
            }
            self->kernels->combine((ub_rows){squares, UB_TILE_STRIDE, n}, self->falls, row, run,
                                   row);
        }
    }
}

/* Sums the scatter, and leaves phi in the worker's rows if that is needed. */
static void weigh(const correlated_score *self, const ub_pass_block *rows, correlated_sums sums) {
    const size_t n = self->n;
    const size_t width = rows->block.steps * UB_LANES;
    const worker_rows own = rows_of(self, rows->worker);
    float *weighted = own.tile + n * UB_TILE_STRIDE;
    for (size_t first = 0; first < width; first += UB_TILE) {
        const size_t run = ub_min(UB_TILE, width - first);
        const ub_rows innovations = innovate(self, rows, first, run);
        for (size_t k = 0; k < self->states; k++) {
            const float *posterior = own.posteriors + k * UB_BLOCK_STRIDE + first;
            sums.occupancy[k] += self->kernels->sum(posterior, run);
            self->kernels->weighted_gram(innovations, posterior, run, own.spare,
                                         sums.scatter + k * n * n);
            for (size_t i = 0; steers(self) && i < n; i++) {
                self->kernels->product(ub_row(innovations, i), posterior, run,
                                       weighted + (k * n + i) * UB_TILE_STRIDE);
            }
        }
        if (steers(self)) {
            self->kernels->project((ub_rows){weighted, UB_TILE_STRIDE, self->states * n},
                                   self->precisions, n, run, own.scores + first, UB_PADDED_STRIDE);
        }
    }
}

static void score_block(void *score, const ub_pass_block *rows) {
    const correlated_score *self = score;
    const size_t width = rows->block.steps * UB_LANES;
    const worker_rows own = rows_of(self, rows->worker);
    const correlated_sums sums = sums_at(self, rows->statistics);
    emit(score, 0, rows, own.posteriors, UB_BLOCK_STRIDE);
    ub_states_infer(&self->chain, rows, own.posteriors, own.spare, sums.chain);
    weigh(self, rows, sums);
    for (size_t i = 0; steers(self) && i < self->n; i++) {
        const size_t order = self->tried.orders[i];
        float *phi = own.scores + i * UB_PADDED_STRIDE;
        self->kernels->cross(ub_one_row(phi), ub_lags(ub_row(rows->sources, i), 1, order), width,
                             sums.tap_pull + i * self->lags + 1, 0);
        if (rows->scores != NULL) {
            ub_filter_backward(self->kernels, self->minus + i * self->lags, order, rows->block, phi,
                               phi, rows->scores + i * rows->stride);
        }
    }
    const size_t interval =
        self->plan.all_products ? 1 : (size_t)self->score.samples / CURVATURE_SAMPLES | 1U;
    if (self->renews && rows->index % interval == 0) {
        const ub_lag_products products =
            ub_lag_products_at(self->n, self->states, self->lags, sums.products);
        ub_lag_products_add(&products, &(ub_lag_block){.sources = rows->sources,
                                                       .posteriors = own.posteriors,
                                                       .width = width,
                                                       .orders = self->tried.orders,
                                                       .minus = self->minus,
                                                       .tile = own.tile});
    }
}

/* Returns the log prior. */
static double covariance_gradient(const correlated_score *self, correlated_sums sums, size_t state,
                                  double *gradient) {
    const ub_innovations *tried = &self->tried;
    const size_t n = self->n;
    const size_t first = state * n * n;
    double *whitened = self->whitened + first;
    ub_multiply(UB_NN, n, n, n, tried->whiteners + first, sums.scatter + first, tried->scratch);
    ub_multiply(UB_NT, n, n, n, tried->scratch, tried->whiteners + first, whitened);
    double prior = -tried->log_dets[state];
    for (size_t i = 0; i < n; i++) {
        const double peak = UB_VARIANCE_PRIOR_SHARE * tried->source[i].typical_variance;
        memcpy(gradient + first + i * n, whitened + i * n, i * sizeof *gradient);
        gradient[first + i * n + i] =
            (whitened[i * n + i] - sums.occupancy[state] - UB_VARIANCE_PRIOR_SAMPLES) / 2;
        prior += log(peak) + 1 - peak * tried->precisions[first + i * n + i];
    }
    return UB_VARIANCE_PRIOR_SAMPLES / 2 * prior;
}

static double tap_gradient(const correlated_score *self, correlated_sums sums, size_t i,
                           double *gradient) {
    const ub_innovations *tried = &self->tried;
    const size_t first = i * self->lags + 1;
    double shrinkage = UB_FILTER_PRIOR;
    for (size_t k = 0; k < self->states; k++) {
        shrinkage += sums.occupancy[k] * tried->source[i].dither *
                     tried->precisions[(k * self->n + i) * self->n + i];
    }
    ub_add_scaled(tried->orders[i], -1, sums.tap_pull + first, gradient + first);
    ub_add_scaled(tried->orders[i], -shrinkage, tried->taps + first, gradient + first);
    return -UB_FILTER_PRIOR / 2 *
           ub_dot(tried->orders[i], tried->taps + first, tried->taps + first);
}

static double evaluate(ub_score *score, const ub_pass_sums *totals, double *gradient) {
    correlated_score *self = (correlated_score *)score;
    const size_t n = self->n;
    const correlated_sums sums = sums_at(self, totals->statistics);
    double objective = *sums.chain.log_likelihood + ub_links_exchange(&self->chain.links);
    memset(gradient, 0, score->coordinates * sizeof(double));
    for (size_t i = 0; !self->plan.held.filters && i < n; i++) {
        objective += tap_gradient(self, sums, i, gradient + self->first_tap);
    }
    if (self->plan.held.states) {
        return self->sound ? objective : NAN;
    }
    objective +=
        ub_states_gradient(&self->chain, &self->trial,
                           ub_states_counts(&self->trial, sums.chain, sums.occupancy), gradient);
    ub_pad_scatter(&self->tried, sums.occupancy, sums.scatter);
    for (size_t k = 0; k < self->states; k++) {
        ub_mirror_lower(n, sums.scatter + k * n * n);
        objective += covariance_gradient(self, sums, k, gradient + self->first_covariance);
    }
    if (totals->score_source != NULL) {
        /* What the covariances take up as they move along. */
        ub_dgemm(UB_TN, n, n, self->states * n, -1, self->tried.precisions, n, sums.scatter, n, 1,
                 totals->score_source, n);
        ub_add_correlation_prior(&self->tried, -1, totals->score_source);
        objective += self->unmixing_prior;
    }
    return self->sound ? objective : NAN;
}

/* Products from some of the blocks are scaled up to all. */
static void take_products(const correlated_score *self, correlated_sums sums) {
    const ub_lag_products *products = &self->products;
    const ub_lag_products summed =
        ub_lag_products_at(self->n, self->states, self->lags, sums.products);
    ub_lag_products_assign(products, &summed);
    ub_lag_products_conclude(products, self->tried.orders, self->minus);
    for (size_t k = 0; k < self->states; k++) {
        ub_scale(products->side * products->side,
                 (sums.occupancy[k] + 1) / (products->occupancy[k] + 1),
                 products->products + k * products->side * products->side);
    }
}

static void accept(ub_score *score, const ub_pass_sums *totals) {
    correlated_score *self = (correlated_score *)score;
    const size_t n = self->n;
    const correlated_sums sums = sums_at(self, totals->statistics);
    ub_group_assign(self->plan.group, &self->trial);
    ub_innovations_read(&self->present, self->plan.group);
    ub_innovations_factor(&self->present);
    memcpy(self->present.variance, self->tried.variance, n * sizeof(double));
    ub_states_measure(&self->chain, self->plan.group,
                      ub_states_counts(&self->trial, sums.chain, sums.occupancy));
    /* An entry below the diagonal regresses one whitened innovation on another. */
    for (size_t entry = 0; !self->plan.held.states && entry < self->states * n * n; entry++) {
        const size_t state = entry / (n * n);
        const double power = self->whitened[state * n * n + entry % n * (n + 1)];
        const double samples = sums.occupancy[state] + UB_VARIANCE_PRIOR_SAMPLES;
        self->inverse_curvatures[entry] = entry / n % n == entry % n
                                              ? 2 / ub_logarithmic_mean(power, samples)
                                              : 1 / fmax(power, samples);
    }
    if (self->renews) {
        take_products(self, sums);
    }
    if (steers(self)) {
        ub_newton_measure(&self->newton, self->products.products, self->products.side, false);
    }
}

static void precondition(const ub_score *score, ub_direction vector) {
    const correlated_score *self = (const correlated_score *)score;
    const ub_newton *newton = &self->newton;
    const size_t entries = vector.unmixing != NULL ? self->n * self->n : 0;
    const size_t taps = score->coordinates - self->first_tap;
    if (vector.own != NULL) {
        ub_states_precondition(&self->chain, vector.own);
    }
    for (size_t i = self->first_covariance; vector.own != NULL && i < self->first_tap; i++) {
        vector.own[i] *= self->inverse_curvatures[i - self->first_covariance];
    }
    if (!steers(self)) {
        return;
    }
    memset(newton->gradient, 0, newton->size * sizeof(double));
    ub_add_scaled(entries, 1, vector.unmixing, newton->gradient);
    for (size_t i = 0; vector.own != NULL && i < taps; i++) {
        ub_newton_taps(newton, newton->gradient)[i] = vector.own[self->first_tap + i];
    }
    ub_newton_solve(newton, NEWTON_TOLERANCE);
    for (size_t i = 0; i < entries; i++) {
        vector.unmixing[i] = newton->step[i];
    }
    for (size_t i = 0; vector.own != NULL && i < taps; i++) {
        vector.own[self->first_tap + i] = ub_newton_taps(newton, newton->step)[i];
    }
}

static void allocate(correlated_score *self, ub_arena *arena) {
    const ub_group *group = self->plan.group;
    const size_t n = self->n;
    const size_t entries = self->states * n * n;
    const size_t lags = steers(self) ? self->lags : 0; /* of the products */
    self->trial = ub_group_copy(arena, group);
    self->chain = ub_states_create(arena, self->plan.timeline, group, self->plan.held.states);
    self->present = ub_innovations_create(arena, group, self->lags);
    self->tried = ub_innovations_create(arena, group, self->lags);
    self->products = ub_lag_products_create(arena, n, self->states, lags);
    if (steers(self)) {
        self->newton = ub_newton_create(arena, &self->present, self->score.samples);
        self->newton.held = self->plan.held;
        self->newton.unmixes = self->plan.unmixing != NULL;
    }
    self->whitened = UB_NEW(arena, entries, double);
    self->inverse_curvatures = UB_NEW(arena, entries, double);
    self->minus = UB_NEW(arena, n * self->lags, float);
    self->whiteners = UB_NEW(arena, entries, float);
    self->precisions = UB_NEW(arena, entries, float);
    self->falls = UB_NEW(arena, n, float);
    self->worker_floats = (3 * self->states + 1) * UB_BLOCK_STRIDE + n * UB_PADDED_STRIDE +
                          ub_max(1 + self->states, lags) * n * UB_TILE_STRIDE;
    self->worker_floats = ub_divide_up(self->worker_floats, UB_LANES) * UB_LANES;
    self->rows = UB_NEW(arena, ub_pool_size(self->plan.pool) * self->worker_floats, float);
    self->first_covariance = ub_states_coordinates(&self->chain);
    self->first_tap = self->first_covariance + (self->plan.held.states ? 0 : entries);
    self->score.coordinates = self->first_tap + (self->plan.held.filters ? 0 : n * self->lags);
    self->score.statistics = count_plain_sums(self) + ub_lag_products_size(n, self->states, lags);
    self->score.variance = self->present.variance;
}

ub_score *ub_correlated_score(ub_arena *arena, const ub_score_plan *plan) {
    static const ub_score_methods methods = {move,   score_block,  evaluate,
                                             accept, precondition, emit};
    correlated_score *self = UB_NEW(arena, 1, correlated_score);
    if (arena->failed) {
        return NULL;
    }
    *self = (correlated_score){
        .score = {.methods = &methods,
                  .sources = plan->group->count,
                  .warmup = plan->warmup,
                  .samples = (double)ub_timeline_live_samples(plan->timeline, plan->warmup),
                  .scales = plan->held.states},
        .plan = *plan,
        .n = plan->group->count,
        .states = plan->group->chain.states,
        .lags = plan->warmup + 1,
        .kernels = ub_row_kernels_for(ub_best_isa())};
    allocate(self, arena);
    self->score.exact = steers(self);
    return arena->failed ? NULL : &self->score;
}

const ub_lag_products *ub_correlated_products(const ub_score *score) {
    return &((const correlated_score *)score)->products;
}

const ub_newton *ub_correlated_newton(const ub_score *score) {
    return &((const correlated_score *)score)->newton;
}
