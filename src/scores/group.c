#include "scores/group.h"

#include <string.h>

#include "base/linalg.h"
#include "chain/chain.h"
#include "chain/filter.h"

double ub_dithered(const ub_source *source, size_t state) {
    const double *filter = source->filters + state * source->order;
    return source->dither * (1 + ub_dot(source->order, filter, filter));
}

/* Takes the sizes and settings of `like`'s sources, if it has any. */
static ub_group allocate(ub_arena *arena, const ub_group *like, size_t states, bool correlated) {
    ub_group group = *like;
    const size_t n = group.count;
    group.source = UB_NEW(arena, n, ub_source);
    group.correlations = correlated ? UB_NEW(arena, states * n * n, double) : NULL;
    ub_chain_allocate(arena, &group.chain, states);
    for (size_t i = 0; i < n && !arena->failed; i++) {
        ub_source *source = &group.source[i];
        *source = like->source != NULL ? like->source[i] : (ub_source){.shared_filter = true};
        source->states = states;
        source->means = UB_NEW(arena, states * (2 + source->order), double);
        source->variances = source->means != NULL ? source->means + states : NULL;
        source->filters = source->means != NULL ? source->variances + states : NULL;
    }
    return group;
}

static void copy_state(const ub_group *to, size_t k, const ub_group *from, size_t original) {
    const size_t area = from->count * from->count;
    for (size_t i = 0; i < from->count; i++) {
        const ub_source *source = &from->source[i];
        to->source[i].means[k] = source->means[original];
        to->source[i].variances[k] = source->variances[original];
        to->source[i].dither = source->dither;
        memcpy(to->source[i].filters + k * source->order,
               source->filters + original * source->order, source->order * sizeof(double));
    }
    if (from->correlations != NULL) {
        memcpy(to->correlations + k * area, from->correlations + original * area,
               area * sizeof(double));
    }
}

ub_group ub_group_create(ub_arena *arena, size_t count, bool correlated) {
    const ub_group like = {.count = count, .memoryless = true};
    const ub_group group = allocate(arena, &like, 1, correlated);
    if (arena->failed) {
        return group;
    }
    group.chain.initial[0] = group.chain.transitions[0] = 1;
    for (size_t i = 0; i < count; i++) {
        group.source[i].variances[0] = group.source[i].typical_variance = 1;
    }
    if (correlated) {
        ub_identity(count, group.correlations);
    }
    return group;
}

ub_group ub_group_copy(ub_arena *arena, const ub_group *group) {
    const ub_group copy = allocate(arena, group, group->chain.states, group->correlations != NULL);
    if (!arena->failed) {
        ub_group_assign(&copy, group);
    }
    return copy;
}

ub_group ub_group_with_states(ub_arena *arena, const ub_group *group, size_t states) {
    const ub_group copy = allocate(arena, group, states, group->correlations != NULL);
    for (size_t k = 0; k < states && !arena->failed; k++) {
        copy_state(&copy, k, group, 0);
    }
    return copy;
}

void ub_source_set_order(ub_arena *arena, ub_source *source, size_t order) {
    double *filters = UB_NEW(arena, source->states * order, double);
    if (filters == NULL) {
        return;
    }
    for (size_t k = 0; k < source->states; k++) {
        memcpy(filters + k * order, source->filters + k * source->order,
               ub_min(order, source->order) * sizeof *filters);
    }
    source->filters = filters;
    source->order = order;
}

void ub_group_assign(const ub_group *to, const ub_group *from) {
    const size_t states = from->chain.states;
    memcpy(to->chain.initial, from->chain.initial, states * sizeof(double));
    memcpy(to->chain.transitions, from->chain.transitions, states * states * sizeof(double));
    for (size_t k = 0; k < states; k++) {
        copy_state(to, k, from, k);
    }
}

size_t ub_groups_order(const ub_group *group, size_t groups) {
    size_t order = 0;
    for (size_t g = 0; g < groups; g++) {
        for (size_t i = 0; i < group[g].count; i++) {
            order = ub_max(order, group[g].source[i].order);
        }
    }
    return order;
}

size_t ub_groups_sources(const ub_group *group, size_t groups) {
    size_t sources = 0;
    for (size_t g = 0; g < groups; g++) {
        sources += group[g].count;
    }
    return sources;
}

void ub_mean_filter(const ub_group *group, size_t i, double *filter) {
    const ub_source *source = &group->source[i];
    double shares[UNBRAID_MAX_STATES];
    ub_chain_stationary(&group->chain, shares);
    memset(filter, 0, UNBRAID_MAX_ORDER * sizeof *filter);
    for (size_t k = 0; k < source->states; k++) {
        ub_add_scaled(source->order, shares[k], source->filters + k * source->order, filter);
    }
}

void ub_filter_row(const ub_group *group, size_t i, const float *row, size_t width,
                   float *innovations) {
    double filter[UNBRAID_MAX_ORDER];
    float minus[UNBRAID_MAX_ORDER];
    ub_mean_filter(group, i, filter);
    ub_scale(UNBRAID_MAX_ORDER, -1, filter);
    ub_to_float(UNBRAID_MAX_ORDER, filter, minus);
    ub_filter_forward(ub_row_kernels_for(ub_best_isa()), minus, group->source[i].order, row, width,
                      innovations);
}

size_t ub_group_parameters(const ub_group *group) {
    const size_t states = group->chain.states;
    const size_t n = group->count;
    size_t count = (group->memoryless ? 1 : states) * (states - 1);
    count += states * n * (group->centred ? 1 : 2);
    count += group->correlations != NULL ? states * n * (n - 1) / 2 : 0;
    for (size_t i = 0; i < n; i++) {
        count += ub_source_filters(&group->source[i]) * group->source[i].order;
    }
    return count;
}
