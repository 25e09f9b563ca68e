/* Between groups and the public model. */
#ifndef UB_CONVERT_H
#define UB_CONVERT_H

#include "scores/group.h"

/* The parts that a model, which may be partial, gives in full: of the chain that all sources share,
 * or else of source g. */
ub_parts ub_model_parts(const unbraid_model *model, bool shared, size_t g);

/* A group of the form of `like`, with those parts of the model. Check the arena. */
ub_group ub_group_from_model(ub_arena *arena, const unbraid_model *model, const ub_group *like,
                             size_t g, ub_parts parts);

/* Fills the model's sources, and its shared chain if it is coupled. Check its arena. */
void ub_groups_to_model(const ub_group *group, size_t groups, unbraid_model *model);

#endif
