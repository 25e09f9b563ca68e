#include "scores/contrasts.h"

#include <math.h>

#include "base/simd.h"

static ub_soft_sums soft_sign(ub_soft_sign form, const float *source, size_t width, float *scores,
                              float *slopes) {
    ub_vector sums[6] = {0};
    for (size_t t = 0; t < width; t += UB_WIDTH) {
        const ub_vector y = ub_load(source + t);
        const ub_vector bell = 1.0F / ub_sqrt(1.0F + y * y);
        const ub_vector sign = y * bell;
        const ub_vector cube = bell * bell * bell;
        ub_store(scores + t,
                 form.linear * y + form.bent * sign + form.skewed * (bell - form.centre));
        if (slopes != NULL) {
            ub_store(slopes + t, form.linear + (form.bent - form.skewed * y) * cube);
        }
        sums[0] += y;
        sums[1] += bell;
        sums[2] += sign;
        sums[3] += y * sign;
        sums[4] += cube;
        sums[5] += y * cube;
    }
    return (ub_soft_sums){ub_total(sums[0]), ub_total(sums[1]), ub_total(sums[2]),
                          ub_total(sums[3]), ub_total(sums[4]), ub_total(sums[5])};
}

static double tiles(const float *source, size_t steps, float least, float *scores, float *slopes,
                    double *slope_sum) {
    enum { SIZE = 2 * UB_TILE_BAND };
    ub_vector bits = {0};
    ub_vector sum = {0};
    for (size_t tile = 0; tile < steps / SIZE * UB_PARTS; tile++) {
        const size_t first = tile / UB_PARTS * SIZE * UB_LANES + tile % UB_PARTS * UB_WIDTH;
        ub_vector power = {0};
        for (size_t t = first; t < first + SIZE * UB_LANES; t += UB_LANES) {
            power += ub_load(source + t) * ub_load(source + t);
        }
        const ub_vector variance = power * (1.0F / SIZE) + least;
        const ub_vector precision = 1.0F / variance;
        /* The variance follows each coefficient, which takes this much off its slope. */
        const ub_vector slope = precision * (1 - 2.0F / (SIZE * SIZE) * power * precision);
        bits += ub_log2(variance);
        sum += slope;
        for (size_t t = first; t < first + SIZE * UB_LANES; t += UB_LANES) {
            ub_store(scores + t, ub_load(source + t) * precision);
            if (slopes != NULL) {
                ub_store(slopes + t, slope);
            }
        }
    }
    *slope_sum += SIZE * ub_total(sum);
    return -0.5 * SIZE * M_LN2 * ub_total(bits);
}

UB_KERNELS(ub_contrast_kernels) = {soft_sign, tiles};
