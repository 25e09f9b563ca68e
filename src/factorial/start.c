#include "factorial/start.h"

#include <math.h>
#include <string.h>

#include "base/linalg.h"
#include "chain/chain.h"

/* The share of the data's variance that a random start gives to its sources. The noise gets the
 * rest, which keeps the first posteriors soft enough for EM to move. */
static const double SOURCE_SHARE = 0.8;

/* Samples that are looked at for each column, and the earlier columns that they are held against:
 * as many as exact inference can have. */
enum { CANDIDATES = 24, RIVALS = UB_MAX_CHAINS };

void ub_shape_source(const unbraid_source *source, ub_start_kind kind, ub_random *random) {
    const size_t states = source->chain.states;
    ub_make_sticky(&source->chain, NULL, kind == UB_START_JUMPS ? 0.9 : 0.5);
    for (size_t k = 0; k < states; k++) {
        const double rank = ((double)k + 0.4 * ub_uniform(random)) / (double)states;
        source->means[k] = kind == UB_START_SCALES ? 0 : rank;
        source->variances[k] =
            kind == UB_START_SCALES ? pow(1000, rank) : 0.04 / (double)(states * states);
    }
    const ub_source_moments moments = ub_moments_of(source);
    ub_source_transform(source, 1 / sqrt(moments.variance), -moments.mean / sqrt(moments.variance));
}

/* Writes a sample, or the jump into it, to a column of a matrix like the mixing. */
static void read_column(ub_factorial_problem problem, size_t t, bool jump, size_t columns,
                        double *column) {
    const ub_observed *observed = problem.observed;
    const size_t m = observed->channels;
    const bool joined = jump && !observed->starts[t] && ub_observed_complete(observed, t) &&
                        ub_observed_complete(observed, t - 1);
    for (size_t c = 0; c < m; c++) {
        const double before = joined ? observed->values[(t - 1) * m + c] : 0;
        column[c * columns] = jump && !joined ? 0 : observed->values[t * m + c] - before;
    }
}

/* The sample with the largest jump in a random run. */
static size_t find_jump(const ub_observed *observed, ub_random *random) {
    const size_t m = observed->channels;
    const size_t run = (size_t)16 << ub_random_bits(random) % 5;
    const size_t first = ub_random_bits(random) % observed->samples;
    size_t best = first;
    double largest = 0;
    for (size_t t = first + 1; t < ub_min(first + run, observed->samples); t++) {
        double square = 0;
        for (size_t c = 0; c < m && !observed->starts[t]; c++) {
            square += pow(observed->values[t * m + c] - observed->values[(t - 1) * m + c], 2);
        }
        best = square > largest ? t : best;
        largest = fmax(square, largest);
    }
    return best;
}

/* How much of a candidate lies away from the nearest earlier column: in direction, or for a jump
 * in size too. */
static double novelty(ub_factorial_problem problem, const ub_estimate *estimate, size_t earlier,
                      bool jump, const double *candidate) {
    const size_t columns = estimate->sources + 1;
    const double square = ub_column_product(problem.rules, estimate, candidate, candidate, columns);
    double least = square;
    for (size_t j = earlier - ub_min(earlier, RIVALS); j < earlier; j++) {
        const double *column = estimate->mixing + j;
        const double own = ub_column_product(problem.rules, estimate, column, column, columns);
        const double both = ub_column_product(problem.rules, estimate, column, candidate, columns);
        least = fmin(least, jump ? square + own - 2 * fabs(both) : square - both * both / own);
    }
    return fmax(least, 0) + 1e-6 * square;
}

/* Draws a sample in proportion to its novelty, as k-means++ draws its centres. */
static void draw_column(ub_factorial_problem problem, bool jump, ub_random *random,
                        const ub_estimate *estimate, size_t j, double *scratch) {
    const size_t columns = estimate->sources + 1;
    size_t samples[CANDIDATES];
    double weights[CANDIDATES];
    for (size_t i = 0; i < CANDIDATES; i++) {
        samples[i] = jump ? find_jump(problem.observed, random)
                          : ub_random_bits(random) % problem.observed->samples;
        read_column(problem, samples[i], jump, columns, scratch);
        weights[i] = novelty(problem, estimate, j, jump, scratch);
    }
    double *column = estimate->mixing + j;
    read_column(problem, samples[ub_categorical(random, weights, CANDIDATES)], jump, columns,
                column);
    const double sign = ub_uniform(random) < 0.5 ? -1 : 1;
    for (size_t c = 0; c < estimate->channels; c++) {
        column[c * columns] = sign * column[c * columns] + 1e-5 * ub_gaussian(random);
    }
}

static void scale_column(const ub_estimate *estimate, size_t j, double factor) {
    for (size_t c = 0; c < estimate->channels; c++) {
        estimate->mixing[c * (estimate->sources + 1) + j] *= factor;
    }
}

static double reach_of(ub_factorial_problem problem, const ub_estimate *estimate, size_t j) {
    const double *column = estimate->mixing + j;
    return ub_column_product(problem.rules, estimate, column, column, estimate->sources + 1);
}

/* Sizes a column that was drawn: to its share of the data, or for a jump to one step of its source.
 */
static void size_column(ub_factorial_problem problem, ub_start_kind kind,
                        const ub_estimate *estimate, size_t j) {
    const unbraid_source source = ub_estimate_source(estimate, j);
    const double reach =
        SOURCE_SHARE * fmin(1, (double)estimate->channels / (double)estimate->sources);
    scale_column(estimate, j,
                 kind == UB_START_JUMPS && source.chain.states > 1
                     ? 1 / (source.means[1] - source.means[0])
                     : sqrt(reach / reach_of(problem, estimate, j)));
}

void ub_start_by_chance(ub_factorial_problem problem, ub_start_kind kind, ub_random *random,
                        const ub_estimate *estimate, double *scratch) {
    const size_t m = estimate->channels;
    const size_t n = estimate->sources;
    const bool jumps = kind == UB_START_JUMPS;
    for (size_t j = 0; j < n; j++) {
        const unbraid_source source = ub_estimate_source(estimate, j);
        ub_shape_source(&source, kind, random);
        draw_column(problem, jumps, random, estimate, j, scratch);
    }
    for (size_t j = 0; j < n; j++) {
        size_column(problem, kind, estimate, j);
    }
    memcpy(estimate->noise, problem.observed->covariance, m * m * sizeof(double));
    ub_scale(m * m,
             m > n   ? 1 - SOURCE_SHARE / 2
             : jumps ? 0.05
                     : 1 - SOURCE_SHARE,
             estimate->noise);
    ub_start_conform(problem, estimate, scratch);
}

void ub_start_mutate(ub_factorial_problem problem, ub_start_kind kind, ub_random *random,
                     const ub_estimate *estimate, double *scratch) {
    const size_t m = estimate->channels;
    for (size_t count = 1 + ub_random_bits(random) % 2; count > 0; count--) {
        const size_t j = ub_random_bits(random) % estimate->sources;
        const unbraid_source source = ub_estimate_source(estimate, j);
        ub_shape_source(&source, kind, random);
        draw_column(problem, kind == UB_START_JUMPS, random, estimate, j, scratch);
        size_column(problem, kind, estimate, j);
    }
    ub_add_scaled(m * m, 0.1 * pow(0.01, ub_uniform(random)), problem.observed->covariance,
                  estimate->noise);
    ub_start_conform(problem, estimate, scratch);
}

static double range_of(size_t count, const double *values) {
    double low = values[0];
    double high = values[0];
    for (size_t k = 1; k < count; k++) {
        low = fmin(low, values[k]);
        high = fmax(high, values[k]);
    }
    return high - low;
}

/* Returns by what factor that made the source larger. */
static double take_over_source(const unbraid_source *source, const unbraid_source *given) {
    const size_t states = source->chain.states;
    const double before = sqrt(ub_moments_of(source).variance);
    double gain = 1;
    if (given->variances != NULL) {
        gain = sqrt(given->variances[states - 1] / source->variances[states - 1]);
    } else if (given->means != NULL && range_of(states, given->means) > 0) {
        gain = range_of(states, given->means) / fmax(range_of(states, source->means), 3 * before);
    }
    ub_source_transform(source, gain, 0);
    ub_source_overlay(source, given);
    return given->means != NULL || given->variances != NULL
               ? sqrt(ub_moments_of(source).variance) / before
               : 1;
}

static const unbraid_source *given_source(ub_factorial_problem problem, size_t j) {
    static const unbraid_source nothing = {0};
    return problem.given->source != NULL ? &problem.given->source[j] : &nothing;
}

/* Moves the mean, or if that is given the sources that are not, to where the data lie. */
static void match_mean(ub_factorial_problem problem, const ub_estimate *estimate, double *scratch) {
    enum { ROUNDS = 4 };
    const size_t m = estimate->channels;
    const size_t n = estimate->sources;
    double *means = scratch + m * (n + 1);
    double *gap = scratch;
    for (size_t j = 0; j < n; j++) {
        const unbraid_source source = ub_estimate_source(estimate, j);
        means[j] = ub_moments_of(&source).mean;
    }
    means[n] = 1;
    ub_dgemm(UB_NN, m, 1, n + 1, -1, estimate->mixing, n + 1, means, 1, 0, gap, n + 1);
    for (size_t c = 0; problem.given->mean == NULL && c < m; c++) {
        estimate->mixing[c * (n + 1) + n] += gap[c * (n + 1)];
    }
    for (size_t i = 0; problem.given->mean != NULL && i < ROUNDS * n; i++) {
        const size_t j = i % n;
        const double reach = reach_of(problem, estimate, j);
        if (given_source(problem, j)->means == NULL && reach > 0) {
            const unbraid_source source = ub_estimate_source(estimate, j);
            const double shift =
                ub_column_product(problem.rules, estimate, estimate->mixing + j, gap, n + 1) /
                reach;
            ub_source_transform(&source, 1, shift);
            for (size_t c = 0; c < m; c++) {
                gap[c * (n + 1)] -= shift * estimate->mixing[c * (n + 1) + j];
            }
        }
    }
}

void ub_start_conform(ub_factorial_problem problem, const ub_estimate *estimate, double *scratch) {
    const size_t n = estimate->sources;
    double *reaches = scratch;
    for (size_t j = 0; j < n; j++) {
        const unbraid_source source = ub_estimate_source(estimate, j);
        scale_column(estimate, j, 1 / take_over_source(&source, given_source(problem, j)));
        reaches[j] = reach_of(problem, estimate, j);
    }
    ub_estimate_import(estimate, problem.observed, problem.given);
    for (size_t j = 0; problem.given->mixing != NULL && j < n; j++) {
        const unbraid_source source = ub_estimate_source(estimate, j);
        const double reach = reach_of(problem, estimate, j);
        const unbraid_source *given = given_source(problem, j);
        if (given->means == NULL && given->variances == NULL && reach > 0) {
            ub_source_transform(&source, sqrt(reaches[j] / reach), 0);
        }
    }
    if (!problem.rules->hold_noise) {
        ub_constrain_noise(problem.rules, estimate->channels, estimate->noise);
    }
    match_mean(problem, estimate, scratch);
}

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
