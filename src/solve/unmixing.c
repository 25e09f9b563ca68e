#include "solve/unmixing.h"

#include <math.h>
#include <string.h>

#include "base/linalg.h"

ub_unmixing ub_unmixing_create(ub_arena *arena, size_t n, double samples, const double *matrix) {
    return (ub_unmixing){.n = n,
                         .samples = samples,
                         .least = 1.005 + 2 / sqrt(samples),
                         .matrix = UB_COPY(arena, matrix, n * n, double),
                         .trial = UB_NEW(arena, n * n, double),
                         .curvature = UB_NEW(arena, n * n, double),
                         .scratch = UB_NEW(arena, n * n, double),
                         .pivots = UB_NEW(arena, n, int)};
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
    return unmixing->samples * ub_log_abs_det(n, unmixing->scratch, unmixing->pivots);
}

void ub_unmixing_accept(const ub_unmixing *unmixing) {
    memcpy(unmixing->matrix, unmixing->trial, unmixing->n * unmixing->n * sizeof(double));
}

void ub_unmixing_gradient(const ub_unmixing *unmixing, const double *score_source,
                          double *gradient) {
    const size_t n = unmixing->n;
    for (size_t i = 0; i < n * n; i++) {
        gradient[i] = -score_source[i];
    }
    for (size_t i = 0; i < n; i++) {
        gradient[i * n + i] = 0;
    }
}

void ub_unmixing_pair(const ub_unmixing *unmixing, size_t i, size_t j, double *h_ij, double *h_ji) {
    const double least = unmixing->least;
    *h_ij = fmax(unmixing->curvature[i * unmixing->n + j], 1e-6);
    *h_ji = fmax(unmixing->curvature[j * unmixing->n + i], 1e-6);
    if (*h_ij * *h_ji < least * least) {
        const double shift =
            sqrt((*h_ij - *h_ji) * (*h_ij - *h_ji) / 4 + least * least) - (*h_ij + *h_ji) / 2;
        *h_ij += shift;
        *h_ji += shift;
    }
}

void ub_unmixing_precondition(const ub_unmixing *unmixing, double *vector) {
    const size_t n = unmixing->n;
    for (size_t i = 0; i < n; i++) {
        const double own = 1 + fmax(unmixing->curvature[i * n + i], 1);
        vector[i * n + i] = unmixing->scales ? vector[i * n + i] / (own * unmixing->samples) : 0;
        for (size_t j = 0; j < i; j++) {
            double h_ij = 0;
            double h_ji = 0;
            ub_unmixing_pair(unmixing, i, j, &h_ij, &h_ji);
            const double scale = 1 / ((h_ij * h_ji - 1) * unmixing->samples);
            const double forward = vector[i * n + j];
            const double backward = vector[j * n + i];
            vector[i * n + j] = (h_ji * forward - backward) * scale;
            vector[j * n + i] = (h_ij * backward - forward) * scale;
        }
    }
}

double ub_unmixing_reach(const ub_unmixing *unmixing, const double *step) {
    const size_t n = unmixing->n;
    const double longest = 0.6; /* of a row of E: a turn by about 30 degrees */
    double squares = longest * longest;
    for (size_t i = 0; i < n; i++) {
        squares = fmax(squares, ub_dot(n, step + i * n, step + i * n));
    }
    return longest / sqrt(squares);
}

double ub_unmixing_movement(const ub_unmixing *unmixing, const double *step) {
    const size_t n = unmixing->n;
    double *squares = unmixing->scratch;
    for (size_t i = 0; i < n; i++) {
        squares[i] = 2 * step[i * n + i] * step[i * n + i];
        for (size_t j = 0; j < i; j++) {
            double h_ij = 0;
            double h_ji = 0;
            ub_unmixing_pair(unmixing, i, j, &h_ij, &h_ji);
            const double a = step[i * n + j];
            const double b = step[j * n + i];
            const double square = h_ij * a * a + 2 * a * b + h_ji * b * b;
            squares[i] += square;
            squares[j] += square;
        }
    }
    double largest = 0;
    for (size_t i = 0; i < n; i++) {
        largest = squares[i] <= largest ? largest : squares[i];
    }
    return sqrt(largest * unmixing->samples / (2 * (double)ub_max(n - 1, 1)));
}
