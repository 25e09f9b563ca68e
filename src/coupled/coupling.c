#include "coupled/coupling.h"

#include <math.h>
#include <string.h>

#include "base/linalg.h"
#include "independent/source.h"
#include "model/model.h"

/* The prior's samples have this share of the typical variance. A state that holds a few samples
 * then cannot collapse, and one that holds thousands is hardly touched. */
static const double PRIOR_VARIANCE = 0.01;

/* Spread over each row of transitions. */
static const double PRIOR_TRANSITIONS = 0.5;

ub_coupling ub_coupling_create(ub_arena *arena, size_t n, bool full, size_t capacity,
                               const double *metric) {
    ub_coupling made = {.n = n, .full = full, .capacity = capacity, .metric = metric};
    made.unmixing = UB_NEW(arena, n * n, double);
    made.orders = UB_NEW(arena, n, size_t);
    made.taps = UB_NEW(arena, n * UB_TAPS, double);
    made.covariances = UB_NEW(arena, capacity * ub_coupling_area(&made), double);
    made.typical = UB_NEW(arena, n, double);
    ub_chain_allocate(arena, &made.chain, capacity);
    made.chain.states = 1;
    if (arena->failed) {
        return made;
    }
    made.chain.initial[0] = made.chain.transitions[0] = 1;
    for (size_t i = 0; i < n; i++) {
        made.unmixing[i * n + i] = made.taps[i * UB_TAPS] = made.typical[i] = 1;
        made.covariances[ub_own_entry(&made, 0, i)] = 1;
    }
    return made;
}

void ub_coupling_assign(ub_coupling *to, const ub_coupling *from) {
    const size_t n = from->n;
    const size_t states = to->chain.states = from->chain.states;
    memcpy(to->unmixing, from->unmixing, n * n * sizeof(double));
    memcpy(to->orders, from->orders, n * sizeof(size_t));
    memcpy(to->taps, from->taps, n * UB_TAPS * sizeof(double));
    memcpy(to->chain.initial, from->chain.initial, states * sizeof(double));
    memcpy(to->chain.transitions, from->chain.transitions, states * states * sizeof(double));
    memcpy(to->covariances, from->covariances, states * ub_coupling_area(from) * sizeof(double));
    memcpy(to->typical, from->typical, n * sizeof(double));
    memcpy(to->occupancy, from->occupancy, sizeof to->occupancy);
}

ub_coupling ub_coupling_copy(ub_arena *arena, const ub_coupling *from) {
    ub_coupling copy = ub_coupling_create(arena, from->n, from->full, from->capacity, from->metric);
    if (!arena->failed) {
        ub_coupling_assign(&copy, from);
    }
    return copy;
}

size_t ub_coupling_order(const ub_coupling *coupling) {
    size_t order = 0;
    for (size_t i = 0; i < coupling->n; i++) {
        order = ub_max(order, coupling->orders[i]);
    }
    return order;
}

size_t ub_coupling_freedoms(const ub_coupling *coupling) {
    const size_t states = coupling->chain.states;
    size_t count = states * (states - 1 + (ub_coupling_area(coupling) + coupling->n) / 2);
    for (size_t i = 0; i < coupling->n; i++) {
        count += coupling->orders[i];
    }
    return count;
}

double ub_coupling_factor(const ub_coupling *coupling, double *covariance) {
    const size_t n = coupling->n;
    if (coupling->full) {
        return ub_cholesky(n, covariance) ? ub_cholesky_log_det(n, covariance) : NAN;
    }
    double log_det = 0;
    for (size_t i = 0; i < n; i++) {
        log_det += covariance[i] > 0 ? log(covariance[i]) : NAN;
        covariance[i] = sqrt(covariance[i]);
    }
    return log_det;
}

bool ub_coupling_invert(const ub_coupling *coupling, double *precisions, double *log_dets) {
    const size_t area = ub_coupling_area(coupling);
    memcpy(precisions, coupling->covariances, coupling->chain.states * area * sizeof(double));
    bool positive = true;
    for (size_t k = 0; k < coupling->chain.states && positive; k++) {
        double *precision = precisions + k * area;
        if (coupling->full) {
            positive = ub_invert_symmetric(coupling->n, precision, &log_dets[k]);
        } else {
            log_dets[k] = ub_coupling_factor(coupling, precision);
            for (size_t i = 0; i < area; i++) {
                precision[i] = 1 / coupling->covariances[k * area + i];
            }
        }
        positive = positive && isfinite(log_dets[k]);
    }
    return positive;
}

void ub_source_covariance(const ub_coupling *coupling, double *scratch, double *covariance) {
    const size_t n = coupling->n;
    ub_multiply(UB_NN, n, n, n, coupling->unmixing, coupling->metric, scratch);
    ub_multiply(UB_NT, n, n, n, scratch, coupling->unmixing, covariance);
}

void ub_scale_innovation(const ub_coupling *coupling, size_t i, double factor) {
    const size_t n = coupling->n;
    for (size_t k = 0; k < coupling->chain.states; k++) {
        double *covariance = coupling->covariances + k * ub_coupling_area(coupling);
        for (size_t j = 0; coupling->full && j < n; j++) {
            covariance[i * n + j] *= factor;
            covariance[j * n + i] *= factor;
        }
        covariance[i] *= coupling->full ? 1 : factor * factor;
    }
    coupling->typical[i] *= factor * factor;
}

void ub_turn_covariances(const ub_coupling *coupling, const double *turn, double *scratch) {
    const size_t n = coupling->n;
    for (size_t k = 0; k < coupling->chain.states; k++) {
        double *covariance = coupling->covariances + k * n * n;
        ub_multiply(UB_NN, n, n, n, turn, covariance, scratch);
        ub_multiply(UB_NT, n, n, n, scratch, turn, covariance);
        ub_mirror_lower(n, covariance);
    }
}

void ub_coupling_normalise(const ub_coupling *coupling, double *scratch) {
    const size_t n = coupling->n;
    ub_source_covariance(coupling, scratch + n * n, scratch);
    for (size_t i = 0; i < n; i++) {
        const double factor = 1 / sqrt(fmax(scratch[i * n + i], 1e-300));
        ub_scale(n, factor, coupling->unmixing + i * n);
        ub_scale_innovation(coupling, i, factor);
        double sum = 0;
        double samples = 0;
        for (size_t k = 0; k < coupling->chain.states; k++) {
            const double weight = coupling->occupancy[k] + UB_COVARIANCE_PRIOR;
            sum += weight * coupling->covariances[ub_own_entry(coupling, k, i)];
            samples += weight;
        }
        coupling->typical[i] = sum / samples;
    }
}

double ub_dither_variance(const ub_coupling *coupling, size_t i) {
    const double *taps = coupling->taps + i * UB_TAPS;
    return UB_DITHER * ub_dot(coupling->orders[i] + 1, taps, taps);
}

static double prior_scatter(const ub_coupling *coupling, size_t i) {
    return UB_COVARIANCE_PRIOR * PRIOR_VARIANCE * coupling->typical[i];
}

void ub_pad_scatter(const ub_coupling *coupling, const double *occupancy, const double *scatter,
                    double *padded) {
    const size_t states = coupling->chain.states;
    memcpy(padded, scatter, states * ub_coupling_area(coupling) * sizeof(double));
    for (size_t i = 0; i < coupling->n; i++) {
        const double dither = ub_dither_variance(coupling, i);
        for (size_t k = 0; k < states; k++) {
            padded[ub_own_entry(coupling, k, i)] +=
                occupancy[k] * dither + prior_scatter(coupling, i);
        }
    }
}

void ub_update_covariances(ub_coupling *coupling, const double *occupancy, const double *padded) {
    const size_t area = ub_coupling_area(coupling);
    for (size_t k = 0; k < coupling->chain.states; k++) {
        coupling->occupancy[k] = occupancy[k];
        memcpy(coupling->covariances + k * area, padded + k * area, area * sizeof(double));
        ub_scale(area, 1 / (occupancy[k] + UB_COVARIANCE_PRIOR), coupling->covariances + k * area);
    }
}

void ub_update_transitions(const ub_coupling *coupling, const double *counts) {
    const size_t states = coupling->chain.states;
    for (size_t k = 0; k < states; k++) {
        double *row = coupling->chain.transitions + k * states;
        double total = 0;
        for (size_t j = 0; j < states; j++) {
            row[j] = counts[k * states + j] + PRIOR_TRANSITIONS / (double)states;
            total += row[j];
        }
        ub_scale(states, 1 / total, row);
    }
}

double ub_states_log_prior(const ub_coupling *coupling, const double *precisions,
                           const double *log_dets) {
    const size_t states = coupling->chain.states;
    double prior = 0;
    for (size_t k = 0; k < states; k++) {
        prior -= 0.5 * UB_COVARIANCE_PRIOR * log_dets[k];
        for (size_t i = 0; i < coupling->n; i++) {
            prior -= 0.5 * prior_scatter(coupling, i) * precisions[ub_own_entry(coupling, k, i)];
        }
    }
    for (size_t i = 0; i < states * states; i++) {
        prior +=
            PRIOR_TRANSITIONS / (double)states * log(fmax(coupling->chain.transitions[i], 1e-12));
    }
    return prior;
}

double ub_unmixing_log_prior(const ub_coupling *coupling, double *scratch) {
    const size_t n = coupling->n;
    if (!coupling->full) {
        return 0;
    }
    ub_source_covariance(coupling, scratch + n * n, scratch);
    double log_det = 0;
    for (size_t i = 0; i < n; i++) {
        log_det -= log(scratch[i * n + i]);
    }
    return 0.5 * UB_CORRELATION_PRIOR * (log_det + ub_coupling_factor(coupling, scratch));
}
