#include "independent/order.h"

#include <math.h>
#include <string.h>

#include "base/linalg.h"
#include "model/model.h"

/* A weighted regression on the lags: with a filter a, the misfit is at_zero - 2 a'target + a'gram
 * a. */
typedef struct {
    double samples, misfit; /* the latter at the filters of the pass */
    double at_zero;
    double *gram, *target;
    double *factor, *parts; /* gram = factor factor', and parts = factor^-1 target */
} regression;

static double misfit_at(const regression *own, size_t width, const double *filter) {
    double misfit = own->at_zero;
    for (size_t l = 0; l < width; l++) {
        misfit += filter[l] * (ub_dot(width, own->gram + l * width, filter) - 2 * own->target[l]);
    }
    return misfit;
}

static void describe_state(const ub_estimator *estimator, size_t state, regression *own) {
    const ub_strand *strand = estimator->strands;
    const unbraid_source *source = &strand->current.parameters;
    const size_t width = source->order;
    const size_t states = source->chain.states;
    const double *gradient = estimator->lbfgs.gradient;
    const double *pull = gradient + estimator->lbfgs.size - (states - state) * width;
    const double *filter = source->filters + state * width;
    own->samples = source->variances[state] / strand->curvature.diagonal[state];
    own->misfit = own->samples + 2 * gradient[states + state] -
                  gradient[state] * gradient[state] * strand->curvature.diagonal[state];
    own->misfit = fmax(own->misfit, 1e-6 * own->samples);
    ub_add_scaled(width * width, strand->curvature.weights[state],
                  strand->curvature.grams + state * width * width, own->gram);
    for (size_t l = 0; l < width; l++) {
        own->target[l] = pull[l] -
                         gradient[state] * strand->curvature.lag_means[state * width + l] +
                         ub_dot(width, own->gram + l * width, filter);
    }
    own->at_zero = own->misfit - misfit_at(own, width, filter);
}

static void factorise(const regression *own, size_t width) {
    memcpy(own->factor, own->gram, width * width * sizeof(double));
    const bool definite = ub_cholesky(width, own->factor);
    if (!definite) {
        ub_identity(width, own->factor);
    }
    for (size_t l = 0; definite && l < width; l++) {
        own->parts[l] = (own->target[l] - ub_dot(l, own->factor + l * width, own->parts)) /
                        own->factor[l * width + l];
    }
}

/* The log-likelihood that the best filter of this order gains, once the variance follows. */
static double gain_at(const regression *own, size_t order) {
    const double misfit = own->at_zero - ub_dot(order, own->parts, own->parts);
    return -own->samples / 2 * log(fmax(misfit / own->misfit, 1e-7));
}

static void solve(const regression *own, size_t width, size_t order, double *filter) {
    memset(filter, 0, width * sizeof *filter);
    for (size_t l = order; l-- > 0;) {
        double rest = own->parts[l];
        for (size_t m = l + 1; m < order; m++) {
            rest -= own->factor[m * width + l] * filter[m];
        }
        filter[l] = rest / own->factor[l * width + l];
    }
}

/* `regressions` holds the states', then the one that they share. */
static void pick(const regression *regressions, size_t states, ub_order_range range,
                 unbraid_source *sizes) {
    double best = -INFINITY;
    sizes->order = range.least;
    sizes->shared_filter = true;
    for (size_t order = range.least; order <= range.most; order++) {
        const double shared = gain_at(&regressions[states], order) - range.penalty * (double)order;
        double separate = states > 1 && order > 0 && order <= range.most_per_state ? 0 : -INFINITY;
        for (size_t k = 0; k < states; k++) {
            separate += gain_at(&regressions[k], order) - range.penalty * (double)order;
        }
        if (fmax(shared, separate) > best) {
            best = fmax(shared, separate);
            sizes->order = order;
            sizes->shared_filter = shared >= separate;
        }
    }
}

static void refit_states(const ub_estimator *estimator, const regression *regressions,
                         const unbraid_source *chosen) {
    const ub_strand *strand = estimator->strands;
    const unbraid_source *wide = &strand->current.parameters;
    const size_t width = wide->order;
    const size_t states = wide->chain.states;
    for (size_t k = 0; k < states; k++) {
        double filter[UNBRAID_MAX_ORDER];
        const double *lag_means = strand->curvature.lag_means + k * width;
        solve(&regressions[chosen->shared_filter ? states : k], width, chosen->order, filter);
        memcpy(chosen->filters + k * chosen->order, filter, chosen->order * sizeof *filter);
        chosen->means[k] += estimator->lbfgs.gradient[k] * strand->curvature.diagonal[k] +
                            ub_dot(width, lag_means, wide->filters + k * width) -
                            ub_dot(width, lag_means, filter);
        chosen->variances[k] *=
            fmax(misfit_at(&regressions[k], width, filter) / regressions[k].samples, 1e-7);
    }
}

static unbraid_status choose(ub_estimator *estimator, ub_order_range range, ub_arena *arena,
                             unbraid_source *chosen, unbraid_error *error) {
    const unbraid_source *wide = &estimator->strands->current.parameters;
    const size_t width = wide->order;
    const size_t states = wide->chain.states;
    const size_t size = 2 * width * (width + 1);
    double *memory = UB_NEW(&estimator->arena, (states + 1) * size, double);
    regression *regressions = UB_NEW(&estimator->arena, states + 1, regression);
    if (memory == NULL || regressions == NULL) {
        return UB_NO_MEMORY(error);
    }

    for (size_t k = 0; k <= states; k++) {
        regressions[k].gram = memory + k * size;
        regressions[k].target = regressions[k].gram + width * width;
        regressions[k].factor = regressions[k].target + width;
        regressions[k].parts = regressions[k].factor + width * width;
    }
    regression *shared = &regressions[states];
    for (size_t k = 0; k < states; k++) {
        describe_state(estimator, k, &regressions[k]);
        factorise(&regressions[k], width);
        shared->samples += regressions[k].samples;
        shared->misfit += regressions[k].misfit;
        shared->at_zero += regressions[k].at_zero;
        ub_add_scaled(width * (width + 1), 1, regressions[k].gram, shared->gram);
    }
    factorise(shared, width);
    *chosen = ub_source_copy(arena, wide);
    if (arena->failed) {
        return UB_NO_MEMORY(error);
    }
    pick(regressions, states, range, chosen);
    refit_states(estimator, regressions, chosen);
    return UNBRAID_OK;
}

unbraid_status ub_choose_filters(const ub_signal *row, size_t warmup, const ub_source *source,
                                 ub_order_range range, ub_arena *arena, ub_source *chosen,
                                 unbraid_error *error) {
    const unbraid_source *narrow = &source->parameters;
    const size_t states = narrow->chain.states;
    ub_source wide = *source;
    wide.parameters.order = range.most;
    wide.parameters.shared_filter = false;
    wide.parameters.filters = UB_NEW(arena, states * range.most, double);
    if (arena->failed) {
        return UB_NO_MEMORY(error);
    }
    for (size_t k = 0; k < states; k++) {
        memcpy(wide.parameters.filters + k * range.most, narrow->filters + k * narrow->order,
               narrow->order * sizeof(double));
    }
    ub_estimator estimator;
    unbraid_status status = ub_estimator_begin(
        &estimator,
        &(ub_estimation){.signal = row, .sources = &wide, .warmup = warmup, .memory = 1}, error);
    if (status == UNBRAID_OK) {
        *chosen = wide;
        status = choose(&estimator, range, arena, &chosen->parameters, error);
    }
    ub_estimator_free(&estimator);
    return status;
}
