#include "watch.h"

#include <time.h>

bool watch_progress(const unbraid_progress *progress, void *context) {
    watch *self = context;
    struct timespec clock;
    clock_gettime(CLOCK_MONOTONIC, &clock);
    const double now = (double)clock.tv_sec + 1e-9 * (double)clock.tv_nsec;
    if (self->due == 0) {
        self->due = now + self->interval;
    }
    if (now < self->due) {
        return true;
    }
    self->due = now + self->interval;
    return self->listener(progress, self->context);
}
