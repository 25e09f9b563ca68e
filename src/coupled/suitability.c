#include "coupled/suitability.h"

#include <math.h>
#include <string.h>

#include "base/linalg.h"
#include "coupled/conjugate.h"
#include "coupled/denoise.h"
#include "coupled/dependence.h"
#include "coupled/start.h"
#include "coupled/states.h"
#include "independent/sizes.h"

/* Samples are weighted in windows of this many steps. */
enum { WINDOW = 16, WIDTH = WINDOW * UB_LANES };

/* Up to this many sources the whole test is cheap, and the first one only stops hopeless cases. */
enum { FEW_SOURCES = 8, MOST_SOURCES = 128 };

/* Changes of loudness that the states do not take up raise the misfit of a true model this far. */
static const double MISFIT_OF_TWO_STATES = 1.25;
static const double MISFIT_OF_MORE = 1.12;
static const double HOPELESS_MISFIT = 2.5;

/* A source that keeps more interference than this (13 dB) has too common a spectrum.
 */
static const double MOST_INTERFERENCE = 0.05;

typedef struct {
    const ub_signal *white;
    size_t lags, side; /* the rows are lags 1 to `lags`, and then lag 0 */
    float *tile;       /* side x WIDTH */
    float *sums;       /* side x side */
    double samples;
} stacker;

/* Each window counts over its own power, so that loud moments do not decide alone. */
static void add_window(stacker *self, size_t first) {
    const size_t n = self->white->rows;
    const float *age = self->white->timeline.age + first;
    float powers[UB_LANES] = {0};
    for (size_t i = 0; i < n; i++) {
        const float *row = ub_signal_row(self->white, i) + first;
        for (size_t t = 0; t < WIDTH; t++) {
            powers[t % UB_LANES] += row[t] * row[t];
        }
    }
    float weights[WIDTH];
    for (size_t t = 0; t < WIDTH; t++) {
        const bool live = age[t] >= (float)self->lags;
        weights[t] = live ? 1 / sqrtf(powers[t % UB_LANES] / (float)(WINDOW * n) + 1e-4F) : 0;
        self->samples += live;
    }
    const ub_row_kernels *kernels = ub_row_kernels_for(ub_best_isa());
    for (size_t row = 0; row < self->side; row++) {
        const size_t lag = (row / n + 1) % (self->lags + 1);
        kernels->product(ub_signal_row(self->white, row % n) + first - lag * UB_LANES, weights,
                         WIDTH, self->tile + row * WIDTH);
    }
    ub_ssyrk(self->side, WIDTH, self->tile, WIDTH, 1, self->sums);
}

/* The F ratio of the last lag, from the Cholesky factor's last n rows. */
static double last_lag_ratio(const stacker *self, const double *factor, double *scratch) {
    const size_t n = self->white->rows;
    const size_t past = self->side - n;
    double *residual = scratch;
    double *explained = scratch + n * n;
    double *solved = explained + n * n;
    for (size_t i = 0; i < n; i++) {
        const double *row = factor + (past + i) * self->side + past;
        memcpy(residual + i * n, row, n * sizeof *row);
        for (size_t j = 0; j < n; j++) {
            solved[j * n + i] = explained[j * n + i] = (row - n)[j];
        }
    }
    ub_cholesky_solve(n, residual, n, solved);
    return ub_dot(n * n, explained, solved) * (self->samples - (double)past) / (double)(n * n);
}

/* A mixture of sources of some order is a vector autoregression of that order, so one more lag
 * explains only chance. That takes one small regression to see, where the whole test takes a fit.
 */
static unbraid_status test_order(ub_job *job, const ub_signal *white, size_t order, ub_arena *arena,
                                 double *ratio) {
    const size_t n = white->rows;
    stacker self = {white, order + 1, (order + 2) * n, NULL, NULL, 0};
    self.tile = UB_NEW(arena, self.side * WIDTH, float);
    self.sums = UB_NEW(arena, self.side * self.side, float);
    double *factor = UB_NEW(arena, self.side * self.side + 3 * n * n, double);
    if (arena->failed) {
        return UB_NO_MEMORY(job->error);
    }
    const size_t available = white->timeline.steps / WINDOW;
    const size_t windows = ub_min(available, ub_max(10 * self.side, 2048) / WIDTH);
    for (size_t i = 0; i < windows; i++) {
        add_window(&self, i * available / windows * WIDTH);
    }
    for (size_t i = 0; i < self.side * self.side; i++) {
        factor[i] = self.sums[i] * (i % (self.side + 1) == 0 ? 1 + 3e-6 : 1);
    }
    const bool enough = self.samples > 2 * (double)self.side && ub_cholesky(self.side, factor);
    *ratio = enough ? last_lag_ratio(&self, factor, factor + self.side * self.side) : NAN;
    return UNBRAID_OK;
}

/* A model can fit because the data say little, and then it separates nothing. Finds the
 * interference of the source of this rank, from the cleanest. */
static unbraid_status find_interference(ub_job *job, const ub_signal *white, ub_coupling *coupling,
                                        size_t rank, double *leakages, double *interference) {
    const size_t n = coupling->n;
    const ub_em_plan plan = {job->pool, white, {true, true, true}, UB_BY_CHEAPEST};
    ub_em em;
    const unbraid_status status = ub_em_begin(&em, &plan, coupling, job->error);
    *interference = INFINITY;
    if (status == UNBRAID_OK && ub_em_aim(&em)) {
        ub_predict_leakage(&em.maximiser.newton, leakages);
        for (size_t i = 0; i < n; i++) {
            double sum = 0;
            for (size_t j = 0; j < n; j++) {
                sum += j != i ? leakages[i * n + j] : 0;
            }
            leakages[i] = sum;
        }
        ub_sort(n, leakages);
        *interference = leakages[rank];
    }
    ub_em_free(&em);
    return status;
}

unbraid_status ub_confirm_full_form(ub_job *job, const ub_signal *signal, ub_coupling *coupling,
                                    ub_orders range, bool evident, ub_suitability *result) {
    ub_dependence found = {.correlation_test = INFINITY};
    UB_TRY(evident ? UNBRAID_OK : ub_test_dependence(job, signal, coupling, &found));
    evident = found.correlation_test > UB_CORRELATED;
    *result = (ub_suitability){false, NAN, NAN};
    if (!evident && !found.plainly_correlated) {
        return UNBRAID_OK;
    }
    ub_arena arena = {0};
    double *scratch = UB_NEW(&arena, coupling->n * coupling->n, double);
    ub_denoised denoised = {.unmixing = scratch};
    unbraid_status status = arena.failed ? UB_NO_MEMORY(job->error)
                                         : ub_denoise(job, signal, coupling, range,
                                                      evident ? HOPELESS_MISFIT : 0, &denoised);
    double interference = INFINITY;
    if (status == UNBRAID_OK) {
        result->misfit = denoised.misfit;
        result->limit = (coupling->chain.states <= 2 ? MISFIT_OF_TWO_STATES : MISFIT_OF_MORE) +
                        4 * sqrt(2 / denoised.freedoms);
    }
    if (result->misfit < result->limit && (evident || denoised.test < UB_CORRELATED)) {
        const size_t rank = (coupling->n - 1) / (evident ? 4 : 1);
        status = find_interference(job, signal, coupling, rank, scratch, &interference);
    }
    result->suits = interference < MOST_INTERFERENCE;
    ub_release(&arena);
    return status;
}

static unbraid_status test_filters(ub_job *job, const ub_signal *white, ub_orders range,
                                   bool evident, ub_arena *arena, double *unmixing,
                                   ub_suitability *result) {
    const size_t n = white->rows;
    double *metric = UB_NEW(arena, n * n, double);
    double *scratch = UB_NEW(arena, 2 * n * n, double);
    ub_coupling coupling = ub_coupling_create(arena, n, true, 4, metric);
    if (arena->failed) {
        return UB_NO_MEMORY(job->error);
    }
    ub_identity(n, metric);
    UB_TRY(ub_start_by_eigenvectors(job, white, metric, range, unmixing));
    memcpy(coupling.unmixing, unmixing, n * n * sizeof *unmixing);
    ub_coupling_normalise(&coupling, scratch);
    bool changed = false;
    UB_TRY(ub_choose_orders(job, white, range, true, &coupling, &changed));
    /* Two states mostly settle it. A near miss may only lack more of them. */
    do {
        UB_TRY(ub_double_states(job, white, (ub_state_search){.progress = 0.3},
                                4 * coupling.chain.states, &coupling));
        UB_TRY(ub_confirm_full_form(job, white, &coupling, range, evident, result));
    } while (coupling.chain.states < coupling.capacity && result->misfit > result->limit &&
             result->misfit < 1.25 * result->limit);
    return UNBRAID_OK;
}

unbraid_status ub_test_full_form(ub_job *job, const ub_signal *white, bool evident,
                                 double *unmixing, ub_suitability *result) {
    const size_t n = white->rows;
    const ub_orders range = {0, ub_min(ub_affordable_order(n), ub_order_limit(&white->timeline))};
    *result = (ub_suitability){false, NAN, NAN};
    if (n > MOST_SOURCES || range.most == 0) {
        return UNBRAID_OK;
    }
    ub_arena arena = {0};
    unbraid_status status = test_order(job, white, range.most, &arena, &result->misfit);
    result->limit = n <= FEW_SOURCES ? 2.5 + 8 / (double)n : 1.15 + 8 / (double)n;
    if (status == UNBRAID_OK && result->misfit < result->limit) {
        status = test_filters(job, white, range, evident, &arena, unmixing, result);
    }
    ub_release(&arena);
    return status;
}
