#include "factorial/search/start.h"

#include <math.h>
#include <string.h>

#include "base/linalg.h"
#include "factorial/joint/product_chain.h"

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
    const double square =
        ub_column_product(problem.constraints->metric, estimate, candidate, candidate);
    double least = square;
    for (size_t j = earlier - ub_min(earlier, RIVALS); j < earlier; j++) {
        const double own = ub_column_reach(problem.constraints->metric, estimate, j);
        const double both = ub_column_product(problem.constraints->metric, estimate,
                                              estimate->mixing + j, candidate);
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

/* Sizes a column that was drawn: to its share of the data, or for a jump to one step of its source.
 */
static void size_column(ub_factorial_problem problem, ub_start_kind kind,
                        const ub_estimate *estimate, size_t j) {
    const unbraid_source source = ub_estimate_source(estimate, j);
    const double reach =
        SOURCE_SHARE * fmin(1, (double)estimate->channels / (double)estimate->sources);
    ub_scale_column(estimate, j,
                    kind == UB_START_JUMPS && source.chain.states > 1
                        ? 1 / (source.means[1] - source.means[0])
                        : sqrt(reach / ub_column_reach(problem.constraints->metric, estimate, j)));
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
