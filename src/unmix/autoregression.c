#include "unmix/autoregression.h"

#include <math.h>
#include <string.h>

#include "base/linalg.h"
#include "base/statistics.h"
#include "scores/correlated/products.h"

/* Samples are weighted in windows of this many steps. */
enum { WINDOW = 16, WIDTH = WINDOW * UB_LANES };

/* Sums of the matrices to decompose. Two sources may look alike in one, but hardly in all. */
enum { COMBINATIONS = 8 };

/* Changes of loudness within a window, or of one source alone, raise what chance explains this far.
 */
static const double UNEVEN_LOUDNESS = 1.2;

/* In nats per value. Correlated innovations mostly give the regression 0.15 to 0.8 over a start by
 * densities. In a minute of EEG or of evoked pulses it gains less than this, and any long filters
 * make that up. */
static const double LEAST_GAIN = 0.1;

typedef struct {
    const ub_problem *problem;
    ub_arena arena;
    size_t n, order, side;
    ub_lag_products products; /* of one state */
    /* side x side: their Cholesky factor, with lag 0 moved to the end. Its last n rows hold what
     * each further lag explains, and then the residuals' own factor. */
    double *factor;
    double *scratch;
} autoregression;

/* Each window counts over its own power, so that loud moments do not decide alone. */
static void add_window(const autoregression *self, size_t first, float *tile, float *sums) {
    const ub_signal *signal = &self->problem->subset;
    const size_t n = self->n;
    float powers[UB_LANES] = {0};
    for (size_t i = 0; i < n; i++) {
        const float *row = ub_signal_row(signal, i) + first;
        for (size_t t = 0; t < WIDTH; t++) {
            powers[t % UB_LANES] += row[t] * row[t];
        }
    }
    float weights[WIDTH];
    for (size_t t = 0; t < WIDTH; t++) {
        const bool live = signal->timeline.age[first + t] >= (float)self->order;
        weights[t] = live ? 1 / sqrtf(powers[t % UB_LANES] / (float)(WINDOW * n) + 1e-4F) : 0;
        *self->products.occupancy += live;
    }
    for (size_t row = 0; row < self->side; row++) {
        ub_row_kernels_for(ub_best_isa())
            ->product(ub_signal_row(signal, row % n) + first - row / n * UB_LANES, weights, WIDTH,
                      tile + row * WIDTH);
    }
    ub_ssyrk(self->side, WIDTH, tile, WIDTH, 1, sums);
}

/* False if there are too few samples, or the arena has failed. */
static bool regress(autoregression *self, size_t order, size_t samples) {
    const size_t n = self->n = self->problem->n;
    const size_t side = self->side = n * (order + 1);
    self->order = order;
    self->products = ub_lag_products_create(&self->arena, n, 1, order + 1);
    self->factor = UB_NEW(&self->arena, side * side, double);
    self->scratch = UB_NEW(&self->arena, side * side, double);
    float *tile = UB_NEW(&self->arena, side * WIDTH, float);
    float *sums = UB_NEW(&self->arena, side * side, float);
    const size_t available = self->problem->subset.timeline.steps / WINDOW;
    const size_t windows = ub_min(available, samples / WIDTH);
    if (self->arena.failed) {
        return false;
    }
    for (size_t i = 0; i < windows; i++) {
        add_window(self, i * available / windows * WIDTH, tile, sums);
    }
    for (size_t row = 0; row < side; row++) {
        for (size_t column = 0; column < side; column++) {
            const double sum = sums[ub_max(row, column) * side + ub_min(row, column)];
            self->products.products[row * side + column] = sum;
            self->scratch[(row + side - n) % side * side + (column + side - n) % side] = sum;
        }
    }
    ub_factor_gram(side, self->scratch, self->factor);
    return *self->products.occupancy > 2 * (double)side;
}

/* What a lag explains beyond the earlier ones, as a chi-squared value with n^2 degrees of freedom.
 */
static double explained_by(const autoregression *self, size_t lag) {
    const size_t n = self->n;
    const size_t past = self->side - n;
    double sum = 0;
    for (size_t j = 0; j < n; j++) {
        for (size_t i = 0; i < n; i++) {
            const double *row = self->factor + (past + i) * self->side;
            self->scratch[i] =
                (row[(lag - 1) * n + j] - ub_dot(i, row + past, self->scratch)) / row[past + i];
            sum += self->scratch[i] * self->scratch[i];
        }
    }
    return sum * (*self->products.occupancy - (double)past);
}

unbraid_status ub_order_suffices(const ub_problem *problem, size_t order, bool *suffices) {
    const size_t n = problem->n;
    autoregression self = {.problem = problem};
    *suffices = regress(&self, order + 1, ub_max(10 * n * (order + 2), 2048)) &&
                ub_chi_squared_score(explained_by(&self, order + 1) / UNEVEN_LOUDNESS,
                                     (double)(n * n)) < UB_SIGNIFICANT;
    const bool failed = self.arena.failed;
    ub_release(&self.arena);
    return failed ? UB_NO_MEMORY(problem->job->error) : UNBRAID_OK;
}

/* Fills the matrices side by side (n x order n), up to the last lag that BIC pays for. */
static size_t find_coefficients(const autoregression *self, double *coefficients) {
    const size_t n = self->n;
    size_t order = self->order;
    while (order > 1 &&
           explained_by(self, order) < 2 * ub_bic_penalty(n * n, *self->products.occupancy)) {
        order--;
    }
    for (size_t i = 0; i < n; i++) {
        double *row = coefficients + i * order * n;
        for (size_t l = order * n; l-- > 0;) {
            row[l] = self->factor[(self->side - n + i) * self->side + l];
            for (size_t m = l + 1; m < order * n; m++) {
                row[l] -= self->factor[m * self->side + l] * row[m];
            }
            row[l] /= self->factor[l * self->side + l];
        }
    }
    return order;
}

/* Of the real or imaginary part of the regression's response at one frequency. */
static unbraid_status find_eigenvectors(const autoregression *self, const double *coefficients,
                                        size_t order, size_t index, double *rows) {
    const size_t n = self->n;
    const double frequency = M_PI * (double)(index | 1U) / COMBINATIONS;
    for (size_t l = 0; l < order; l++) {
        const double weight = cos(frequency * (double)(l + 1) + M_PI_2 * (double)(index % 2));
        for (size_t i = 0; i < n; i++) {
            ub_add_scaled(n, weight, coefficients + (i * order + l) * n, rows + i * n);
        }
    }
    UB_TRY(ub_left_eigenvectors(n, rows, self->problem->job->error));
    for (size_t i = 0; i < n; i++) {
        ub_scale(n, 1 / sqrt(ub_dot(n, rows + i * n, rows + i * n)), rows + i * n);
    }
    return UNBRAID_OK;
}

typedef struct {
    ub_group blank;
    ub_innovations innovations;
    ub_lag_products products;
    ub_regression regression;
    int *pivots;
} start_judge;

/* The BIC of these rows as sources in one state, each with its best filter. */
static double weigh_rows(const autoregression *self, start_judge *judge, const double *rows) {
    const size_t n = self->n;
    const double samples = *self->products.occupancy;
    size_t coefficients = 0;
    ub_innovations_read(&judge->innovations, &judge->blank);
    ub_lag_products_turn(&self->products, rows, self->scratch, &judge->products);
    for (size_t i = 0; i < n; i++) {
        ub_fit_taps(&judge->products, i, 0, self->order, &judge->regression, &judge->innovations);
        coefficients += judge->innovations.orders[i];
    }
    if (!ub_fit_covariances(&judge->products, self->scratch, &judge->innovations)) {
        return -INFINITY;
    }
    memcpy(self->scratch, rows, n * n * sizeof *rows);
    const double bic =
        (samples + UB_CORRELATION_PRIOR) * ub_log_abs_det(n, self->scratch, judge->pivots) -
        samples / 2 * judge->innovations.log_dets[0] - ub_bic_penalty(coefficients, samples);
    return isfinite(bic) ? bic : -INFINITY;
}

/* The BIC of the regression itself, up to this lag. */
static double weigh_regression(const autoregression *self, size_t order) {
    const double samples = *self->products.occupancy;
    double bic = -ub_bic_penalty(self->n * self->n * order, samples);
    for (size_t i = self->side - self->n; i < self->side; i++) {
        bic -= samples / 2 * log(pow(self->factor[i * self->side + i], 2) / samples);
    }
    for (size_t lag = order + 1; lag <= self->order; lag++) {
        bic -= explained_by(self, lag) / 2;
    }
    return bic;
}

static unbraid_status choose_starts(autoregression *self, double *candidates, ub_starts *starts,
                                    double *lacking) {
    const size_t n = self->n;
    start_judge judge = {.blank = ub_group_create(&self->arena, n, true)};
    judge.innovations = ub_innovations_create(&self->arena, &judge.blank, self->order + 1);
    judge.products = ub_lag_products_create(&self->arena, n, 1, self->order + 1);
    judge.regression = ub_regression_create(&self->arena, self->order);
    judge.pivots = UB_NEW(&self->arena, n, int);
    double *coefficients = UB_NEW(&self->arena, n * self->side, double);
    if (self->arena.failed) {
        return UB_NO_MEMORY(self->problem->job->error);
    }
    const size_t order = find_coefficients(self, coefficients);
    const double given = weigh_rows(self, &judge, starts->unmixing[0]);
    double best[UB_MOST_STARTS] = {given, -INFINITY};
    for (size_t i = 0; i < COMBINATIONS; i++) {
        double *rows = candidates + i * n * n;
        UB_TRY(find_eigenvectors(self, coefficients, order, i, rows));
        const double bic = weigh_rows(self, &judge, rows);
        const size_t worse = best[1] < best[0];
        if (bic > best[worse]) {
            best[worse] = bic;
            starts->unmixing[worse] = rows;
            starts->count = ub_max(starts->count, worse + 1);
        }
    }
    const double whole = weigh_regression(self, order);
    const double least = LEAST_GAIN * (double)n * *self->products.occupancy;
    *lacking = isfinite(given) && whole - given > least
                   ? (whole - fmax(best[0], best[1])) / (whole - given)
                   : 1;
    return UNBRAID_OK;
}

unbraid_status ub_start_by_eigenvectors(const ub_problem *problem, size_t order,
                                        const double *other, ub_arena *arena, ub_starts *starts,
                                        double *lacking) {
    *lacking = 1;
    autoregression self = {.problem = problem};
    double *candidates = UB_NEW(arena, COMBINATIONS * problem->n * problem->n, double);
    *starts = (ub_starts){.count = 1, .unmixing = {other}};
    const bool regressed = order > 0 && candidates != NULL && regress(&self, order, SIZE_MAX);
    unbraid_status status =
        self.arena.failed || arena->failed ? UB_NO_MEMORY(problem->job->error) : UNBRAID_OK;
    if (regressed) {
        status = choose_starts(&self, candidates, starts, lacking);
    }
    ub_release(&self.arena);
    return status;
}
