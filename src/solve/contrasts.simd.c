#include "solve/contrasts.h"

#include <math.h>
#include <string.h>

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

/* Radix 2, by decimation in frequency: the results come in bit-reversed order. */
static void spectrum(size_t window, const float *turns, float *values, float *coefficients) {
    float *real = values;
    float *imaginary = values + window * UB_LANES;
    memset(imaginary, 0, window * UB_LANES * sizeof *imaginary);
    for (size_t half = window / 2, stride = 2; half > 0; half /= 2, stride *= 2) {
        for (size_t pair = 0; pair < window / 2; pair++) {
            const size_t k = pair & (half - 1);
            const float cosine = turns[k * stride];
            const float sine = turns[k * stride + 1];
            for (size_t lane = 0; lane < UB_LANES; lane += UB_WIDTH) {
                const size_t a = (2 * pair - k) * UB_LANES + lane;
                const size_t b = a + half * UB_LANES;
                const ub_vector parts[4] = {ub_load(real + a), ub_load(real + b),
                                            ub_load(imaginary + a), ub_load(imaginary + b)};
                ub_store(real + a, parts[0] + parts[1]);
                ub_store(imaginary + a, parts[2] + parts[3]);
                ub_store(real + b, (parts[0] - parts[1]) * cosine - (parts[2] - parts[3]) * sine);
                ub_store(imaginary + b,
                         (parts[0] - parts[1]) * sine + (parts[2] - parts[3]) * cosine);
            }
        }
    }
    for (size_t k = 0, place = 0; k < window / 2; k++) {
        memcpy(coefficients + 2 * k * UB_LANES, real + place * UB_LANES, UB_LANES * sizeof *real);
        memcpy(coefficients + (2 * k + 1) * UB_LANES, imaginary + place * UB_LANES,
               UB_LANES * sizeof *real);
        size_t bit = window / 2;
        for (; place & bit; bit /= 2) {
            place ^= bit;
        }
        place |= bit;
    }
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
            ub_store(slopes + t, slope);
        }
    }
    *slope_sum += SIZE * ub_total(sum);
    return -0.5 * SIZE * M_LN2 * ub_total(bits);
}

UB_KERNELS(ub_contrast_kernels) = {soft_sign, spectrum, tiles};
