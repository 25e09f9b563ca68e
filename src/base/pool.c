#include "base/pool.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "base/memory.h"
#include "platform/subnormals.h"
#include "platform/system.h"
#include "unbraid.h"

/* A waiting thread spins for some 0.2 ms before it sleeps: about the serial work between two
 * passes, as waking a sleeper can take longer than a small pass. It never yields, which would give
 * a whole time slice to any other thread on its core. */
enum { SPINS = 8000, STACK_BYTES = 2 << 20 };

typedef struct {
    ub_pool *pool;
    size_t index;
    pthread_t thread;
    atomic_bool busy;
} worker;

typedef struct {
    ub_task task, commit;
    void *context;
    size_t count;
    atomic_size_t next, committed;
} batch;

struct ub_pool {
    size_t size, started; /* `started` leaves out the calling thread, which is worker 0 */
    bool tried_to_start;
    batch *_Atomic current; /* NULL once all its tasks are taken */
    atomic_size_t round;    /* rises with each batch */
    atomic_size_t working;  /* started workers that have joined it. A late one is not waited for */
    atomic_bool closing;
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    worker workers[];
};

static void sleep_until(ub_pool *pool, atomic_size_t *counter, bool equal, size_t value) {
    if ((atomic_load(counter) == value) != equal) {
        pthread_mutex_lock(&pool->mutex);
        while ((atomic_load(counter) == value) != equal) {
            pthread_cond_wait(&pool->changed, &pool->mutex);
        }
        pthread_mutex_unlock(&pool->mutex);
    }
}

/* Until the counter has this value, or else until it has another. */
static void wait_until(ub_pool *pool, atomic_size_t *counter, bool equal, size_t value) {
    for (size_t i = 0; i < SPINS && (atomic_load(counter) == value) != equal; i++) {
        ub_os_spin();
    }
    sleep_until(pool, counter, equal, value);
}

/* A worker that has lost its core in the middle of a task would hold everyone up for a time slice,
 * which is longer than most passes. NumPy's threads cause that for 0.1 s after each product. So it
 * finishes on the caller's core. */
static void wait_for_workers(ub_pool *pool) {
    enum { SPINS_PER_LOOK = 500 };
    const worker *guest = NULL;
    for (size_t i = 1; i <= SPINS && pool->working > 0 && guest == NULL; i++) {
        const worker *other = &pool->workers[i / SPINS_PER_LOOK % pool->started];
        guest =
            i % SPINS_PER_LOOK == 0 && other->busy && ub_os_take_in(other->thread) ? other : NULL;
        ub_os_spin();
    }
    sleep_until(pool, &pool->working, true, 0);
    if (guest != NULL) {
        ub_os_send_away(guest->thread);
    }
}

static void wake(ub_pool *pool) {
    pthread_mutex_lock(&pool->mutex);
    pthread_cond_broadcast(&pool->changed);
    pthread_mutex_unlock(&pool->mutex);
}

/* `pool` is NULL when no other thread takes part. */
static void take_tasks(ub_pool *pool, batch *tasks, size_t worker_index) {
    const uint64_t mode = ub_flush_subnormals();
    for (size_t i = tasks->next++; i < tasks->count; i = tasks->next++) {
        tasks->task(tasks->context, i, worker_index);
        if (tasks->commit == NULL) {
            continue;
        }
        if (pool != NULL) {
            wait_until(pool, &tasks->committed, true, i);
        }
        tasks->commit(tasks->context, i, worker_index);
        tasks->committed++;
        if (pool != NULL) {
            wake(pool);
        }
    }
    ub_set_float_mode(mode);
}

static void *serve(void *argument) {
    worker *self = argument;
    ub_pool *pool = self->pool;
    for (size_t seen = 0;;) {
        wait_until(pool, &pool->round, false, seen);
        seen = pool->round;
        if (pool->closing) {
            return NULL;
        }
        /* In this order, the caller either sees this worker or has hidden the batch from it. */
        self->busy = true;
        pool->working++;
        batch *tasks = pool->current;
        if (tasks != NULL) {
            take_tasks(pool, tasks, self->index);
        }
        pool->working--;
        self->busy = false;
        wake(pool);
    }
}

static void start_workers(ub_pool *pool) {
    pool->tried_to_start = true;
    while (pool->started + 1 < pool->size) {
        worker *next = &pool->workers[pool->started];
        *next = (worker){.pool = pool, .index = pool->started + 1};
        if (!ub_os_start_thread(&next->thread, STACK_BYTES, serve, next)) {
            break;
        }
        ub_os_send_away(next->thread);
        pool->started++;
    }
}

static void announce(ub_pool *pool, batch *tasks) {
    pool->current = tasks;
    pool->round++;
    wake(pool);
}

size_t ub_default_threads(void) {
    const char *setting = getenv("OMP_NUM_THREADS");
    const long asked = setting != NULL ? strtol(setting, NULL, 10) : 0;
    return ub_min(asked > 0 ? (size_t)asked : ub_os_cores(), UNBRAID_MAX_THREADS);
}

ub_pool *ub_pool_create(size_t threads) {
    ub_pool *pool = calloc(1, sizeof *pool + threads * sizeof(worker));
    if (pool == NULL || pthread_cond_init(&pool->changed, NULL) != 0) {
        free(pool);
        return NULL;
    }
    pool->size = threads;
    pthread_mutex_init(&pool->mutex, NULL);
    return pool;
}

void ub_pool_destroy(ub_pool *pool) {
    if (pool == NULL) {
        return;
    }
    pool->closing = true;
    announce(pool, NULL);
    for (size_t i = 0; i < pool->started; i++) {
        pthread_join(pool->workers[i].thread, NULL);
    }
    pthread_cond_destroy(&pool->changed);
    pthread_mutex_destroy(&pool->mutex);
    free(pool);
}

size_t ub_pool_size(const ub_pool *pool) {
    return pool != NULL ? pool->size : 1;
}

void ub_parallel_ordered(ub_pool *pool, size_t count, ub_task task, ub_task commit, void *context) {
    batch tasks = {.task = task, .commit = commit, .context = context, .count = count};
    if (ub_pool_size(pool) == 1 || count < 2) {
        take_tasks(NULL, &tasks, 0);
        return;
    }
    if (!pool->tried_to_start) {
        start_workers(pool);
    }
    announce(pool, &tasks);
    take_tasks(pool, &tasks, 0);
    pool->current = NULL;
    wait_for_workers(pool);
}

void ub_parallel(ub_pool *pool, size_t count, ub_task task, void *context) {
    ub_parallel_ordered(pool, count, task, NULL, context);
}
