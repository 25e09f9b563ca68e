#include "platform/program.h"

#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "platform/system.h"

#ifdef __GLIBC__
#include <malloc.h>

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

/* Faults on new pages of 4 kB would take a seventh of a small fit's time. So the first megabytes of
 * the heap are huge pages, and what is freed is used again: malloc gets at once the thresholds up
 * to which it would move by itself. */
static void prepare_heap(void) {
    enum { HUGE_PAGE = 2 << 20, HUGE_PART = 8 * HUGE_PAGE, LARGEST_THRESHOLD = 32 << 20 };
    static char *volatile small_pages; /* held for good, so that the heap goes on after them */
    mallopt(M_MMAP_THRESHOLD, LARGEST_THRESHOLD);
    mallopt(M_TRIM_THRESHOLD, 2 * LARGEST_THRESHOLD);
    char *start = malloc(HUGE_PART);
    if (start != NULL) {
        ub_os_prefer_huge_pages(start, HUGE_PART);
        char *kept = realloc(start, HUGE_PAGE - (uintptr_t)start % HUGE_PAGE);
        small_pages = kept != NULL ? kept : start;
    }
    (void)small_pages;
}
#endif

/* NOLINTNEXTLINE(readability-non-const-parameter): Windows replaces the arguments */
void ub_os_begin_program(int *count, char ***words) {
    (void)count;
    (void)words;
#ifdef __GLIBC__
    if (narrowed) {
        sched_setaffinity(0, sizeof all_cores, &all_cores);
    }
    prepare_heap();
#endif
    /* A write past `ulimit -f` then fails as on a full disk, with a message. */
    signal(SIGXFSZ, SIG_IGN);
}

/* A signal that was ignored at the start, as in a background job, stays so. */
static void catch_signal(int number, void (*handler)(int number)) {
    struct sigaction action;
    if (sigaction(number, NULL, &action) == 0 && action.sa_handler != SIG_IGN) {
        action.sa_handler = handler;
        action.sa_flags = SA_RESTART;
        sigaction(number, &action, NULL);
    }
}

void ub_os_catch_interrupts(void (*handler)(int number)) {
    catch_signal(SIGINT, handler);
    catch_signal(SIGTERM, handler);
}

void ub_os_end_by(int number) {
    signal(number, SIG_DFL);
    raise(number);
}

static const char *_Atomic last_words;
static atomic_int last_status;

/* Several threads may come here at once. The first speaks, and ends them all. */
static void on_lost_page(int number) {
    (void)number;
    const char *message = atomic_exchange(&last_words, NULL);
    while (message == NULL) {
        pause();
    }
    const ssize_t unchecked = write(STDERR_FILENO, message, strlen(message));
    (void)unchecked;
    _exit(last_status);
}

void ub_os_catch_lost_pages(const char *message, int status) {
    last_words = message;
    last_status = status;
    catch_signal(SIGBUS, on_lost_page);
}

bool ub_os_is_terminal(int descriptor) {
    return isatty(descriptor);
}

int ub_os_terminal_columns(int descriptor) {
    struct winsize size = {0};
    return ioctl(descriptor, TIOCGWINSZ, &size) == 0 ? size.ws_col : 0;
}
