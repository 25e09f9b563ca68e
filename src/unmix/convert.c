#include "unmix/convert.h"

#include <math.h>
#include <string.h>

#include "base/linalg.h"
#include "chain/chain.h"
#include "chain/priors.h"

static bool has_filter(const unbraid_source *source) {
    return source->order == 0 || source->filters != NULL;
}

ub_parts ub_model_parts(const unbraid_model *model, bool shared, size_t g) {
    if (!shared) {
        const unbraid_source *source = model->source != NULL ? &model->source[g] : NULL;
        const bool whole = source != NULL && model->kind != UNBRAID_MODEL_COUPLED &&
                           source->chain.transitions != NULL && source->means != NULL &&
                           source->variances != NULL && has_filter(source);
        return (ub_parts){whole, whole};
    }
    const unbraid_chain *chain = &model->shared_chain;
    const bool states =
        model->covariances != NULL && (chain->transitions != NULL || chain->states == 1);
    bool all = model->source != NULL;
    bool some = states;
    for (size_t i = 0; all && i < model->sources; i++) {
        const unbraid_source *source = &model->source[i];
        all = has_filter(source) &&
              (source->order == 0 || source->shared_filter || source->chain.states == 1);
        some = some || source->order > 0;
    }
    return (ub_parts){.filters = all && some, .states = states};
}

static void take_chain(const unbraid_chain *given, ub_group *group) {
    const size_t states = given->states;
    const unbraid_chain *chain = &group->chain;
    for (size_t i = 0; i < states * states; i++) {
        chain->transitions[i] = given->transitions != NULL ? given->transitions[i] : 1;
    }
    ub_chain_stationary(chain, chain->initial);
    for (size_t i = 0; i < group->count; i++) {
        group->source[i].typical_variance =
            ub_dot(states, chain->initial, group->source[i].variances);
    }
    if (given->initial != NULL) {
        memcpy(chain->initial, given->initial, states * sizeof(double));
    }
    for (size_t i = 0; i < states * states; i++) {
        group->memoryless &=
            fabs(chain->transitions[i] - chain->initial[i % states]) < UB_LEAST_PROBABILITY;
    }
}

static void take_shared_states(const unbraid_model *model, ub_group *group) {
    const size_t n = group->count;
    for (size_t k = 0; k < group->chain.states; k++) {
        const double *covariance = model->covariances + k * n * n;
        for (size_t i = 0; i < n; i++) {
            group->source[i].variances[k] = covariance[i * n + i];
            group->source[i].means[k] = group->centred ? 0 : model->shared_means[k * n + i];
            for (size_t j = 0; group->correlations != NULL && j < n; j++) {
                group->correlations[(k * n + i) * n + j] =
                    covariance[i * n + j] / sqrt(covariance[i * n + i] * covariance[j * n + j]);
            }
        }
    }
}

ub_group ub_group_from_model(ub_arena *arena, const unbraid_model *model, const ub_group *like,
                             size_t g, ub_parts parts) {
    const unbraid_source *given = model->source != NULL ? &model->source[g] : NULL;
    const unbraid_chain *chain =
        like->shared || given == NULL ? &model->shared_chain : &given->chain;
    const size_t states = parts.states ? chain->states : 1;
    ub_group group = ub_group_create(arena, like->count, like->correlations != NULL);
    group.shared = like->shared;
    group.centred = like->shared && (model->shared_means == NULL || like->correlations != NULL);
    for (size_t i = 0; parts.filters && given != NULL && i < group.count && !arena->failed; i++) {
        ub_source_set_order(arena, &group.source[i], given[i].order);
        group.source[i].shared_filter =
            like->shared || given[i].shared_filter || given[i].order == 0;
    }
    group = arena->failed ? group : ub_group_with_states(arena, &group, states);
    if (arena->failed) {
        return group;
    }
    for (size_t i = 0; given != NULL && i < group.count; i++) {
        const size_t order = group.source[i].order;
        for (size_t l = 0; l < states * order; l++) {
            group.source[i].filters[l] = given[i].filters[like->shared ? l % order : l];
        }
    }
    if (parts.states && like->shared) {
        take_shared_states(model, &group);
    } else if (parts.states && given != NULL) {
        memcpy(group.source->means, given->means, states * sizeof(double));
        memcpy(group.source->variances, given->variances, states * sizeof(double));
    }
    take_chain(parts.states ? chain : &(unbraid_chain){.states = 1}, &group);
    return group;
}

/* Each source gets one state, with its innovation's variance in the long run. */
static void write_shared_group(const ub_group *group, unbraid_model *model) {
    const size_t n = group->count;
    const size_t states = group->chain.states;
    ub_arena *arena = ub_model_arena(model);
    model->innovations = group->correlations != NULL ? UNBRAID_FORM_FULL : UNBRAID_FORM_DIAGONAL;
    model->shared_chain = ub_chain_copy(arena, &group->chain);
    model->covariances = UB_NEW(arena, states * n * n, double);
    model->shared_means = group->centred ? NULL : UB_NEW(arena, states * n, double);
    double shares[UNBRAID_MAX_STATES];
    ub_chain_stationary(&group->chain, shares);
    for (size_t i = 0; i < n; i++) {
        const ub_source *own = &group->source[i];
        unbraid_source *source = &model->source[i];
        ub_source_allocate(arena, source, 1, own->order);
        if (arena->failed) {
            return;
        }
        source->chain.initial[0] = source->chain.transitions[0] = 1;
        source->variances[0] = ub_dot(states, shares, own->variances);
        memcpy(source->filters, own->filters, own->order * sizeof(double));
    }
    for (size_t entry = 0; entry < states * n * n; entry++) {
        const size_t k = entry / (n * n);
        const ub_source *first = &group->source[entry / n % n];
        const ub_source *second = &group->source[entry % n];
        const double correlation =
            group->correlations != NULL ? group->correlations[entry] : first == second;
        model->covariances[entry] = correlation * sqrt(first->variances[k] * second->variances[k]);
        if (model->shared_means != NULL) {
            model->shared_means[entry / n] = first->means[k];
        }
    }
}

void ub_groups_to_model(const ub_group *group, size_t groups, unbraid_model *model) {
    if (group->shared) {
        write_shared_group(group, model);
        return;
    }
    for (size_t g = 0; g < groups; g++) {
        const ub_source *own = group[g].source;
        const unbraid_source source = {.chain = group[g].chain,
                                       .means = own->means,
                                       .variances = own->variances,
                                       .order = own->order,
                                       .shared_filter = own->shared_filter,
                                       .filters = own->filters};
        model->source[g] = ub_source_copy(ub_model_arena(model), &source);
    }
}
