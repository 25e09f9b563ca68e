#include "coupled/start.h"

#include <math.h>
#include <string.h>

#include "base/linalg.h"
#include "coupled/states.h"

/* Sums of the matrices to decompose; two sources may look alike in one, but hardly in all. Only the
 * best few are improved. */
enum { COMBINATIONS = 8, FINALISTS = 2, NEWTON_STEPS = 12 };

typedef struct {
    ub_job *job;
    ub_arena arena;
    size_t n;
    ub_orders range;
    const double *unmixing; /* whose sources the statistics are of */
    ub_evidence pooled;     /* one state */
    ub_coupling coupling;
    ub_maximiser maximiser;
    double *regression; /* n x (order n) */
    size_t order;
} starter;

/* Adds up the statistics of a loud and a quiet state, each over its loudness: loud moments would
 * otherwise decide alone. */
static unbraid_status pool_statistics(starter *self, const ub_signal *signal) {
    const size_t n = self->n;
    ub_coupling rough = ub_coupling_create(&self->arena, n, false, 2, self->coupling.metric);
    if (self->arena.failed) {
        return UB_NO_MEMORY(self->job->error);
    }
    memcpy(rough.unmixing, self->unmixing, n * n * sizeof(double));
    bool changed = false;
    UB_TRY(ub_choose_orders(self->job, signal, self->range, true, &rough, &changed));
    UB_TRY(ub_double_states(self->job, signal, (ub_state_search){.progress = 0.25}, 3, &rough));
    ub_evidence statistics;
    UB_TRY(ub_gather(self->job, signal, &rough, self->pooled, SIZE_MAX, &self->arena, &statistics));
    const size_t side = statistics.lags * n;
    double *pooled = self->pooled.products;
    for (size_t k = 0; k < statistics.states; k++) {
        const double loudness = ub_dot(n, rough.covariances + k * n, rough.covariances + k * n);
        ub_add_scaled(side * side, 1 / sqrt(loudness), statistics.products + k * side * side,
                      pooled);
        *self->pooled.occupancy += statistics.occupancy[k];
    }
    double trace = 0;
    for (size_t i = 0; i < n; i++) {
        trace += pooled[i * side + i];
    }
    ub_scale(side * side, *self->pooled.occupancy * (double)n / trace, pooled);
    return UNBRAID_OK;
}

/* The unconstrained regression, of the highest order that one of the present sources needs. */
static unbraid_status regress(starter *self) {
    const size_t n = self->n;
    const size_t side = self->pooled.lags * n;
    ub_regress_filters(&self->pooled, self->range, true, &self->coupling);
    self->order = ub_coupling_order(&self->coupling);
    const size_t past = self->order * n;
    double *factor = UB_NEW(&self->arena, past * past, double);
    self->regression = UB_NEW(&self->arena, n * past, double);
    if (self->arena.failed) {
        return UB_NO_MEMORY(self->job->error);
    }
    for (size_t row = 0; past > 0 && row < n + past; row++) {
        double *to = row < n ? self->regression + row * past : factor + (row - n) * past;
        memcpy(to, self->pooled.products + row * side + n, past * sizeof *to);
    }
    for (size_t i = 0; i < past; i++) {
        factor[i * past + i] *= 1 + 1e-5;
    }
    if (past > 0 && ub_cholesky(past, factor)) {
        ub_cholesky_solve(past, factor, n, self->regression);
    } else {
        self->order = 0;
    }
    return UNBRAID_OK;
}

/* The real or imaginary part of the regression's response at one frequency. */
static unbraid_status find_eigenvectors(const starter *self, size_t index, double *rows) {
    const size_t n = self->n;
    const size_t side = self->pooled.lags * n;
    const size_t pair = index / 2;
    const double frequency = M_PI * (2 * (double)pair + 1) / COMBINATIONS;
    for (size_t l = 0; l < self->order; l++) {
        const double weight = cos(frequency * (double)(l + 1) + M_PI_2 * (double)(index % 2));
        for (size_t i = 0; i < n; i++) {
            ub_add_scaled(n, weight, self->regression + (i * self->order + l) * n, rows + i * n);
        }
    }
    UB_TRY(ub_left_eigenvectors(n, rows, self->job->error));
    double *weighted = self->maximiser.turn;
    ub_dgemm(UB_NN, n, n, n, 1 / *self->pooled.occupancy, rows, n, self->pooled.products, side, 0,
             weighted, n);
    for (size_t i = 0; i < n; i++) {
        ub_scale(n, 1 / sqrt(ub_dot(n, weighted + i * n, rows + i * n)), rows + i * n);
    }
    return UNBRAID_OK;
}

/* Sets the coupling to these rows of the sources, improved by some steps. Returns its BIC. */
static double weigh(starter *self, const double *rows, size_t steps) {
    const size_t n = self->n;
    ub_coupling *coupling = &self->coupling;
    ub_maximiser *maximiser = &self->maximiser;
    const ub_evidence *moved = &maximiser->statistics[0];
    ub_multiply(UB_NN, n, n, n, rows, self->unmixing, coupling->unmixing);
    ub_identity(n, coupling->covariances);
    for (size_t i = 0; i < n; i++) {
        coupling->typical[i] = 1;
    }
    *moved->occupancy = *self->pooled.occupancy;
    ub_transform_statistics(&self->pooled, rows, maximiser->scratch, moved);
    ub_regress_filters(moved, self->range, true, coupling);
    double objective = ub_maximise(maximiser, moved, steps, coupling).objective;
    if (steps > 0 && ub_regress_filters(moved, self->range, false, coupling)) {
        objective = ub_maximise(maximiser, moved, steps, coupling).objective;
    }
    const double score =
        objective - 0.5 * log(*moved->occupancy) * (double)ub_coupling_freedoms(coupling);
    return isfinite(score) ? score : -INFINITY;
}

static unbraid_status start(starter *self, const ub_signal *signal, double *unmixing) {
    const size_t n = self->n;
    const size_t lags = self->range.most + 1;
    self->pooled = ub_evidence_create(&self->arena, &self->coupling, lags, UB_ALL_PRODUCTS);
    double *candidates = UB_NEW(&self->arena, (COMBINATIONS + 1) * n * n, double);
    UB_TRY(self->arena.failed ? UB_NO_MEMORY(self->job->error) : pool_statistics(self, signal));
    self->maximiser =
        ub_maximiser_create(&self->arena, &self->coupling, lags, (ub_freedom){true, true, true},
                            *self->pooled.occupancy, true);
    UB_TRY(self->arena.failed ? UB_NO_MEMORY(self->job->error) : regress(self));
    if (self->order == 0) {
        return UNBRAID_OK;
    }
    double scores[COMBINATIONS + 1];
    ub_identity(n, candidates + COMBINATIONS * n * n);
    for (size_t i = 0; i <= COMBINATIONS; i++) {
        UB_TRY(i < COMBINATIONS ? find_eigenvectors(self, i, candidates + i * n * n) : UNBRAID_OK);
        scores[i] = weigh(self, candidates + i * n * n, 0);
    }
    double best_score = -INFINITY;
    for (size_t round = 0; round < FINALISTS && !self->job->interrupted; round++) {
        size_t next = 0;
        for (size_t i = 0; i <= COMBINATIONS; i++) {
            next = scores[i] > scores[next] ? i : next;
        }
        scores[next] = -INFINITY;
        const double score = weigh(self, candidates + next * n * n, NEWTON_STEPS);
        if (score > best_score) {
            best_score = score;
            memcpy(unmixing, self->coupling.unmixing, n * n * sizeof *unmixing);
        }
        ub_job_continues(self->job, "starting", round, 0.25, NAN);
    }
    return UNBRAID_OK;
}

unbraid_status ub_start_by_eigenvectors(ub_job *job, const ub_signal *signal, const double *metric,
                                        ub_orders range, double *unmixing) {
    const size_t n = signal->rows;
    starter self = {.job = job, .n = n};
    self.range.most = ub_min(range.most, ub_affordable_order(n));
    self.range.least = ub_min(range.least, self.range.most);
    self.unmixing = UB_COPY(&self.arena, unmixing, n * n, double);
    self.coupling = ub_coupling_create(&self.arena, n, true, 1, metric);
    const unbraid_status status =
        self.arena.failed ? UB_NO_MEMORY(job->error) : start(&self, signal, unmixing);
    ub_release(&self.arena);
    return status;
}
