#include "feed.h"

#include "check.h"

feed feed_create(size_t samples, double deviation, uint64_t seed) {
    feed made = {.samples = samples, .random = ub_random_stream(seed, 0)};
    made.values = UB_NEW(&made.arena, samples, double);
    made.labels = UB_NEW(&made.arena, samples, uint8_t);
    made.marks = UB_NEW(&made.arena, samples, uint8_t);
    assert_false(made.arena.failed);
    made.marks[0] = UB_BEGINS;
    for (size_t t = 0; t < samples; t++) {
        made.values[t] = deviation * ub_gaussian(&made.random);
    }
    return made;
}

void feed_hide(feed *self, size_t first, size_t count, uint8_t label) {
    for (size_t t = first; t < first + count; t++) {
        self->values[t] = 0;
        self->labels[t] = label;
        self->marks[t] |= UB_HIDDEN;
    }
}

ub_stretch feed_part(const feed *self, size_t first, size_t count) {
    return (ub_stretch){first, count, self->values + first, self->labels + first,
                        self->marks + first};
}

bool feed_next(feed *self, ub_stretch *stretch) {
    const size_t wanted = 1 + ub_random_bits(&self->random) % (self->samples / 3 + 1);
    *stretch = feed_part(self, self->fed, ub_min(wanted, self->samples - self->fed));
    self->fed += stretch->count;
    return stretch->count > 0;
}
