#include "process.h"

#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <time.h>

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
