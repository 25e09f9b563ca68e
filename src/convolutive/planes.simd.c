#include "convolutive/planes.h"

#include "base/simd.h"

/* Triangles by repeated [1 2 1] filters with holes: a pass per octave, and no running sum to lose
 * a quiet bin beside a loud one. Both buffers have `count` zeros on either side. Returns the one
 * that holds the result. */
static float *triangle(size_t octaves, size_t count, float *values, float *other) {
    for (size_t step = 1; octaves > 0 && step < count; step *= 2, octaves--) {
        for (size_t i = 0; i < count; i += UB_WIDTH) {
            const ub_vector sides = ub_load(values + i - step) + ub_load(values + i + step);
            ub_store(other + i, 0.5F * ub_load(values + i) + 0.25F * sides);
        }
        float *spare = values;
        values = other;
        other = spare;
    }
    return values;
}

static void smooth(ub_smoothing smoothing, size_t groups, const ub_real *const frames[3],
                   ub_real *scratch, ub_real *variances) {
    const size_t count = groups * UB_LANES;
    float *first = (float *)(scratch + groups);
    float *second = (float *)(scratch + 4 * groups);
    float *result = (float *)variances;
    const float side = smoothing.lingers ? 1.0F / 3 : 0;
    for (size_t i = 0; i < count; i += UB_WIDTH) {
        const ub_vector sides =
            ub_load((const float *)frames[0] + i) + ub_load((const float *)frames[2] + i);
        ub_store(first + i, (1 - 2 * side) * ub_load((const float *)frames[1] + i) + side * sides);
    }
    const float *smoothed = triangle(smoothing.octaves, count, first, second);
    for (size_t i = 0; i < count; i += UB_WIDTH) {
        ub_store(result + i, ub_load(smoothed + i) + smoothing.floor);
    }
}

UB_KERNELS(ub_plane_kernels) = {smooth};
