/* What OpenBLAS keeps for the whole process: its thread count and its buffers. */
#include <cblas.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "base/linalg.h"
#include "base/memory.h"

/* Weak, because not every build of OpenBLAS exports them. */
__attribute__((weak, visibility("default"))) void *blas_memory_alloc(int position);
__attribute__((weak, visibility("default"))) void blas_memory_free(void *buffer);

enum { BUFFER_MB = 129, MOST_BUFFERS = 32 };

/* OpenBLAS keeps one thread count for the process, so concurrent calls must agree on who restores
 * it. This guard is the library's only static variable. */
static struct {
    pthread_mutex_t mutex;
    size_t calls;
    int threads_before;
    size_t buffers; /* that OpenBLAS is known to have mapped */
} guard = {.mutex = PTHREAD_MUTEX_INITIALIZER};

bool ub_blas_enter(void) {
    pthread_mutex_lock(&guard.mutex);
    if (guard.calls++ == 0) {
        guard.threads_before = openblas_get_num_threads();
        if (guard.threads_before != 1) {
            openblas_set_num_threads(1);
        }
    }
    /* The serial flavour has no locks of its own, so callers take turns. */
    const bool thread_safe = openblas_get_parallel() != 0;
    if (thread_safe) {
        pthread_mutex_unlock(&guard.mutex);
    }
    return thread_safe;
}

void ub_blas_leave(void) {
    if (openblas_get_parallel() != 0) {
        pthread_mutex_lock(&guard.mutex);
    }
    if (--guard.calls == 0 && guard.threads_before != 1) {
        openblas_set_num_threads(guard.threads_before);
    }
    pthread_mutex_unlock(&guard.mutex);
}

static size_t memory_limit(int resource) {
    struct rlimit limit;
    return getrlimit(resource, &limit) == 0 ? limit.rlim_cur : RLIM_INFINITY;
}

static bool can_map(size_t bytes) {
    void *probe = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return probe != MAP_FAILED && munmap(probe, bytes) == 0;
}

/* OpenBLAS maps a buffer for each thread that is inside it at once, keeps them for later calls, and
 * retries forever when a mapping is refused. So they are mapped here, while failure can be told. */
unbraid_status ub_blas_reserve(size_t *threads, unbraid_error *error) {
    const size_t limit = ub_min(memory_limit(RLIMIT_AS), memory_limit(RLIMIT_DATA));
    if (limit == RLIM_INFINITY || blas_memory_alloc == NULL) {
        return UNBRAID_OK;
    }
    const size_t bytes = (size_t)BUFFER_MB << 20U;
    const size_t wanted = ub_min(ub_min(*threads, MOST_BUFFERS), ub_max(limit / 4 / bytes, 1));
    void *buffers[MOST_BUFFERS];
    size_t held = 0;
    pthread_mutex_lock(&guard.mutex);
    while (guard.buffers < wanted && held < wanted && (held < guard.buffers || can_map(bytes))) {
        buffers[held++] = blas_memory_alloc(0);
    }
    for (size_t i = 0; i < held; i++) {
        blas_memory_free(buffers[i]);
    }
    guard.buffers = ub_max(guard.buffers, held);
    *threads = ub_min(wanted, guard.buffers);
    pthread_mutex_unlock(&guard.mutex);
    if (*threads == 0) {
        return UB_FAIL(error, UNBRAID_NO_MEMORY,
                       "out of memory: the limit of %zu MB (see ulimit) does not leave the %d MB "
                       "that matrix products need",
                       limit >> 20U, BUFFER_MB);
    }
    return UNBRAID_OK;
}
