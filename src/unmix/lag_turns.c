#include "unmix/lag_turns.h"

#include <math.h>
#include <string.h>

#include "base/linalg.h"
#include "base/statistics.h"
#include "unmix/lagged.h"
#include "unmix/leakage.h"

/* Lags 1 to 64, which part tones a semitone apart, over the steps that a subset has. */
enum { LAGS = 7, STEPS = 1024, MATRICES = UB_LANES * LAGS, MOST_SWEEPS = 20 };

/* Noise that has been filtered makes like spectra differ by about its share of the power. */
static const double LEAST_DIFFERENCE = 0.03;

/* A smaller turn, which leaves 26 dB, does not make a witness wrong. */
static const double LEAST_TURN = 0.05;

/* Noise biases a turn in ways that the lanes share, so it is not taken as better than 20 dB. */
static const double TURNED_LEAKAGE = 0.01;

typedef struct {
    size_t n;
    double *products; /* UB_LANES x LAGS x n x n: of the outputs */
    double *totals;   /* LAGS x n x n: over the lanes */
} lag_products;

/* A pair's products less their trace, by lag. Turning the pair by a turns (half_difference, cross)
 * by 2a. */
typedef struct {
    double half_difference[LAGS], cross[LAGS];
    double asymmetry; /* the sum of its squares, which no turn changes */
} contrast;

static contrast contrast_of(size_t n, const double *matrices, size_t i, size_t j) {
    contrast found = {0};
    for (size_t lag = 0; lag < LAGS; lag++, matrices += n * n) {
        found.half_difference[lag] = (matrices[i * n + i] - matrices[j * n + j]) / 2;
        found.cross[lag] = (matrices[i * n + j] + matrices[j * n + i]) / 2;
        found.asymmetry += pow(matrices[i * n + j] - found.cross[lag], 2);
    }
    return found;
}

/* Returns the angle that makes the pair's spectra differ most, and its variance. What has the shape
 * of their mean autocorrelation is left out: noise and chance correlation put it there. */
static double find_angle(const lag_products *self, size_t i, size_t j, double *variance) {
    const size_t n = self->n;
    contrast whole = contrast_of(n, self->totals, i, j);
    double *d = whole.half_difference;
    double *c = whole.cross;
    double mean[LAGS];
    for (size_t lag = 0; lag < LAGS; lag++) {
        mean[lag] = self->totals[lag * n * n + j * n + j] + d[lag];
    }
    const double power = ub_dot(LAGS, mean, mean);
    ub_add_scaled(LAGS, -ub_dot(LAGS, d, mean) / power, mean, d);
    ub_add_scaled(LAGS, -ub_dot(LAGS, c, mean) / power, mean, c);
    const double angle = atan2(2 * ub_dot(LAGS, d, c), ub_dot(LAGS, d, d) - ub_dot(LAGS, c, c)) / 4;
    const double along = cos(2 * angle);
    const double across = sin(2 * angle);
    ub_scale(LAGS, along, d);
    ub_add_scaled(LAGS, across, c, d);
    const double curvature = ub_dot(LAGS, d, d);
    /* Waves that correlate all through the recording fool every lane alike. But they are as likely
     * to be out of step as in step, so their asymmetry shows how much. */
    double scatter = whole.asymmetry * curvature;
    double sum = 0;
    double squares = 0;
    for (size_t lane = 0; lane < UB_LANES; lane++) {
        const contrast own = contrast_of(n, self->products + lane * LAGS * n * n, i, j);
        const double cross = ub_dot(LAGS, d, own.cross);
        sum += cross;
        squares += cross * cross;
        scatter += pow(along * cross - across * ub_dot(LAGS, d, own.half_difference), 2);
    }
    const bool agreed = fabs(sum) > UB_SUGGESTIVE * sqrt(squares);
    *variance = agreed && curvature > pow(LEAST_DIFFERENCE, 2) * power
                    ? scatter / pow(2 * curvature, 2)
                    : INFINITY;
    return angle;
}

static void turn_lines(size_t n, double *first, double *second, size_t stride, double angle) {
    const double along = cos(angle);
    const double across = sin(angle);
    for (size_t k = 0; k < n * stride; k += stride) {
        const double turned = along * first[k] + across * second[k];
        second[k] = along * second[k] - across * first[k];
        first[k] = turned;
    }
}

static bool sweep(const lag_products *self, const ub_witness *witness) {
    const size_t n = self->n;
    bool turned = false;
    for (size_t i = 0; i < n; i++) {
        for (size_t j = 0; j < i; j++) {
            double variance = 0;
            const double angle = find_angle(self, i, j, &variance);
            /* Evidence against a turn stops growing with it: see WIDEST_TURN. */
            if (!(fabs(angle) > LEAST_TURN &&
                  fmin(fabs(angle), 0.25) > UB_SIGNIFICANT * sqrt(variance))) {
                continue;
            }
            turned = true;
            turn_lines(n, witness->unmixing + i * n, witness->unmixing + j * n, 1, angle);
            for (double *m = self->products; m < self->totals + LAGS * n * n; m += n * n) {
                turn_lines(n, m + i * n, m + j * n, 1, angle);
                turn_lines(n, m + i, m + j, n, angle);
            }
            witness->leakage[i * n + j] = witness->leakage[j * n + i] = variance + TURNED_LEAKAGE;
        }
    }
    return turned;
}

unbraid_status ub_turn_by_lags(ub_job *job, const ub_signal *signal, const ub_witness *witness) {
    const size_t n = signal->rows;
    if (n < 2 || n > UB_MOST_LAGGED_ROWS) {
        return UNBRAID_OK;
    }
    ub_arena arena = {0};
    const float *raw = ub_lagged_products(job, signal, (ub_lag_plan){n, LAGS, STEPS}, &arena);
    double *products = UB_NEW(&arena, (MATRICES + LAGS + 1) * n * n, double);
    if (arena.failed) {
        ub_release(&arena);
        return UB_NO_MEMORY(job->error);
    }
    const lag_products self = {n, products, products + MATRICES * n * n};
    double *scratch = self.totals + LAGS * n * n;
    for (size_t m = 0; m < MATRICES; m++, raw += n * n, products += n * n) {
        for (size_t i = 0; i < n * n; i++) {
            products[i] = raw[i];
        }
        ub_multiply(UB_NN, n, n, n, witness->unmixing, products, scratch);
        ub_multiply(UB_NT, n, n, n, scratch, witness->unmixing, products);
        ub_add_scaled(n * n, 1, products, self.totals + m % LAGS * n * n);
    }
    for (size_t count = 0; count < MOST_SWEEPS && sweep(&self, witness); count++) {
    }
    ub_normalise_rows(n, witness->unmixing);
    ub_release(&arena);
    return UNBRAID_OK;
}
