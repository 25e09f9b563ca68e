/* What the measures of a source are fed: one stretch of it after another, in order. */
#ifndef UB_STRETCH_H
#define UB_STRETCH_H

#include <stdint.h>

#include "base/memory.h"

/* A sample's marks: a segment begins there; it is missing, or no fit would use it. */
enum { UB_BEGINS = 1, UB_HIDDEN = 2 };

/* A chain of K states has two more labels: K where the state is unknown, and K + 1 where the sample
 * is hidden. */
enum { UB_EXTRA_LABELS = 2 };

/* The arrays point at sample `first`. They reach back far enough for any frame or window that ends
 * in this stretch. */
typedef struct {
    size_t first, count;
    const double *values; /* less a constant near their mean; 0 where hidden */
    const uint8_t *labels;
    const uint8_t *marks;
} ub_stretch;

/* Where sample t of the recording is in the stretch's arrays. */
static inline ptrdiff_t ub_stretch_offset(const ub_stretch *stretch, size_t t) {
    return (ptrdiff_t)t - (ptrdiff_t)stretch->first;
}

static inline size_t ub_stretch_end(const ub_stretch *stretch) {
    return stretch->first + stretch->count;
}

/* The end of the run that begins at t: samples of one segment, all hidden or none. */
static inline size_t ub_marked_run_end(const uint8_t *marks, size_t t, size_t count) {
    const uint8_t kind = marks[t] & UB_HIDDEN;
    do {
        t++;
    } while (t < count && marks[t] == kind);
    return t;
}

#endif
