/* Threads that live for one call of the library, so that a forked child never waits for them. */
#ifndef UB_POOL_H
#define UB_POOL_H

#include <stddef.h>

typedef struct ub_pool ub_pool;

/* `worker` is below ub_pool_size(), and indexes scratch memory. */
typedef void (*ub_task)(void *context, size_t index, size_t worker);

/* OMP_NUM_THREADS if set, else the cores that this process may run on. */
size_t ub_default_threads(void);

/* NULL when out of memory. Threads start on first use; if the system refuses some, fewer work. */
ub_pool *ub_pool_create(size_t threads);
void ub_pool_destroy(ub_pool *pool);

/* A NULL pool is valid everywhere, and means the calling thread alone. */
size_t ub_pool_size(const ub_pool *pool);

/* Runs task(0) to task(count - 1), with subnormal numbers flushed to zero. Tasks must not use the
 * pool themselves. */
void ub_parallel(ub_pool *pool, size_t count, ub_task task, void *context);

/* The same, and after each task its worker runs `commit`: one at a time, in index order. Sums made
 * there are the same on any number of threads. */
void ub_parallel_ordered(ub_pool *pool, size_t count, ub_task task, ub_task commit, void *context);

#endif
