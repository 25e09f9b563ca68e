#include "scores/unmixing.h"

#include <math.h>
#include <string.h>

#include "base/linalg.h"

/* Of a row of E: a turn by about 30 degrees. At 45, a pair's likelihood has turned over. */
static const double LONGEST_STEP = 0.6;

ub_unmixing ub_unmixing_create(ub_arena *arena, size_t n, double *matrix) {
    ub_unmixing unmixing = {.n = n,
                            .trial = UB_NEW(arena, n * n, double),
                            .scratch = UB_NEW(arena, n * n, double),
                            .pivots = UB_NEW(arena, n, int)};
    unmixing.matrix = matrix;
    return unmixing;
}

double ub_unmixing_try(const ub_unmixing *unmixing, const double *step) {
    const size_t n = unmixing->n;
    memcpy(unmixing->trial, unmixing->matrix, n * n * sizeof(double));
    if (step != NULL) {
        ub_dgemm(UB_NN, n, n, n, 1, step, n, unmixing->matrix, n, 1, unmixing->trial, n);
    }
    /* Passes use it in single precision, and the determinant must be of that same matrix. */
    for (size_t i = 0; i < n * n; i++) {
        unmixing->scratch[i] = (float)unmixing->trial[i];
    }
    return ub_log_abs_det(n, unmixing->scratch, unmixing->pivots);
}

void ub_unmixing_accept(const ub_unmixing *unmixing) {
    memcpy(unmixing->matrix, unmixing->trial, unmixing->n * unmixing->n * sizeof(double));
}

double ub_step_reach(size_t n, const double *variance, const double *step) {
    double largest = LONGEST_STEP * LONGEST_STEP;
    for (size_t i = 0; i < n; i++) {
        double added = 0;
        for (size_t j = 0; j < n; j++) {
            added += step[i * n + j] * step[i * n + j] * variance[j];
        }
        largest = fmax(largest, added / variance[i]);
    }
    return LONGEST_STEP / sqrt(largest);
}

double ub_step_movement(size_t n, const double *step, const double *gradient) {
    double largest = 0;
    for (size_t i = 0; i < n; i++) {
        double gain = 0;
        for (size_t j = 0; j < n; j++) {
            gain += step[i * n + j] * gradient[i * n + j] + step[j * n + i] * gradient[j * n + i];
        }
        /* Written so that NaN stays. */
        largest = fabs(gain) <= largest ? largest : fabs(gain);
    }
    return sqrt(largest / (2 * (double)ub_max(n - 1, 1)));
}
