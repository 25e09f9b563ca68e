/* First guesses at a group's states, from clusters of its innovations. */
#ifndef UB_CLUSTERS_H
#define UB_CLUSTERS_H

#include "chain/rows.h"
#include "chain/timeline.h"
#include "scores/group.h"

/* States that differ in variance, or in mean. */
typedef enum { UB_SCALES, UB_LEVELS } ub_family;

typedef struct {
    const ub_timeline *timeline;
    ub_rows innovations; /* of a group in one state */
    const ub_group *group;
    size_t warmup;
    ub_family family;
    bool persists; /* the states last, so local power is taken over more steps */
    size_t most;   /* states */
} ub_cluster_plan;

typedef struct ub_innovation_sample ub_innovation_sample;

/* Samples the innovations. NULL if the arena has failed. */
ub_innovation_sample *ub_sample_innovations(ub_arena *arena, const ub_cluster_plan *plan);

/* Fills the means, variances and chain of a group whose sizes and `memoryless` are set. */
void ub_guess_states(ub_innovation_sample *clusters, const ub_group *group);

#endif
