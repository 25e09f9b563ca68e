/* The pool's threads call OpenBLAS at once, and it must start none of its own. What that takes
 * depends on how it was built, which is known only once it is loaded:
 *
 *   pthreads  One thread count for the process. It is 1 while any call of the library runs.
 *   OpenMP    Each thread has its own count. It is 1 during each routine.
 *   serial    No locks around its buffers. Routines take turns.
 *
 * No lock is held while the caller's code runs, so a callback may call the library again. */
#include <stdlib.h>
#include <string.h>

#include "base/blas.h"
#include "base/linalg.h"
#include "base/memory.h"
#include "platform/system.h"

enum { BUFFER_MB = 129, MOST_BUFFERS = 32 };

/* Calls must agree on who restores the count, so this is the library's one shared state. */
static struct {
    pthread_mutex_t mutex;
    size_t calls;
    int threads_before;
    size_t buffers; /* that OpenBLAS is known to have mapped */

    /* Set once, before the first routine. */
    bool examined, takes_turns, shares_count;
    const char *unfit;   /* why it cannot be used, or NULL */
    size_t most_threads; /* its table of buffers has room for so many beside its own */
    int (*get_own_count)(void);
    void (*set_own_count)(int threads);
} guard = {.mutex = PTHREAD_MUTEX_INITIALIZER};

static ub_function function_of_openblas(const char *name) {
    return ub_os_function_near((ub_function)UB_BLAS_NAME(openblas_get_config), name);
}

/* Its configuration reads like "OpenBLAS 0.3.21 USE64BITINT DYNAMIC_ARCH Zen MAX_THREADS=64". */
static void examine(void) {
    const char *configuration = UB_BLAS_NAME(openblas_get_config)();
    const char *most = strstr(configuration, "MAX_THREADS=");
    const int flavour = UB_BLAS_NAME(openblas_get_parallel)();
    guard.most_threads = most != NULL ? strtoul(strchr(most, '=') + 1, NULL, 10) : SIZE_MAX;
    guard.takes_turns = flavour == OPENBLAS_SEQUENTIAL;
    guard.shares_count = flavour == OPENBLAS_THREAD;
    if (flavour == OPENBLAS_OPENMP) {
        guard.get_own_count = (int (*)(void))function_of_openblas("omp_get_max_threads");
        guard.set_own_count = (void (*)(int))function_of_openblas("omp_set_num_threads");
        if (guard.get_own_count == NULL || guard.set_own_count == NULL) {
            guard.unfit = "hides its OpenMP, whose threads must be held back: use a build of "
                          "OpenBLAS with pthreads";
        }
    }
    if (strstr(configuration, "USE64BITINT") != NULL) {
        guard.unfit = "takes 64-bit integers (INTERFACE64): use a build with 32-bit ones";
    }
    guard.examined = true;
}

/* Holds the mutex afterwards, unless it fails. */
static unbraid_status lock_if_fit(unbraid_error *error) {
    pthread_mutex_lock(&guard.mutex);
    if (!guard.examined) {
        examine();
    }
    if (guard.unfit == NULL) {
        return UNBRAID_OK;
    }
    pthread_mutex_unlock(&guard.mutex);
    return UB_FAIL(error, UNBRAID_BAD_INSTALLATION, "the OpenBLAS that is loaded %s", guard.unfit);
}

unbraid_status ub_blas_enter(unbraid_error *error) {
    UB_TRY(lock_if_fit(error));
    if (guard.calls++ == 0 && guard.shares_count) {
        guard.threads_before = UB_BLAS_NAME(openblas_get_num_threads)();
        if (guard.threads_before != 1) {
            UB_BLAS_NAME(openblas_set_num_threads)(1);
        }
    }
    pthread_mutex_unlock(&guard.mutex);
    return UNBRAID_OK;
}

void ub_blas_leave(void) {
    pthread_mutex_lock(&guard.mutex);
    if (--guard.calls == 0 && guard.shares_count && guard.threads_before != 1) {
        UB_BLAS_NAME(openblas_set_num_threads)(guard.threads_before);
    }
    pthread_mutex_unlock(&guard.mutex);
}

int ub_blas_begin_routine(void) {
    if (guard.takes_turns) {
        pthread_mutex_lock(&guard.mutex);
    }
    const int own_count = guard.get_own_count != NULL ? guard.get_own_count() : 1;
    if (own_count != 1) {
        guard.set_own_count(1);
    }
    return own_count;
}

void ub_blas_end_routine(int begun) {
    if (begun != 1) {
        guard.set_own_count(begun);
    }
    if (guard.takes_turns) {
        pthread_mutex_unlock(&guard.mutex);
    }
}

/* OpenBLAS maps a buffer for each thread that is inside it at once, keeps them for later calls, and
 * retries forever when a mapping is refused. So they are mapped here, while failure can be told.
 * Returns how many threads have one. A build that hides its allocator is only checked for room. */
static size_t map_buffers(size_t threads, size_t limit) {
    void *(*take)(int) = (void *(*)(int))function_of_openblas("blas_memory_alloc");
    void (*give_back)(void *) = (void (*)(void *))function_of_openblas("blas_memory_free");
    const size_t bytes = (size_t)BUFFER_MB << 20U;
    const size_t wanted = ub_min(ub_min(threads, MOST_BUFFERS), ub_max(limit / 4 / bytes, 1));
    if (take == NULL || give_back == NULL) {
        return ub_os_has_room(wanted * bytes) ? wanted : 0;
    }
    void *buffers[MOST_BUFFERS];
    size_t held = 0;
    while (guard.buffers < wanted && held < wanted &&
           (held < guard.buffers || ub_os_has_room(bytes))) {
        buffers[held++] = take(0);
    }
    for (size_t i = 0; i < held; i++) {
        give_back(buffers[i]);
    }
    guard.buffers = ub_max(guard.buffers, held);
    return ub_min(wanted, guard.buffers);
}

unbraid_status ub_blas_reserve(size_t *threads, unbraid_error *error) {
    const size_t limit = ub_os_memory_limit();
    UB_TRY(lock_if_fit(error));
    *threads = ub_min(*threads, guard.most_threads);
    *threads = limit != SIZE_MAX ? map_buffers(*threads, limit) : *threads;
    pthread_mutex_unlock(&guard.mutex);
    if (*threads == 0) {
        return UB_FAIL(error, UNBRAID_NO_MEMORY,
                       "out of memory: the limit of %zu MB (see ulimit) does not leave the %d MB "
                       "that matrix products need",
                       limit >> 20U, BUFFER_MB);
    }
    return UNBRAID_OK;
}
