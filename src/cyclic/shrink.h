/* Wiener's filter in time and scale, for a shape that was averaged from noisy beats. Without it,
 * taking a faint heart out of a lead would add more noise than it removes heart. */
#ifndef UB_SHRINK_H
#define UB_SHRINK_H

#include "base/memory.h"

enum { UB_MOST_SCALES = 24 };

typedef struct {
    size_t length, scales;
    float noise[UB_MOST_SCALES]; /* its power at each scale */
    float *smooth, *detail, *power, *spare;
} ub_shrinker;

/* Check the arena. */
ub_shrinker ub_shrinker_create(ub_arena *arena, size_t length);

/* Learns the noise from `count` shapes (count x length) that hold nothing else. */
void ub_shrinker_learn(ub_shrinker *shrinker, size_t count, const float *shapes);

void ub_shrink(const ub_shrinker *shrinker, float *shape);

#endif
