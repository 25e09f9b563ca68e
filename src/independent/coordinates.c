#include "independent/coordinates.h"

#include <math.h>
#include <string.h>

#include "base/linalg.h"

/* Each state has seen this many samples of a hundredth of the typical variance. A state that holds
 * a few samples then cannot collapse, and one that holds thousands is hardly touched. */
static const double PRIOR_SAMPLES = 1;
static const double PRIOR_VARIANCE = 0.01;

/* Spread over each row of transitions. */
static const double PRIOR_TRANSITIONS = 0.5;

/* The precision of the prior on a filter coefficient, for states with hardly any samples. */
static const double PRIOR_FILTER = 0.1;

/* Where each kind of coordinate begins. */
typedef struct {
    size_t states, order;
    size_t rows; /* of logits */
    size_t variances, logits, filters, end;
} layout;

static layout layout_of(const ub_source *source) {
    layout at = {.states = source->parameters.chain.states, .order = source->parameters.order};
    at.rows = source->memoryless ? 1 : at.states;
    at.variances = at.states;
    at.logits = 2 * at.states;
    at.filters = at.logits + at.rows * at.states;
    at.end = at.filters + ub_source_filters(&source->parameters) * at.order;
    return at;
}

static size_t filter_of(const ub_source *source, size_t state) {
    return source->parameters.shared_filter ? 0 : state;
}

size_t ub_source_coordinates(const ub_source *source) {
    return layout_of(source).end;
}

size_t ub_source_freedoms(const ub_source *source) {
    return layout_of(source).end - layout_of(source).rows;
}

static void move_probabilities(size_t count, const double *from, const double *step, double *to) {
    double total = 0;
    for (size_t i = 0; i < count; i++) {
        to[i] = fmax(from[i], 1e-12) * exp(step[i]);
        total += to[i];
    }
    ub_scale(count, 1 / total, to);
}

void ub_source_move(const ub_source *source, const double *step, const ub_source *moved) {
    const layout at = layout_of(source);
    const size_t states = at.states;
    const unbraid_source *from = &source->parameters;
    const unbraid_source *to = &moved->parameters;
    memcpy(to->means, from->means, states * sizeof(double));
    memcpy(to->variances, from->variances, states * sizeof(double));
    memcpy(to->chain.initial, from->chain.initial, states * sizeof(double));
    memcpy(to->chain.transitions, from->chain.transitions, states * states * sizeof(double));
    memcpy(to->filters, from->filters, states * at.order * sizeof(double));
    for (size_t k = 0; step != NULL && k < states; k++) {
        double *row = to->chain.transitions + k * states;
        to->means[k] += step[k];
        to->variances[k] *= exp(step[at.variances + k]);
        ub_add_scaled(at.order, 1, step + at.filters + filter_of(source, k) * at.order,
                      to->filters + k * at.order);
        if (k < at.rows) {
            move_probabilities(states, row, step + at.logits + k * states, row);
        } else {
            memcpy(row, to->chain.transitions, states * sizeof *row);
        }
    }
    if (source->memoryless) {
        memcpy(to->chain.initial, to->chain.transitions, states * sizeof(double));
    }
}

/* The expected sum of squared innovations in a state, with dither and prior, over its variance. */
static double misfit_of(const ub_source *source, ub_source_sums sums, size_t state) {
    const unbraid_source *own = &source->parameters;
    const double *filter = own->filters + state * own->order;
    const double added =
        sums.occupancy[state] * source->dither * (1 + ub_dot(own->order, filter, filter)) +
        PRIOR_SAMPLES * PRIOR_VARIANCE * source->typical_variance;
    return sums.misfit[state] + added / own->variances[state];
}

/* Fills a row's expected counts with pseudo-counts, and returns their total. */
static double count_row(const ub_source *source, ub_source_sums sums, size_t row, double *counts) {
    const size_t states = source->parameters.chain.states;
    const double *seen = source->memoryless ? sums.occupancy : sums.counts + (1 + row) * states;
    double total = 0;
    for (size_t k = 0; k < states; k++) {
        counts[k] = seen[k] + PRIOR_TRANSITIONS / (double)states;
        total += counts[k];
    }
    return total;
}

double ub_source_gradient(const ub_source *source, ub_source_sums sums, double *gradient) {
    const layout at = layout_of(source);
    const unbraid_source *own = &source->parameters;
    double prior = 0;
    for (size_t i = 0; i < at.end - at.filters; i++) {
        gradient[at.filters + i] = sums.filter_pull[i] - PRIOR_FILTER * own->filters[i];
        prior -= 0.5 * PRIOR_FILTER * own->filters[i] * own->filters[i];
    }
    for (size_t k = 0; k < at.states; k++) {
        const double ratio = PRIOR_VARIANCE * source->typical_variance / own->variances[k];
        gradient[k] = sums.pull[k];
        gradient[at.variances + k] =
            0.5 * (misfit_of(source, sums, k) - sums.occupancy[k] - PRIOR_SAMPLES);
        prior += 0.5 * PRIOR_SAMPLES * (log(ratio) - ratio);
        ub_add_scaled(at.order, -sums.occupancy[k] * source->dither / own->variances[k],
                      own->filters + k * at.order,
                      gradient + at.filters + filter_of(source, k) * at.order);
    }
    for (size_t row = 0; row < at.rows; row++) {
        double *counts = gradient + at.logits + row * at.states;
        const double total = count_row(source, sums, row, counts);
        for (size_t k = 0; k < at.states; k++) {
            const double probability = fmax(own->chain.transitions[row * at.states + k], 1e-12);
            counts[k] -= total * probability;
            prior += PRIOR_TRANSITIONS / (double)at.states * log(probability);
        }
    }
    return prior;
}

ub_source_curvature ub_source_curvature_create(ub_arena *arena, const ub_source *source) {
    const layout at = layout_of(source);
    const size_t filters = ub_source_filters(&source->parameters);
    return (ub_source_curvature){.diagonal = UB_NEW(arena, at.filters, double),
                                 .lag_means = UB_NEW(arena, at.states * at.order, double),
                                 .grams = UB_NEW(arena, filters * at.order * at.order, double),
                                 .factors = UB_NEW(arena, filters * at.order * at.order, double),
                                 .weights = UB_NEW(arena, filters, double)};
}

/* (a - b) / log(a / b): a gradient of a - b over it is the step log(a / b) that EM takes. */
static double logarithmic_mean(double a, double b) {
    return fabs(a - b) < 1e-6 * b ? b : (a - b) / log(a / b);
}

static void factor_gram(size_t order, double *gram, double *factor) {
    /* The sums were made in single precision. More is added only if they are not positive. */
    double ridge = 3e-7;
    for (size_t attempt = 0; attempt < 8; attempt++) {
        for (size_t l = 0; l < order; l++) {
            gram[l * order + l] += ridge * fabs(gram[l * order + l]);
        }
        memcpy(factor, gram, order * order * sizeof *factor);
        if (ub_cholesky(order, factor)) {
            return;
        }
        ridge *= 10;
    }
    ub_identity(order, factor);
}

static void measure_filters(const ub_source *source, ub_source_sums sums,
                            const ub_source_curvature *curvature) {
    const unbraid_source *own = &source->parameters;
    const size_t order = own->order;
    const size_t filters = ub_source_filters(own);
    double weights[UNBRAID_MAX_STATES] = {0};
    double seen[UNBRAID_MAX_STATES] = {0};
    memcpy(curvature->grams, sums.lag_grams, filters * order * order * sizeof(double));
    for (size_t k = 0; k < own->chain.states; k++) {
        weights[filter_of(source, k)] += (sums.lag_counts[k] + PRIOR_SAMPLES) / own->variances[k];
        seen[filter_of(source, k)] += sums.lag_counts[k];
        double *means = curvature->lag_means + k * order;
        double *gram = curvature->grams + filter_of(source, k) * order * order;
        for (size_t l = 0; l < order; l++) {
            means[l] = sums.lag_sums[k * order + l] / (sums.lag_counts[k] + PRIOR_SAMPLES);
            ub_add_scaled(l + 1, -sums.lag_sums[k * order + l] / own->variances[k], means,
                          gram + l * order);
        }
    }
    for (size_t f = 0; f < filters; f++) {
        double *gram = curvature->grams + f * order * order;
        ub_mirror_lower(order, gram);
        ub_scale(order * order, 1 / weights[f], gram);
        for (size_t l = 0; l < order; l++) {
            /* Where a state was hardly seen, the source's own power is a safe guess. */
            gram[l * order + l] +=
                source->dither * (seen[f] < 2 * (double)order ? 1 / UB_DITHER : 1) +
                PRIOR_FILTER / curvature->weights[f];
        }
        factor_gram(order, gram, curvature->factors + f * order * order);
    }
}

void ub_source_measure(const ub_source *source, ub_source_sums sums, bool filter_curvature,
                       const ub_source_curvature *curvature) {
    const layout at = layout_of(source);
    const unbraid_source *own = &source->parameters;
    memset(curvature->weights, 0, ub_source_filters(own) * sizeof(double));
    for (size_t k = 0; k < at.states; k++) {
        const double samples = sums.occupancy[k] + PRIOR_SAMPLES;
        curvature->diagonal[k] = own->variances[k] / samples;
        curvature->diagonal[at.variances + k] =
            2 / logarithmic_mean(misfit_of(source, sums, k), samples);
        curvature->weights[filter_of(source, k)] += samples / own->variances[k];
    }
    for (size_t row = 0; row < at.rows; row++) {
        double *counts = curvature->diagonal + at.logits + row * at.states;
        const double total = count_row(source, sums, row, counts);
        for (size_t k = 0; k < at.states; k++) {
            const double probability = fmax(own->chain.transitions[row * at.states + k], 1e-12);
            counts[k] = 1 / logarithmic_mean(counts[k], total * probability);
        }
    }
    if (filter_curvature && at.order > 0) {
        measure_filters(source, sums, curvature);
    }
}

/* Means and filters form one regression, solved by eliminating the means. */
void ub_source_precondition(const ub_source *source, const ub_source_curvature *curvature,
                            double *vector) {
    const layout at = layout_of(source);
    const size_t order = at.order;
    double *filters = vector + at.filters;
    for (size_t k = 0; k < at.states; k++) {
        ub_add_scaled(order, -vector[k], curvature->lag_means + k * order,
                      filters + filter_of(source, k) * order);
    }
    for (size_t f = 0; order > 0 && f < ub_source_filters(&source->parameters); f++) {
        ub_cholesky_solve(order, curvature->factors + f * order * order, 1, filters + f * order);
        ub_scale(order, 1 / curvature->weights[f], filters + f * order);
    }
    for (size_t i = 0; i < at.filters; i++) {
        vector[i] *= curvature->diagonal[i];
    }
    for (size_t k = 0; order > 0 && k < at.states; k++) {
        vector[k] -=
            ub_dot(order, curvature->lag_means + k * order, filters + filter_of(source, k) * order);
    }
}

void ub_source_restrain(const ub_source *source, double *step) {
    const double longest = 4; /* a factor of 55 */
    const layout at = layout_of(source);
    for (size_t i = at.variances; i < at.filters; i++) {
        step[i] = fmin(fmax(step[i], -longest), longest);
    }
}
