#include "process.h"

#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <time.h>

#include "base/memory.h"

/* As it loads, OpenBLAS starts a spinning thread for each core that the process may use. The
 * library never uses them, so the process keeps to one core until main begins. Setting
 * OPENBLAS_NUM_THREADS here would not last: the C library sets up the environment afterwards. */
static cpu_set_t all_cores;
static bool narrowed;

__attribute__((no_sanitize("address", "thread"))) static void keep_to_one_core(void) {
    cpu_set_t one = {0};
    const int core = sched_getcpu();
    if (core >= 0 && sched_getaffinity(0, sizeof all_cores, &all_cores) == 0) {
        CPU_SET(core, &one);
        narrowed = sched_setaffinity(0, sizeof one, &one) == 0;
    }
}

__attribute__((used, section(".preinit_array"))) static void (*const before_libraries)(void) =
    keep_to_one_core;

void process_begin(void) {
    if (narrowed) {
        sched_setaffinity(0, sizeof all_cores, &all_cores);
    }
    /* A write past `ulimit -f` then fails as on a full disk, with a message. */
    signal(SIGXFSZ, SIG_IGN);
}

/* OpenBLAS maps a buffer for each thread that is inside it at once, keeps them for later calls, and
 * retries forever when a mapping is refused. So they are mapped here, while failure can be told. */
void *blas_memory_alloc(int position);
void blas_memory_free(void *buffer);

enum { BLAS_BUFFER_MB = 129, MOST_RESERVED = 32 };

static size_t memory_limit(int resource) {
    struct rlimit limit;
    return getrlimit(resource, &limit) == 0 ? limit.rlim_cur : RLIM_INFINITY;
}

static bool can_map(size_t bytes) {
    void *probe = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return probe != MAP_FAILED && munmap(probe, bytes) == 0;
}

unbraid_status reserve_blas_memory(size_t *threads, unbraid_error *error) {
    const size_t limit = ub_min(memory_limit(RLIMIT_AS), memory_limit(RLIMIT_DATA));
    if (limit == RLIM_INFINITY) {
        return UNBRAID_OK;
    }
    const size_t bytes = (size_t)BLAS_BUFFER_MB << 20U;
    const size_t wanted = ub_min(ub_min(*threads, MOST_RESERVED), ub_max(limit / 4 / bytes, 1));
    void *buffers[MOST_RESERVED];
    for (*threads = 0; *threads < wanted && can_map(bytes); ++*threads) {
        buffers[*threads] = blas_memory_alloc(0);
    }
    for (size_t i = 0; i < *threads; i++) {
        blas_memory_free(buffers[i]);
    }
    if (*threads == 0) {
        return UB_FAIL(error, UNBRAID_NO_MEMORY,
                       "out of memory: the limit of %zu MB (see ulimit) does not leave the %d MB "
                       "that matrix products need",
                       limit >> 20U, BLAS_BUFFER_MB);
    }
    return UNBRAID_OK;
}

double seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

/* `timeout` and some terminals deliver one request twice. */
#define ECHO_SECONDS 0.1

static atomic_int caught;
static _Atomic double caught_at;

static void end_by(int number) {
    signal(number, SIG_DFL);
    raise(number);
}

static void on_signal(int number) {
    double never = 0;
    if (atomic_compare_exchange_strong(&caught_at, &never, seconds_now())) {
        caught = number;
    } else if (seconds_now() - caught_at > ECHO_SECONDS) {
        end_by(number);
    }
}

/* A signal that was ignored at the start, as in a background job, stays so. */
static void catch_signal(int number) {
    struct sigaction action;
    if (sigaction(number, NULL, &action) == 0 && action.sa_handler != SIG_IGN) {
        action.sa_handler = on_signal;
        action.sa_flags = SA_RESTART;
        sigaction(number, &action, NULL);
    }
}

void catch_interrupts(void) {
    catch_signal(SIGINT);
    catch_signal(SIGTERM);
}

bool interrupted(void) {
    return caught != 0;
}

void pass_on_interrupt(void) {
    if (caught != 0) {
        end_by(caught);
    }
}
