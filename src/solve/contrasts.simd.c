#include "solve/contrasts.h"

#include <math.h>

#include "base/simd.h"

static double soft_sign(const float *source, size_t width, float *scores) {
    ub_vector slopes = {0};
    for (size_t t = 0; t < width; t += UB_WIDTH) {
        const ub_vector y = ub_load(source + t);
        const ub_vector scale = 1.0F / ub_sqrt(1.0F + y * y);
        ub_store(scores + t, y * scale);
        slopes += scale * scale * scale;
    }
    return ub_total(slopes);
}

static double tiles(const float *source, size_t frequencies, float least, float *scores,
                    float *slopes) {
    enum { SIZE = 2 * UB_TILE_BAND };
    ub_vector bits = {0};
    for (size_t tile = 0; tile < frequencies / UB_TILE_BAND * UB_PARTS; tile++) {
        size_t places[SIZE];
        ub_vector power = {0};
        for (size_t i = 0; i < SIZE; i++) {
            const size_t step =
                i / UB_TILE_BAND * frequencies + tile / UB_PARTS * UB_TILE_BAND + i % UB_TILE_BAND;
            places[i] = step * UB_LANES + tile % UB_PARTS * UB_WIDTH;
            power += ub_load(source + places[i]) * ub_load(source + places[i]);
        }
        const ub_vector variance = power * (1.0F / SIZE) + least;
        const ub_vector precision = 1.0F / variance;
        bits += ub_log2(variance);
        for (size_t i = 0; i < SIZE; i++) {
            ub_store(scores + places[i], ub_load(source + places[i]) * precision);
            if (slopes != NULL) {
                ub_store(slopes + places[i], precision);
            }
        }
    }
    return -0.5 * SIZE * M_LN2 * ub_total(bits);
}

UB_KERNELS(ub_contrast_kernels) = {soft_sign, tiles};
