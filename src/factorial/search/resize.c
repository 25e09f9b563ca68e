/* Starts with one state more or less, by splitting and merging. */
#include <math.h>
#include <string.h>

#include "chain/chain.h"
#include "factorial/search/start.h"

/* The log of how much wider a state is than the narrowest that matters. */
static double log_width(double variance, double source_variance) {
    return log(1 + variance / (1e-3 * source_variance));
}

/* The state that is widest for its share. */
static size_t widest_state(const unbraid_source *source, const double *shares, double whole) {
    size_t widest = 0;
    for (size_t k = 1; k < source->chain.states; k++) {
        if (sqrt(shares[k]) * log_width(source->variances[k], whole) >
            sqrt(shares[widest]) * log_width(source->variances[widest], whole)) {
            widest = k;
        }
    }
    return widest;
}

/* Halves that state, both by mean and by variance. */
static void split_state(const unbraid_source *from, const double *shares,
                        const unbraid_source *to) {
    const size_t states = from->chain.states;
    const double whole = ub_moments_of(from).variance;
    const size_t widest = widest_state(from, shares, whole);
    for (size_t i = 0; i <= states; i++) {
        const size_t old = i < states ? i : widest;
        const double side = old != widest ? 0 : i < states ? -1 : 1;
        to->means[i] = from->means[old] + 0.5 * side * sqrt(from->variances[old] + 0.01 * whole);
        to->variances[i] = from->variances[old] * (old != widest ? 1 : 0.75 + 0.25 * side);
        to->chain.initial[i] = from->chain.initial[old] / (old != widest ? 1 : 2);
        for (size_t k = 0; k <= states; k++) {
            const size_t next = k < states ? k : widest;
            const double part = next != widest ? 1 : old != widest ? 0.5 : i == k ? 0.7 : 0.3;
            to->chain.transitions[i * (states + 1) + k] =
                part * from->chain.transitions[old * states + next];
        }
    }
}

static double merged_variance(const unbraid_source *source, const double *shares, size_t a,
                              size_t b) {
    const double part = shares[a] / (shares[a] + shares[b]);
    return part * source->variances[a] + (1 - part) * source->variances[b] +
           part * (1 - part) * pow(source->means[a] - source->means[b], 2);
}

/* Joins the two states whose union loses the least (Runnalls' bound). */
static void merge_states(const unbraid_source *from, const double *shares,
                         const unbraid_source *to) {
    const size_t states = from->chain.states;
    const double whole = ub_moments_of(from).variance;
    size_t kept = 0;
    size_t gone = 1;
    double least = INFINITY;
    for (size_t b = 1; b < states; b++) {
        for (size_t a = 0; a < b; a++) {
            const double width = log_width(merged_variance(from, shares, a, b), whole);
            const double loss = shares[a] * (width - log_width(from->variances[a], whole)) +
                                shares[b] * (width - log_width(from->variances[b], whole));
            if (loss < least) {
                least = loss;
                kept = a;
                gone = b;
            }
        }
    }
    for (size_t i = 0; i < states; i++) {
        const size_t row = i == gone ? kept : i - (i > gone);
        const double part = row == kept ? shares[i] / (shares[kept] + shares[gone]) : 1;
        to->means[row] += part * from->means[i];
        to->variances[row] =
            row == kept ? merged_variance(from, shares, kept, gone) : from->variances[i];
        to->chain.initial[row] += from->chain.initial[i];
        for (size_t k = 0; k < states; k++) {
            to->chain.transitions[row * (states - 1) + (k == gone ? kept : k - (k > gone))] +=
                part * from->chain.transitions[i * states + k];
        }
    }
}

ub_estimate ub_start_resized(ub_arena *arena, const ub_estimate *estimate, size_t source,
                             int change) {
    const size_t m = estimate->channels;
    const size_t n = estimate->sources;
    size_t *states = UB_NEW(arena, n, size_t);
    if (states == NULL) {
        return (ub_estimate){0};
    }
    for (size_t j = 0; j < n; j++) {
        states[j] = estimate->source[j].states + (size_t)(j == source ? change : 0);
    }
    const ub_estimate resized = ub_estimate_create(arena, m, n, states);
    if (arena->failed) {
        return resized;
    }
    memcpy(resized.mixing, estimate->mixing, m * (n + 1) * sizeof(double));
    memcpy(resized.noise, estimate->noise, m * m * sizeof(double));
    for (size_t j = 0; j < n; j++) {
        const unbraid_source from = ub_estimate_source(estimate, j);
        const unbraid_source to = ub_estimate_source(&resized, j);
        double shares[UNBRAID_MAX_STATES];
        ub_chain_stationary(&from.chain, shares);
        if (j == source) {
            (change > 0 ? split_state : merge_states)(&from, shares, &to);
        } else {
            ub_source_overlay(&to, &from);
        }
    }
    return resized;
}
