#include "scores/source_coordinates.h"

#include <math.h>
#include <string.h>

#include "base/linalg.h"
#include "chain/priors.h"
#include "chain/regression.h"
#include "scores/states.h"

static size_t filter_of(const ub_source *source, size_t state) {
    return source->shared_filter ? 0 : state;
}

ub_source_coordinates ub_source_coordinates_create(ub_arena *arena, const ub_source *source,
                                                   bool centred, ub_parts held) {
    const size_t order = held.filters ? 0 : source->order;
    const size_t filters = ub_source_filters(source);
    return (ub_source_coordinates){.means = held.states || centred ? 0 : source->states,
                                   .variances = held.states ? 0 : source->states,
                                   .filters = filters * order,
                                   .inverse_curvatures = UB_NEW(arena, 2 * source->states, double),
                                   .lag_means = UB_NEW(arena, source->states * order, double),
                                   .grams = UB_NEW(arena, filters * order * order, double),
                                   .factors = UB_NEW(arena, filters * order * order, double),
                                   .weights = UB_NEW(arena, filters, double)};
}

void ub_source_move(const ub_source_coordinates *coordinates, const double *step,
                    const ub_source *source) {
    const double *filters = step + coordinates->means + coordinates->variances;
    ub_add_scaled(coordinates->means, 1, step, source->means);
    for (size_t k = 0; k < coordinates->variances; k++) {
        source->variances[k] *= ub_limited_factor(step[coordinates->means + k]);
    }
    for (size_t k = 0; coordinates->filters > 0 && k < source->states; k++) {
        ub_add_scaled(source->order, 1, filters + filter_of(source, k) * source->order,
                      source->filters + k * source->order);
    }
}

double ub_source_add_priors(const ub_source_coordinates *coordinates, const ub_source *source,
                            ub_source_sums sums) {
    const double peak = UB_VARIANCE_PRIOR_SHARE * source->typical_variance;
    ub_add_scaled(coordinates->filters, -UB_FILTER_PRIOR, source->filters, sums.filter_pull);
    double prior =
        -UB_FILTER_PRIOR / 2 * ub_dot(coordinates->filters, source->filters, source->filters);
    for (size_t k = 0; k < source->states; k++) {
        const double precision = 1 / source->variances[k];
        sums.misfit[k] += precision * (sums.occupancy[k] * ub_dithered(source, k) +
                                       UB_VARIANCE_PRIOR_SAMPLES * peak);
        ub_add_scaled(source->order, -sums.occupancy[k] * source->dither * precision,
                      source->filters + k * source->order,
                      sums.filter_pull + filter_of(source, k) * source->order);
        prior += coordinates->variances > 0 ? ub_variance_log_prior(source->variances[k], peak) : 0;
    }
    return prior;
}

void ub_source_gradient(const ub_source_coordinates *coordinates, ub_source_sums sums,
                        double *gradient) {
    double *variances = gradient + coordinates->means;
    memcpy(gradient, sums.pull, coordinates->means * sizeof *gradient);
    for (size_t k = 0; k < coordinates->variances; k++) {
        variances[k] = (sums.misfit[k] - sums.occupancy[k] - UB_VARIANCE_PRIOR_SAMPLES) / 2;
    }
    memcpy(variances + coordinates->variances, sums.filter_pull,
           coordinates->filters * sizeof *gradient);
}

static void measure_filters(const ub_source_coordinates *coordinates, const ub_source *source,
                            ub_source_sums sums) {
    const size_t order = source->order;
    const size_t filters = ub_source_filters(source);
    double weights[UNBRAID_MAX_STATES] = {0};
    double seen[UNBRAID_MAX_STATES] = {0};
    memcpy(coordinates->grams, sums.lag_grams, filters * order * order * sizeof(double));
    for (size_t k = 0; k < source->states; k++) {
        const double samples = sums.lag_counts[k] + UB_VARIANCE_PRIOR_SAMPLES;
        weights[filter_of(source, k)] += samples / source->variances[k];
        seen[filter_of(source, k)] += sums.lag_counts[k];
        double *means = coordinates->lag_means + k * order;
        double *gram = coordinates->grams + filter_of(source, k) * order * order;
        for (size_t l = 0; coordinates->means > 0 && l < order; l++) {
            means[l] = sums.lag_sums[k * order + l] / samples;
            ub_add_scaled(l + 1, -sums.lag_sums[k * order + l] / source->variances[k], means,
                          gram + l * order);
        }
    }
    for (size_t f = 0; f < filters; f++) {
        double *gram = coordinates->grams + f * order * order;
        ub_mirror_lower(order, gram);
        ub_scale(order * order, 1 / weights[f], gram);
        /* Where a state was hardly seen, the source's own power is a safe guess. */
        const double power =
            seen[f] < 2 * (double)order ? source->dither / UB_DITHER : source->dither;
        for (size_t l = 0; l < order; l++) {
            gram[l * order + l] += power + UB_FILTER_PRIOR / coordinates->weights[f];
        }
        ub_factor_gram(order, gram, coordinates->factors + f * order * order);
    }
}

void ub_source_measure(const ub_source_coordinates *coordinates, const ub_source *source,
                       ub_source_sums sums, bool lag_grams) {
    memset(coordinates->weights, 0, ub_source_filters(source) * sizeof(double));
    for (size_t k = 0; k < source->states; k++) {
        const double samples = sums.occupancy[k] + UB_VARIANCE_PRIOR_SAMPLES;
        coordinates->weights[filter_of(source, k)] += samples / source->variances[k];
        if (k < coordinates->means) {
            coordinates->inverse_curvatures[k] = source->variances[k] / samples;
        }
        coordinates->inverse_curvatures[coordinates->means + k] =
            2 / ub_logarithmic_mean(sums.misfit[k], samples);
    }
    if (lag_grams && coordinates->filters > 0) {
        measure_filters(coordinates, source, sums);
    }
}

/* Means and filters form one regression, solved by eliminating the means. */
void ub_source_precondition(const ub_source_coordinates *coordinates, const ub_source *source,
                            double *vector) {
    const size_t order = coordinates->filters > 0 ? source->order : 0;
    const size_t plain = coordinates->means + coordinates->variances;
    double *filters = vector + plain;
    for (size_t k = 0; k < coordinates->means; k++) {
        ub_add_scaled(order, -vector[k], coordinates->lag_means + k * order,
                      filters + filter_of(source, k) * order);
    }
    for (size_t f = 0; order > 0 && f < ub_source_filters(source); f++) {
        ub_cholesky_solve(order, coordinates->factors + f * order * order, 1, filters + f * order);
        ub_scale(order, 1 / coordinates->weights[f], filters + f * order);
    }
    for (size_t i = 0; i < plain; i++) {
        vector[i] *= coordinates->inverse_curvatures[i];
    }
    for (size_t k = 0; k < coordinates->means; k++) {
        vector[k] -= ub_dot(order, coordinates->lag_means + k * order,
                            filters + filter_of(source, k) * order);
    }
}
