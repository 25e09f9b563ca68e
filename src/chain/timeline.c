#include "chain/timeline.h"

/* Counts the segments, and lists them if `segment` is not NULL. */
static size_t find_segments(size_t samples, const uint8_t *starts, const uint8_t *skipped,
                            ub_segment *segment) {
    size_t count = 0;
    size_t packed = 0;
    size_t gap = 0;
    bool joined = false; /* no boundary has come since the last segment */
    for (size_t t = 0; t < samples;) {
        joined = joined && !(starts != NULL && starts[t]);
        if (skipped != NULL && skipped[t]) {
            gap++;
            t++;
            continue;
        }
        const bool bridged = joined && gap <= UB_LONGEST_BRIDGED_GAP;
        packed += bridged ? gap : 0;
        gap = 0;
        joined = true;
        const size_t first = t++;
        while (t < samples && !(starts != NULL && starts[t]) && !(skipped != NULL && skipped[t])) {
            t++;
        }
        if (segment != NULL) {
            segment[count] = (ub_segment){first, t - first, packed, bridged};
        }
        packed += t - first;
        count++;
    }
    return count;
}

/* Even a short recording gets a few blocks, in a number that threads share evenly. Each block
 * repeats its warm-up, so there are eight only if they are still half as long as they may be. */
static size_t count_blocks(size_t steps) {
    const size_t shortest = UB_BLOCK_STEPS / 4;
    const size_t multiple = steps >= 16 * shortest  ? 8
                            : steps >= 4 * shortest ? 4
                            : steps >= 2 * shortest ? 2
                                                    : 1;
    return ub_divide_up(ub_divide_up(steps, UB_BLOCK_STEPS), multiple) * multiple;
}

static void fill_ages(ub_timeline *timeline) {
    const ub_segment *segment[UB_LANES];
    for (size_t lane = 0; lane < UB_LANES; lane++) {
        segment[lane] = ub_timeline_segment(timeline, lane * timeline->steps);
    }
    for (size_t step = 0; step <= timeline->steps; step++) {
        for (size_t lane = 0; lane < UB_LANES; lane++) {
            const size_t packed = lane * timeline->steps + step;
            float age = -1;
            if (packed < timeline->length) {
                const ub_segment *own = segment[lane] =
                    ub_segment_from(timeline, segment[lane], packed);
                const size_t offset = packed - own->packed;
                age = offset < own->length ? (float)(ptrdiff_t)offset + (own->bridged ? 0.5F : 0)
                                           : -0.5F;
            }
            timeline->age[step * UB_LANES + lane] = age;
        }
    }
}

ub_timeline ub_timeline_create(ub_arena *arena, size_t samples, const uint8_t *starts,
                               const uint8_t *skipped) {
    ub_timeline timeline = {.segments = find_segments(samples, starts, skipped, NULL)};
    timeline.segment = UB_NEW(arena, timeline.segments, ub_segment);
    if (timeline.segment == NULL || timeline.segments == 0) {
        return timeline;
    }
    find_segments(samples, starts, skipped, timeline.segment);
    const ub_segment *last = &timeline.segment[timeline.segments - 1];
    timeline.length = last->packed + last->length;
    for (const ub_segment *segment = timeline.segment; segment <= last; segment++) {
        timeline.samples += segment->length;
    }
    timeline.steps = ub_divide_up(timeline.length, UB_LANES);
    timeline.blocks = count_blocks(timeline.steps);
    timeline.age = UB_NEW(arena, (timeline.steps + 1) * UB_LANES, float);
    if (timeline.age != NULL) {
        fill_ages(&timeline);
    }
    return timeline;
}

ub_timeline ub_timeline_of_stretches(ub_arena *arena, const ub_timeline *whole,
                                     const size_t *origins, size_t runs, size_t steps) {
    ub_timeline timeline = {.steps = runs * steps, .blocks = count_blocks(runs * steps)};
    timeline.age = UB_NEW(arena, (timeline.steps + 1) * UB_LANES, float);
    for (size_t step = 0; timeline.age != NULL && step < timeline.steps; step++) {
        const float within = (float)(step % steps);
        const size_t *firsts = origins + step / steps * UB_LANES;
        const float *ages = whole->age + step % steps * UB_LANES;
        for (size_t lane = 0; lane < UB_LANES; lane++) {
            const float age = ages[firsts[lane]];
            timeline.age[step * UB_LANES + lane] = age < within ? age : within;
            timeline.samples += age >= 0;
        }
    }
    return timeline;
}

ub_block ub_timeline_block(const ub_timeline *timeline, size_t index, size_t warmup) {
    const size_t first = index * timeline->steps / timeline->blocks;
    const size_t end = (index + 1) * timeline->steps / timeline->blocks;
    return (ub_block){first, end - first, timeline->age + first * UB_LANES, warmup};
}

const ub_segment *ub_timeline_segment(const ub_timeline *timeline, size_t packed) {
    size_t low = 0;
    size_t high = timeline->segments;
    while (high - low > 1) {
        const size_t middle = low + (high - low) / 2;
        if (timeline->segment[middle].packed <= packed) {
            low = middle;
        } else {
            high = middle;
        }
    }
    return &timeline->segment[low];
}

size_t ub_timeline_live_samples(const ub_timeline *timeline, size_t warmup) {
    size_t live = 0;
    for (size_t t = 0; t < ub_timeline_width(timeline); t++) {
        live += timeline->age[t] >= (float)warmup;
    }
    return live;
}
