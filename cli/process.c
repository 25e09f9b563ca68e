#include "process.h"

#include <stdatomic.h>
#include <time.h>

#include "platform/program.h"

double seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

/* `timeout` and some terminals deliver one request twice. */
#define ECHO_SECONDS 0.1

static atomic_int caught;
static _Atomic double caught_at;

static void on_interrupt(int number) {
    double never = 0;
    if (atomic_compare_exchange_strong(&caught_at, &never, seconds_now())) {
        caught = number;
    } else if (seconds_now() - caught_at > ECHO_SECONDS) {
        ub_os_end_by(number);
    }
}

void catch_interrupts(void) {
    ub_os_catch_interrupts(on_interrupt);
}

bool interrupted(void) {
    return caught != 0;
}

void pass_on_interrupt(void) {
    if (caught != 0) {
        ub_os_end_by(caught);
    }
}
