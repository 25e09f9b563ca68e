/* A source as the measures see it, in stretches of any length. */
#ifndef TESTS_REPORT_FEED_H
#define TESTS_REPORT_FEED_H

#include "base/random.h"
#include "report/measure/stretch.h"

typedef struct {
    ub_arena arena;
    size_t samples;
    double *values;
    uint8_t *labels, *marks;
    ub_random random;
    size_t fed;
} feed;

/* One segment of Gaussian noise with this deviation, all in state 0. Release its arena. */
feed feed_create(size_t samples, double deviation, uint64_t seed);

void feed_hide(feed *self, size_t first, size_t count, uint8_t label);
ub_stretch feed_part(const feed *self, size_t first, size_t count);

/* The next stretch, of a random length; false after the last. */
bool feed_next(feed *self, ub_stretch *stretch);

#endif
