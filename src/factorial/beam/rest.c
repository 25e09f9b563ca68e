#include "factorial/beam/rest.h"

#include <math.h>
#include <string.h>

#include "base/linalg.h"
#include "chain/priors.h"
#include "model/model.h"

/* A home's steps span about 1 : 3,000. Seven Gaussians, each four times as wide as the last, cover
 * that with a smooth tail. */
enum { STATES = 8 };

/* The largest of some hundred jumps lies about three deviations out. */
static const double LARGEST_DEVIATIONS = 3;

/* EM starts with the widest steps this much rarer than the quietest. It raises that at once if the
 * total has such jumps, but would not lower it: a rest that often jumps hides the appliances. */
static const double RARITY = 1e-3;
static const double STAY = 0.5;

/* With nothing else on, the rest's deviation is this share of a quiet step: too small to count. */
static const double IDLE = 0.1;

/* A level is where a twentieth of the values lie closest together. If it holds a third of them,
 * that is 0.4 deviations wide, so eight such widths reach three deviations out. */
enum { LEVELS = 3, PEAK_PARTS = 20, PEAK_WIDTHS = 8 };

unbraid_status ub_measure_total(const ub_observed *observed, ub_total_sizes *sizes,
                                unbraid_error *error) {
    ub_arena arena = {0};
    double *steps = UB_NEW(&arena, observed->samples, double);
    if (steps == NULL) {
        return UB_NO_MEMORY(error);
    }
    const double unit = observed->unit[0];
    size_t count = 0;
    double least = INFINITY;
    double before = NAN;
    for (size_t t = 0; t < observed->samples; t++) {
        if (ub_observed_complete(observed, t)) {
            steps[count] = unit * fabs(observed->values[t] - before);
            count += steps[count] > 0;
            before = observed->values[t];
            least = fmin(least, before);
        }
    }
    ub_sort(count, steps);
    *sizes = (ub_total_sizes){.least = observed->centre[0] + unit * least,
                              .quiet = count > 0 ? steps[count / 4] : unit,
                              .largest = count > 0 ? steps[count - 1] : unit};
    ub_release(&arena);
    return UNBRAID_OK;
}

void ub_make_rest(ub_arena *arena, ub_total_sizes sizes, double gain, unbraid_source *rest) {
    const size_t states = rest->chain.states > 0 ? rest->chain.states : STATES;
    const size_t walks = ub_max(states - 1, 1);
    ub_source_allocate(arena, rest, states, 1);
    if (arena->failed) {
        return;
    }
    const double span = sizes.largest / LARGEST_DEVIATIONS / sizes.quiet;
    double total = 0;
    for (size_t k = 0; k < states; k++) {
        const double rank = k >= walks ? 0 : walks > 1 ? (double)k / (double)(walks - 1) : 1;
        rest->filters[k] = k < walks;
        rest->variances[k] = pow(sizes.quiet * (k < walks ? pow(span, rank) : IDLE) / gain, 2);
        rest->chain.initial[k] = pow(RARITY, rank);
        total += rest->chain.initial[k];
    }
    rest->shared_filter = false;
    ub_scale(states, 1 / total, rest->chain.initial);
    ub_make_sticky(&rest->chain, rest->chain.initial, STAY);
}

void ub_add_levels(ub_arena *arena, double quiet, size_t count, double *values,
                   unbraid_source *rest) {
    const size_t peak = count / PEAK_PARTS;
    double means[LEVELS];
    double reaches[LEVELS];
    size_t found = 0;
    ub_sort(count, values);
    for (; found < LEVELS && peak > 0 && count > peak; found++) {
        size_t best = 0;
        for (size_t i = 1; i + peak < count; i++) {
            best = values[i + peak] - values[i] < values[best + peak] - values[best] ? i : best;
        }
        means[found] = values[best + peak / 2];
        reaches[found] = PEAK_WIDTHS * fmax(values[best + peak] - values[best], quiet);
        size_t kept = 0;
        for (size_t i = 0; i < count; i++) {
            values[kept] = values[i];
            kept += fabs(values[i] - means[found]) > reaches[found];
        }
        count = kept;
    }
    const unbraid_source old = *rest;
    const size_t first = old.chain.states;
    ub_source_allocate(arena, rest, first + found, 1);
    if (arena->failed) {
        return;
    }
    rest->shared_filter = false;
    memcpy(rest->filters, old.filters, first * sizeof(double));
    memcpy(rest->variances, old.variances, first * sizeof(double));
    memcpy(rest->chain.initial, old.chain.initial, first * sizeof(double));
    for (size_t i = 0; i < found; i++) {
        rest->means[first + i] = means[i];
        rest->variances[first + i] = pow(reaches[i] / LARGEST_DEVIATIONS, 2);
        rest->chain.initial[first + i] = 1.0 / PEAK_PARTS;
    }
    ub_scale(first + found, 1 / (1 + (double)found / PEAK_PARTS), rest->chain.initial);
    ub_make_sticky(&rest->chain, rest->chain.initial, STAY);
}
