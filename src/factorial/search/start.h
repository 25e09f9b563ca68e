/* Where runs begin. */
#ifndef UB_START_H
#define UB_START_H

#include "base/random.h"
#include "factorial/given.h"
#include "factorial/update.h"

/* A random start's sources differ between states in their means, or in their variances. Levels may
 * also be sized by the jumps in the data, as suits things that switch on and off. */
typedef enum { UB_START_LEVELS, UB_START_SCALES, UB_START_JUMPS, UB_START_KINDS } ub_start_kind;

/* `scratch` is of ub_update_scratch, here and below. */
void ub_start_by_chance(ub_factorial_problem problem, ub_start_kind kind, ub_random *random,
                        const ub_estimate *estimate, double *scratch);

/* Draws one or two sources of an estimate anew, and loosens the rest. */
void ub_start_mutate(ub_factorial_problem problem, ub_start_kind kind, ub_random *random,
                     const ub_estimate *estimate, double *scratch);

/* A source of mean 0 and variance near 1. */
void ub_shape_source(const unbraid_source *source, ub_start_kind kind, ub_random *random);

/* For no more sources than channels: separates them linearly, by the given mixing or else by their
 * densities, and fits each alone. UNBRAID_BAD_DATA if they cannot be separated so. */
unbraid_status ub_start_separated(ub_job *job, ub_factorial_problem problem,
                                  const ub_estimate *estimate);

/* A new estimate whose source has one state more (`change` 1) or less (-1). Check the arena. */
ub_estimate ub_start_resized(ub_arena *arena, const ub_estimate *estimate, size_t source,
                             int change);

#endif
