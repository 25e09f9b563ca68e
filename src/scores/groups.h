/* The scores of sources in groups: Markov groups, of which mixtures are a case, and a group whose
 * innovations are correlated. */
#ifndef UB_GROUPS_H
#define UB_GROUPS_H

#include "scores/score.h"
#include "scores/source_coordinates.h"

typedef struct {
    ub_pool *pool;
    const ub_timeline *timeline;
    const ub_group *group; /* the present parameters, which the score changes in place */
    size_t groups;
    ub_parts held;
    size_t warmup;     /* at least the highest order */
    bool all_products; /* the lags' products come from every block, not only enough for curvature */
    double *unmixing;  /* n x n, at the start; NULL if the rows are the sources */
    const double
        *metric; /* n x n: the rows' covariance; needed with correlations and an unmixing */
} ub_score_plan;

/* Each lives in the arena, and is NULL if that has failed. */

/* Takes the innovations as uncorrelated, whatever the groups say. */
ub_score *ub_markov_score(ub_arena *arena, const ub_score_plan *plan);

ub_score *ub_correlated_score(ub_arena *arena, const ub_score_plan *plan);

static inline ub_score *ub_groups_score(ub_arena *arena, const ub_score_plan *plan) {
    return (plan->group->correlations != NULL ? ub_correlated_score : ub_markov_score)(arena, plan);
}

/* What a Markov score found on a source in a pass that renewed the curvature. */
typedef struct {
    ub_source_sums sums; /* with the priors' share */
    const ub_source_coordinates *curvature;
} ub_source_statistics;

ub_source_statistics ub_markov_statistics(const ub_score *score, const ub_pass_sums *sums,
                                          size_t source);

/* One group's part of a pass's log-likelihood, without the unmixing's volume. */
double ub_group_log_likelihood(const ub_score *score, const ub_pass_sums *sums, size_t group);

#endif
