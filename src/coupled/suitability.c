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

/* Two states take up most of the changes in loudness, and the rest adds this much to the misfit. */
static const double USUAL_MISFIT = 1.25;
static const double HOPELESS_MISFIT = 2.5;

/* Where sources keep more interference than this on average (13 dB), their spectra are too alike.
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

/* A model can fit because the data say little, and then it separates nothing. */
static unbraid_status find_interference(ub_job *job, const ub_signal *white, ub_coupling *coupling,
                                        double *leakages, double *interference) {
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
        *interference = leakages[(n - 1) / 4];
    }
    ub_em_free(&em);
    return status;
}

/* Whether diagonal filters, with sensor noise if need be, explain all that the past does. */
static unbraid_status test_filters(ub_job *job, const ub_signal *white, ub_orders range,
                                   bool evident, ub_arena *arena, double *unmixing,
                                   ub_suitability *result) {
    const size_t n = white->rows;
    double *metric = UB_NEW(arena, n * n, double);
    double *scratch = UB_NEW(arena, 2 * n * n, double);
    ub_coupling coupling = ub_coupling_create(arena, n, true, 2, metric);
    if (arena->failed) {
        return UB_NO_MEMORY(job->error);
    }
    ub_identity(n, metric);
    UB_TRY(ub_start_by_eigenvectors(job, white, metric, range, unmixing));
    memcpy(coupling.unmixing, unmixing, n * n * sizeof *unmixing);
    ub_coupling_normalise(&coupling, scratch);
    bool changed = false;
    UB_TRY(ub_choose_orders(job, white, range, true, &coupling, &changed));
    ub_dependence found = {.correlation_test = INFINITY};
    UB_TRY(evident ? UNBRAID_OK : ub_test_dependence(job, white, &coupling, &found));
    if (found.correlation_test <= UB_CORRELATED) {
        return UNBRAID_OK;
    }
    UB_TRY(ub_double_states(job, white, (ub_state_search){.progress = 0.3}, 4, &coupling));
    ub_denoised denoised = {.unmixing = scratch};
    UB_TRY(ub_denoise(job, white, &coupling, range, HOPELESS_MISFIT, &denoised));
    result->misfit = denoised.misfit;
    double interference = INFINITY;
    result->limit = USUAL_MISFIT + 4 * sqrt(2 / denoised.freedoms);
    if (result->misfit < result->limit) {
        UB_TRY(find_interference(job, white, &coupling, scratch, &interference));
    }
    result->suits = interference < MOST_INTERFERENCE;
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
    result->limit = n <= FEW_SOURCES ? 3 + 16 / (double)n : 1.15 + 8 / (double)n;
    if (status == UNBRAID_OK && result->misfit < result->limit) {
        status = test_filters(job, white, range, evident, &arena, unmixing, result);
    }
    ub_release(&arena);
    return status;
}
