#include "chain/timeline.h"

#include "base/marks.h"

/* Counts the segments, and lists them if `segment` is not NULL. */
static size_t find_segments(size_t samples, const uint8_t *starts, const uint8_t *skipped,
                            ub_segment *segment) {
    size_t count = 0;
    size_t packed = 0;
    size_t gap = 0;
    bool joined = false; /* no boundary has come since the last segment */
    size_t boundary = 0; /* the next one */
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
        boundary = boundary < t ? ub_next_mark(starts, UB_ANY_MARK, t, samples) : boundary;
        t = ub_next_mark(skipped, UB_ANY_MARK, t, boundary);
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

/* Ages rise by `slope` a step, for `steps` steps. */
typedef struct {
    float age, slope;
    size_t steps;
} age_run;

static age_run run_from(const ub_timeline *timeline, const ub_segment *segment, size_t packed) {
    const size_t offset = packed - segment->packed;
    if (packed >= timeline->length) {
        return (age_run){-1, 0, SIZE_MAX};
    }
    if (offset >= segment->length) {
        return (age_run){-0.5F, 0, segment[1].packed - packed};
    }
    return (age_run){(float)(ptrdiff_t)offset + (segment->bridged ? 0.5F : 0), 1,
                     segment->length - offset};
}

void ub_timeline_fill_ages(const ub_timeline *timeline, size_t first, size_t end) {
    const ub_segment *segment[UB_LANES];
    for (size_t lane = 0; lane < UB_LANES; lane++) {
        segment[lane] = ub_timeline_segment(timeline, ub_timeline_packed(timeline, lane, first));
    }
    end += end == timeline->steps;
    for (size_t step = first, steps = 0; step < end; step += steps) {
        float ages[UB_LANES], slopes[UB_LANES];
        steps = ub_min(end - step, UB_BLOCK_STEPS);
        for (size_t lane = 0; lane < UB_LANES; lane++) {
            const size_t packed = ub_timeline_packed(timeline, lane, step);
            segment[lane] = ub_segment_from(timeline, segment[lane], packed);
            const age_run run = run_from(timeline, segment[lane], packed);
            ages[lane] = run.age;
            slopes[lane] = run.slope;
            steps = ub_min(steps, run.steps);
        }
        for (size_t t = step * UB_LANES; t < (step + steps) * UB_LANES; t += UB_LANES) {
            for (size_t lane = 0; lane < UB_LANES; lane++) {
                timeline->age[t + lane] = ages[lane];
                ages[lane] += slopes[lane];
            }
        }
    }
}

ub_timeline ub_timeline_outline(ub_arena *arena, size_t samples, const uint8_t *starts,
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
    return ub_timeline_piece(&timeline, 0, timeline.length);
}

ub_timeline ub_timeline_piece(const ub_timeline *whole, size_t origin, size_t length) {
    ub_timeline piece = *whole;
    piece.origin = origin;
    piece.steps = ub_divide_up(ub_min(length, whole->length - origin), UB_LANES);
    piece.blocks = count_blocks(piece.steps);
    piece.age = NULL;
    return piece;
}

ub_timeline ub_timeline_create(ub_arena *arena, size_t samples, const uint8_t *starts,
                               const uint8_t *skipped) {
    ub_timeline timeline = ub_timeline_outline(arena, samples, starts, skipped);
    if (timeline.steps > 0) {
        timeline.age = UB_NEW(arena, (timeline.steps + 1) * UB_LANES, float);
    }
    if (timeline.age != NULL) {
        ub_timeline_fill_ages(&timeline, 0, timeline.steps);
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
        }
    }
    timeline.samples = timeline.age != NULL ? ub_timeline_live_samples(&timeline, 0) : 0;
    return timeline;
}

ub_block ub_timeline_block(const ub_timeline *timeline, size_t index, size_t warmup) {
    const size_t first = index * timeline->steps / timeline->blocks;
    const size_t end = (index + 1) * timeline->steps / timeline->blocks;
    return (ub_block){first, end - first, timeline->age + first * UB_LANES, warmup};
}

/* The last segment that begins by a packed place, or by a sample of the recording. */
static const ub_segment *search(const ub_timeline *timeline, size_t place, bool packed) {
    size_t low = 0;
    size_t high = timeline->segments;
    while (high - low > 1) {
        const size_t middle = low + (high - low) / 2;
        if ((packed ? timeline->segment[middle].packed : timeline->segment[middle].first) <=
            place) {
            low = middle;
        } else {
            high = middle;
        }
    }
    return &timeline->segment[low];
}

const ub_segment *ub_timeline_segment(const ub_timeline *timeline, size_t packed) {
    return search(timeline, packed, true);
}

size_t ub_timeline_locate(const ub_timeline *timeline, size_t t) {
    const ub_segment *segment = search(timeline, t, false);
    if (timeline->segments == 0 || t < segment->first) {
        return SIZE_MAX;
    }
    const size_t packed = segment->packed + t - segment->first;
    const bool last = segment + 1 == timeline->segment + timeline->segments;
    return packed < (last ? timeline->length : segment[1].packed) ? packed : SIZE_MAX;
}

size_t ub_timeline_live_samples(const ub_timeline *timeline, size_t warmup) {
    const size_t width = ub_timeline_width(timeline);
    const float least = (float)warmup;
    uint32_t live = 0; /* as wide as an age, so that the loop vectorises */
    for (size_t t = 0; t < width; t++) {
        live += timeline->age[t] >= least;
    }
    return live;
}
