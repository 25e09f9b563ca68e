#include "coupled/evidence.h"

#include <string.h>

#include "base/linalg.h"

static size_t count_products(const ub_coupling *coupling, size_t lags, ub_products kind) {
    const size_t own = coupling->chain.states * coupling->n * lags * lags;
    if (kind == UB_NO_PRODUCTS) {
        return 0;
    }
    return kind == UB_ALL_PRODUCTS ? own * coupling->n + own / lags : own;
}

size_t ub_evidence_size(const ub_coupling *coupling, size_t lags, ub_products kind) {
    const size_t states = coupling->chain.states;
    return 1 + states * (3 + states + ub_coupling_area(coupling)) + coupling->n * (lags + 1) +
           count_products(coupling, lags, kind);
}

ub_evidence ub_evidence_at(const ub_coupling *coupling, size_t lags, ub_products kind,
                           double *sums) {
    const size_t states = coupling->chain.states;
    ub_evidence at = {.n = coupling->n, .states = states, .lags = lags, .kind = kind};
    at.log_likelihood = sums;
    at.occupancy = sums + 1;
    at.counts = at.occupancy + states;
    at.scatter = at.counts + states * (1 + states);
    at.tap_pull = at.scatter + states * ub_coupling_area(coupling);
    at.slopes = at.tap_pull + at.n * lags;
    at.sampled = at.slopes + at.n;
    at.lag_sums = at.sampled + states;
    at.products = at.lag_sums + (kind == UB_ALL_PRODUCTS ? states * lags * at.n : 0);
    at.end = at.lag_sums + count_products(coupling, lags, kind);
    return at;
}

ub_evidence ub_evidence_create(ub_arena *arena, const ub_coupling *coupling, size_t lags,
                               ub_products kind) {
    double *sums = UB_NEW(arena, ub_evidence_size(coupling, lags, kind), double);
    return sums != NULL ? ub_evidence_at(coupling, lags, kind, sums) : (ub_evidence){0};
}

ub_lag_products ub_own_products_within(const double *matrices, size_t side, size_t n) {
    return (ub_lag_products){matrices, side * side, side + 1, n * side, n};
}

ub_lag_products ub_own_products(const ub_evidence *evidence) {
    const size_t lags = evidence->lags;
    if (evidence->kind == UB_ALL_PRODUCTS) {
        return ub_own_products_within(evidence->products, lags * evidence->n, evidence->n);
    }
    return (ub_lag_products){evidence->products, evidence->n * lags * lags, lags * lags, lags, 1};
}

void ub_weigh_products(ub_lag_products products, size_t j, size_t states, const double *weights,
                       size_t size, double *gram) {
    memset(gram, 0, size * size * sizeof *gram);
    for (size_t k = 0; k < states; k++) {
        const double *own = products.first + k * products.state + j * products.source;
        for (size_t l = 0; l < size; l++) {
            for (size_t m = 0; m < size; m++) {
                gram[l * size + m] += weights[k] * own[l * products.row + m * products.column];
            }
        }
    }
}

void ub_filter_stacked(const ub_coupling *coupling, const double *stacked, size_t stride,
                       size_t columns, double *result) {
    const size_t n = coupling->n;
    for (size_t i = 0; i < n; i++) {
        memcpy(result + i * columns, stacked + i * stride, columns * sizeof *result);
        for (size_t l = 1; l <= coupling->orders[i]; l++) {
            ub_add_scaled(columns, coupling->taps[i * UB_TAPS + l], stacked + (l * n + i) * stride,
                          result + i * columns);
        }
    }
}

static double filter_entry(const ub_coupling *coupling, size_t filter, const double *lag_zero) {
    double sum = 0;
    for (size_t l = 0; l <= coupling->orders[filter]; l++) {
        sum += coupling->taps[filter * UB_TAPS + l] * lag_zero[l * coupling->n];
    }
    return sum;
}

void ub_filter_rows(const ub_coupling *coupling, const double *rows, size_t stride,
                    double *result) {
    const size_t n = coupling->n;
    for (size_t i = 0; i < n; i++) {
        for (size_t j = 0; j <= i; j++) {
            result[i * n + j] = result[j * n + i] =
                filter_entry(coupling, j, rows + i * stride + j);
        }
    }
}

void ub_derive_scatter(const ub_evidence *evidence, const ub_coupling *coupling, double *scratch) {
    const size_t n = coupling->n;
    const size_t side = evidence->lags * n;
    for (size_t k = 0; k < evidence->states; k++) {
        double *scatter = evidence->scatter + k * ub_coupling_area(coupling);
        ub_filter_stacked(coupling, evidence->products + k * side * side, side, side, scratch);
        if (coupling->full) {
            ub_filter_rows(coupling, scratch, side, scatter);
        }
        for (size_t i = 0; !coupling->full && i < n; i++) {
            scatter[i] = filter_entry(coupling, i, scratch + i * side + i);
        }
    }
}

void ub_derive_scores(const ub_evidence *evidence, const ub_coupling *coupling,
                      const double *precisions, double *scratch, double *score_source) {
    const size_t n = coupling->n;
    const size_t side = evidence->lags * n;
    double *pull = scratch + n * side; /* phi z' */
    memset(pull, 0, n * side * sizeof *pull);
    for (size_t k = 0; k < evidence->states; k++) {
        const double *precision = precisions + k * ub_coupling_area(coupling);
        ub_filter_stacked(coupling, evidence->products + k * side * side, side, side, scratch);
        if (coupling->full) {
            ub_dgemm(UB_NN, n, side, n, 1, precision, n, scratch, side, 1, pull, side);
        }
        for (size_t i = 0; !coupling->full && i < n; i++) {
            ub_add_scaled(side, precision[i], scratch + i * side, pull + i * side);
        }
    }
    for (size_t i = 0; i < n; i++) {
        for (size_t j = 0; j < n; j++) {
            score_source[i * n + j] = filter_entry(coupling, i, pull + i * side + j);
        }
        for (size_t l = 0; l < evidence->lags; l++) {
            evidence->tap_pull[i * evidence->lags + l] = pull[i * side + l * n + i];
        }
    }
}

void ub_transform_statistics(const ub_evidence *from, const double *matrix, double *scratch,
                             const ub_evidence *to) {
    const size_t n = from->n;
    const size_t side = from->lags * n;
    for (size_t k = 0; k < from->states; k++) {
        ub_multiply(UB_NT, side * from->lags, n, n, from->products + k * side * side, matrix,
                    scratch);
        for (size_t l = 0; l < from->lags; l++) {
            ub_multiply(UB_NN, n, side, n, matrix, scratch + l * n * side,
                        to->products + (k * side + l * n) * side);
        }
    }
}
