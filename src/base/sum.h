/* Sums over parallel tasks. Terms are added in a fixed binary tree, each pair by whichever thread
 * finishes second. So no thread waits, and the total is the same on any number of threads. */
#ifndef UB_SUM_H
#define UB_SUM_H

#include "base/memory.h"
#include "base/pool.h"

/* Adds task `index`'s term to `sums`, which start at zero. */
typedef void (*ub_summand)(void *context, size_t index, size_t worker, double *sums);

typedef struct ub_sum_tree ub_sum_tree;

/* For up to `tasks` terms of up to `size` doubles. Check the arena. */
ub_sum_tree *ub_sum_tree_create(ub_arena *arena, ub_pool *pool, size_t tasks, size_t size);

/* Sets `total` (size) to the sum of the terms. */
void ub_parallel_sum(ub_sum_tree *tree, size_t tasks, size_t size, ub_summand summand,
                     void *context, double *total);

#endif
