#include "base/sum.h"

#include <stdatomic.h>
#include <string.h>

#include "base/linalg.h"

struct ub_sum_tree {
    ub_pool *pool;
    size_t buffers, stride;
    double *memory;      /* buffers x stride */
    atomic_bool *in_use; /* buffers */
    /* tasks: the half of a subtree that was finished first, by the first task of its right half. */
    _Atomic(double *) *waiting;
};

typedef struct {
    ub_sum_tree *tree;
    size_t tasks, size;
    ub_summand summand;
    void *context;
    double *total;
} summation;

ub_sum_tree *ub_sum_tree_create(ub_arena *arena, ub_pool *pool, size_t tasks, size_t size) {
    ub_sum_tree *tree = UB_NEW(arena, 1, ub_sum_tree);
    if (tree == NULL) {
        return NULL;
    }
    size_t depth = 0;
    while ((size_t)1 << depth < tasks) {
        depth++;
    }
    /* Tasks start in order, so halves wait only beside the paths from the root to each running
     * task and to the next one. Most buffers are never touched. */
    tree->pool = pool;
    tree->buffers = ub_min(tasks, (ub_pool_size(pool) + 1) * (depth + 1));
    tree->stride = ub_divide_up(size + 1, 8) * 8; /* whole cache lines */
    tree->memory = UB_UNSET(arena, tree->buffers * tree->stride, double);
    tree->in_use = UB_NEW(arena, tree->buffers, atomic_bool);
    tree->waiting = UB_NEW(arena, tasks, _Atomic(double *));
    return tree;
}

static double *take_buffer(ub_sum_tree *tree) {
    size_t i = 0;
    while (atomic_exchange(&tree->in_use[i], true)) {
        i = (i + 1) % tree->buffers;
    }
    return tree->memory + i * tree->stride;
}

static void return_buffer(ub_sum_tree *tree, const double *buffer) {
    atomic_store(&tree->in_use[(size_t)(buffer - tree->memory) / tree->stride], false);
}

static void add_term(void *context, size_t index, size_t worker) {
    const summation *work = context;
    ub_sum_tree *tree = work->tree;
    double *sums = take_buffer(tree);
    memset(sums, 0, work->size * sizeof *sums);
    work->summand(work->context, index, worker, sums);
    for (size_t span = 1; span < work->tasks; span *= 2) {
        const size_t right = (index / span | 1U) * span;
        if (right >= work->tasks) {
            continue;
        }
        const double *other = atomic_exchange(&tree->waiting[right], sums);
        if (other == NULL) {
            return;
        }
        atomic_store(&tree->waiting[right], NULL);
        ub_add_scaled(work->size, 1, other, sums);
        return_buffer(tree, other);
    }
    memcpy(work->total, sums, work->size * sizeof *sums);
    return_buffer(tree, sums);
}

void ub_parallel_sum(ub_sum_tree *tree, size_t tasks, size_t size, ub_summand summand,
                     void *context, double *total) {
    if (tasks == 0) {
        memset(total, 0, size * sizeof *total);
    }
    ub_parallel(tree->pool, tasks, add_term,
                &(summation){tree, tasks, size, summand, context, total});
}
