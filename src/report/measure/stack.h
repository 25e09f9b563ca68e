/* The sources of a total, as means over equal spans of time, to be drawn on top of each other. */
#ifndef UB_STACK_H
#define UB_STACK_H

#include "base/memory.h"
#include "unbraid.h"

typedef struct {
    size_t bins, span; /* none if the model is not of a total; samples in each */
    double *sums;      /* sources x bins */
    double *counts;    /* bins */
} ub_stack;

/* Check the arena. */
ub_stack ub_stack_create(ub_arena *arena, const unbraid_model *model, size_t samples);

/* Takes a source's values from sample `first` on, NaN where it has none. */
void ub_stack_add(const ub_stack *stack, size_t source, size_t first, size_t count,
                  const double *values);

#endif
