/* The unit of every model that has an unmixing: a group of sources that share one hidden chain.
 * `independent` is n groups of one, and `coupled` is one group of n. */
#ifndef UB_GROUP_H
#define UB_GROUP_H

#include "model/model.h"

/* In state k the innovation y(t) - sum_l filters[k][l] y(t - 1 - l) is Gaussian. */
typedef struct {
    size_t states, order;
    bool shared_filter;
    double *means, *variances; /* states */
    double *filters;           /* states x order */
    double dither;             /* the variance of the white noise that the fit imagines */
    double typical_variance;   /* of the innovations: it scales the prior on `variances` */
} ub_source;

/* Some of a group's parameters. The states are the chain, means, variances and correlations. */
typedef struct {
    bool filters, states;
} ub_parts;

typedef struct {
    size_t count;
    ub_source *source;
    unbraid_chain chain;
    bool shared;     /* it is a coupled model's: one filter to a source, and means only if needed */
    bool memoryless; /* all rows of the transitions equal `initial`, and stay so */
    bool centred;    /* the means are 0, and stay so */
    double *correlations; /* states x count x count: of the innovations; NULL for none */
} ub_group;

/* The number of distinct filters. */
static inline size_t ub_source_filters(const ub_source *source) {
    return source->shared_filter ? 1 : source->states;
}

/* What dither adds to the variance of a state's innovation. */
double ub_dithered(const ub_source *source, size_t state);

/* Sources of one state, with no filter and variance 1. Check the arena, here and below. */
ub_group ub_group_create(ub_arena *arena, size_t count, bool correlated);

ub_group ub_group_copy(ub_arena *arena, const ub_group *group);

/* A copy with this many states, each like the first. Its chain is left to fill. */
ub_group ub_group_with_states(ub_arena *arena, const ub_group *group, size_t states);

/* Gives a source room for filters of this order, and keeps what fits of those that it has. */
void ub_source_set_order(ub_arena *arena, ub_source *source, size_t order);

/* Between groups of the same sizes. */
void ub_group_assign(const ub_group *to, const ub_group *from);

/* The highest order, and the number of sources, in a list of groups. */
size_t ub_groups_order(const ub_group *group, size_t groups);
size_t ub_groups_sources(const ub_group *group, size_t groups);

/* Fills source i's filter (UNBRAID_MAX_ORDER), averaged over the chain's long run. */
void ub_mean_filter(const ub_group *group, size_t i, double *filter);

/* The innovations of a row, which has its history before it, under that filter. */
void ub_filter_row(const ub_group *group, size_t i, const float *row, size_t width,
                   float *innovations);

/* For BIC. */
size_t ub_group_parameters(const ub_group *group);

#endif
