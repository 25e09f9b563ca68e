/* How time lies in memory. The usable samples are put end to end and cut into UB_LANES equal
 * lanes; a row holds step 0 of every lane, then step 1, and so on. One vector operation then
 * advances several distant moments at once, and a lag of l is an offset of l * UB_LANES. */
#ifndef UB_TIMELINE_H
#define UB_TIMELINE_H

#include <stdint.h>

#include "base/isa.h"
#include "base/memory.h"

/* Steps in a block, at most: a chain's scratch rows for one block stay in the L2 cache. */
enum { UB_BLOCK_STEPS = 256 };

/* Floats between scratch rows. Not a power of two, which would map all rows to one cache set. */
enum { UB_BLOCK_STRIDE = (UB_BLOCK_STEPS + 5) * UB_LANES };

/* Chains run on through a gap of up to so many samples. After a longer one they begin afresh: a
 * state that lasts 50 samples has by then changed three times in four. */
enum { UB_LONGEST_BRIDGED_GAP = 64 };

/* Consecutive samples of a recording, with no gap or boundary among them. */
typedef struct {
    size_t first; /* in the recording */
    size_t length;
    size_t packed; /* its first place */
    bool bridged;  /* chains run on into it from the one before */
} ub_segment;

typedef struct {
    size_t samples;
    size_t length; /* packed places: the samples, and the bridged gaps between them */
    size_t origin; /* the first packed place: 0, except in a piece */
    size_t steps;  /* lane l holds the packed samples from origin + l * steps on */
    size_t blocks;
    /* (steps + 1) x UB_LANES: the samples since the segment began, or -1 in the padding after the
     * last sample. Chains begin afresh at 0 and -1. A bridged gap has -0.5, and the segment after
     * it has 0.5 added. The extra step repeats the next lane's first. */
    float *age;
    ub_segment *segment;
    size_t segments;
} ub_timeline;

/* Some steps of all lanes. A sample is live if its age is at least `warmup`: younger ones only
 * serve as the history of a filter, and say nothing about their state. */
typedef struct {
    size_t first;
    size_t steps;
    const float *age; /* from step `first` on */
    size_t warmup;
} ub_block;

/* Lays out a recording. starts[t] marks a boundary before sample t, and skipped[t] leaves sample t
 * out; either may be NULL. Check the arena. */
ub_timeline ub_timeline_create(ub_arena *arena, size_t samples, const uint8_t *starts,
                               const uint8_t *skipped);

/* The same without the ages. */
ub_timeline ub_timeline_outline(ub_arena *arena, size_t samples, const uint8_t *starts,
                                const uint8_t *skipped);

/* Up to `length` packed places from `origin` on, in lanes of their own and without the ages. Unless
 * it is the last piece, its length must be a multiple of UB_LANES. Its `samples`, `length` and
 * segments are still those of the whole. */
ub_timeline ub_timeline_piece(const ub_timeline *whole, size_t origin, size_t length);

/* Fills the ages of the steps from `first` to before `end`, and with the last step the extra one.
 */
void ub_timeline_fill_ages(const ub_timeline *timeline, size_t first, size_t end);

/* Each lane is `runs` stretches of `steps` steps, each a segment of its own. `origins` (runs x
 * UB_LANES) gives their first places in the rows of `whole`. It lists no segments. Check the arena.
 */
ub_timeline ub_timeline_of_stretches(ub_arena *arena, const ub_timeline *whole,
                                     const size_t *origins, size_t runs, size_t steps);

ub_block ub_timeline_block(const ub_timeline *timeline, size_t index, size_t warmup);

/* The floats in a row. */
static inline size_t ub_timeline_width(const ub_timeline *timeline) {
    return timeline->steps * UB_LANES;
}

static inline size_t ub_timeline_packed(const ub_timeline *timeline, size_t lane, size_t step) {
    return timeline->origin + lane * timeline->steps + step;
}

/* The place in a row of a packed sample, counted from the origin. */
static inline size_t ub_timeline_place(const ub_timeline *timeline, size_t packed) {
    return packed % timeline->steps * UB_LANES + packed / timeline->steps;
}

/* The segment that holds a packed sample, or that is followed by its gap. */
const ub_segment *ub_timeline_segment(const ub_timeline *timeline, size_t packed);

/* The same, given that of the packed sample before. */
static inline const ub_segment *ub_segment_from(const ub_timeline *timeline,
                                                const ub_segment *before, size_t packed) {
    return before +
           (before + 1 < timeline->segment + timeline->segments && packed == before[1].packed);
}

/* The packed place of the recording's sample t, or SIZE_MAX if it has none. */
size_t ub_timeline_locate(const ub_timeline *timeline, size_t t);

size_t ub_timeline_live_samples(const ub_timeline *timeline, size_t warmup);

#endif
