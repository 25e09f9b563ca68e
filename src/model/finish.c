#include "model/finish.h"

#include <math.h>
#include <string.h>

#include "base/order.h"
#include "model/source.h"

static void reorder_chain(const unbraid_chain *chain, const size_t *order) {
    const size_t states = chain->states;
    ub_reorder(chain->initial, 1, states, sizeof(double), order);
    ub_reorder(chain->transitions, 1, states, states * sizeof(double), order);
    ub_reorder(chain->transitions, states, states, sizeof(double), order);
}

static void order_states(const unbraid_source *source) {
    const size_t states = source->chain.states;
    const ub_source_moments moments = ub_moments_of(source);
    const bool levels = moments.variance > 2 * moments.within;
    size_t order[UNBRAID_MAX_STATES];
    ub_rank_by(states, levels ? source->means : source->variances, order);
    reorder_chain(&source->chain, order);
    ub_reorder(source->means, 1, states, sizeof(double), order);
    ub_reorder(source->variances, 1, states, sizeof(double), order);
    ub_reorder(source->filters, 1, states, source->order * sizeof(double), order);
}

static void order_shared_states(const unbraid_model *model) {
    const size_t sources = model->sources;
    const size_t states = model->shared_chain.states;
    double log_sizes[UNBRAID_MAX_STATES] = {0};
    for (size_t i = 0; i < states * sources; i++) {
        log_sizes[i / sources] += log(model->covariances[i * sources + i % sources]);
    }
    size_t order[UNBRAID_MAX_STATES];
    ub_rank_by(states, log_sizes, order);
    reorder_chain(&model->shared_chain, order);
    ub_reorder(model->shared_means, 1, states, sources * sizeof(double), order);
    ub_reorder(model->covariances, 1, states, sources * sources * sizeof(double), order);
}

static void scale_column(double *matrix, size_t rows, size_t columns, size_t column,
                         double factor) {
    for (size_t i = 0; matrix != NULL && i < rows; i++) {
        matrix[i * columns + column] *= factor;
    }
}

static void scale_source(const unbraid_model *model, size_t index, double factor) {
    const size_t sources = model->sources;
    const unbraid_source *source = &model->source[index];
    scale_column(model->mixing, model->channels, sources, index, 1 / factor);
    scale_column(model->unmixing + index * model->channels, model->channels, 1, 0, factor);
    scale_column(source->means, source->chain.states, 1, 0, factor);
    scale_column(source->variances, source->chain.states, 1, 0, factor * factor);
    scale_column(model->shared_means, model->shared_chain.states, sources, index, factor);
    for (size_t k = 0; model->covariances != NULL && k < model->shared_chain.states; k++) {
        double *covariance = model->covariances + k * sources * sources;
        scale_column(covariance, sources, sources, index, factor);
        scale_column(covariance + index * sources, sources, 1, 0, factor);
    }
}

static void reorder_sources(const unbraid_model *model, const size_t *order, size_t *labels) {
    const size_t sources = model->sources;
    const size_t states = model->shared_chain.states;
    ub_reorder(model->mixing, model->channels, sources, sizeof(double), order);
    ub_reorder(model->unmixing, 1, sources, model->channels * sizeof(double), order);
    ub_reorder(model->source, 1, sources, sizeof(unbraid_source), order);
    ub_reorder(model->shared_means, states, sources, sizeof(double), order);
    ub_reorder(model->covariances, states, sources, sources * sizeof(double), order);
    ub_reorder(model->covariances, states * sources, sources, sizeof(double), order);
    ub_reorder(model->fit.variance_share, 1, sources, sizeof(double), order);
    ub_reorder(model->fit.predicted_sir, 1, sources, sizeof(double), order);
    ub_reorder(model->fit.groups, 1, sources, sizeof(size_t), order);
    /* A group goes by the number of its first source. */
    for (size_t i = sources; model->fit.groups != NULL && i-- > 0;) {
        labels[model->fit.groups[i]] = i;
    }
    for (size_t i = 0; model->fit.groups != NULL && i < sources; i++) {
        model->fit.groups[i] = labels[model->fit.groups[i]];
    }
}

/* Channels count equally, whatever their units. Returns the sign on the strongest channel. */
static double measure_share(const unbraid_model *model, size_t source, double deviation,
                            const double *channel_deviations) {
    double strongest = 0;
    double sum = 0;
    double channels = 0;
    for (size_t c = 0; c < model->channels; c++) {
        if (channel_deviations[c] > 0) {
            const double part =
                model->mixing[c * model->sources + source] * deviation / channel_deviations[c];
            strongest = fabs(part) > fabs(strongest) ? part : strongest;
            sum += part * part;
            channels++;
        }
    }
    model->fit.variance_share[source] = sum / fmax(channels, 1);
    return strongest < 0 ? -1 : 1;
}

unbraid_status ub_model_finish(unbraid_model *model, const double *source_deviations,
                               const double *channel_deviations, bool as_given,
                               unbraid_error *error) {
    const size_t sources = model->sources;
    ub_arena arena = {0};
    double *keys = UB_NEW(&arena, sources, double);
    size_t *order = UB_NEW(&arena, 2 * sources, size_t);
    model->fit.variance_share = UB_NEW(ub_model_arena(model), sources, double);
    if (arena.failed || ub_model_arena(model)->failed) {
        ub_release(&arena);
        return UB_NO_MEMORY(error);
    }
    for (size_t i = 0; i < sources; i++) {
        const double sign = measure_share(model, i, source_deviations[i], channel_deviations);
        keys[i] = -model->fit.variance_share[i];
        if (!as_given) {
            scale_source(model, i, source_deviations[i] > 0 ? sign / source_deviations[i] : sign);
            order_states(&model->source[i]);
        }
    }
    if (!as_given) {
        ub_rank_by(sources, keys, order);
        reorder_sources(model, order, order + sources);
    }
    if (!as_given && model->covariances != NULL) {
        order_shared_states(model);
    }
    ub_release(&arena);
    return UNBRAID_OK;
}

void ub_model_order_by_states(unbraid_model *model, const int *states) {
    const size_t sources = model->sources;
    size_t *order = UB_NEW(ub_model_arena(model), 2 * sources, size_t);
    if (order == NULL) {
        return;
    }
    size_t *taken = order + sources;
    for (size_t i = 0; i < sources; i++) {
        order[i] = 0;
        while (order[i] + 1 < sources &&
               (taken[order[i]] || model->source[order[i]].chain.states != (size_t)states[i])) {
            order[i]++;
        }
        taken[order[i]] = true;
    }
    reorder_sources(model, order, taken);
}
