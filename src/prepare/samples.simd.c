#include "prepare/samples.h"

#include "base/convert.h"
#include "base/simd.h"

enum { WIDTH = UB_WIDTH / 2 };

/* Bytes. */
enum { AHEAD = 4096 };

typedef double doubles __attribute__((vector_size(WIDTH * 8), aligned(8)));
typedef int64_t flags __attribute__((vector_size(WIDTH * 8)));

UB_INLINE doubles load(const double *from) {
    return *(const doubles *)from;
}

UB_INLINE void centre_sample(ub_centring by, const double *sample, double *result, double *sums) {
    size_t c = 0;
    for (; c + WIDTH <= by.channels; c += WIDTH) {
        ub_fetch_ahead(sample + c, AHEAD);
        const doubles scale = load(by.scale + c);
        const doubles value =
            (doubles)((flags)((load(sample + c) - load(by.centre + c)) * scale) & (scale != 0));
        *(doubles *)(result + c) = value;
        if (sums != NULL) {
            *(doubles *)(sums + c) += value;
        }
    }
    for (; c < by.channels; c++) {
        result[c] = by.scale[c] != 0 ? (sample[c] - by.centre[c]) * by.scale[c] : 0;
        if (sums != NULL) {
            sums[c] += result[c];
        }
    }
}

static void centre(ub_centring centring, const double *samples, size_t count, double *result,
                   size_t stride, double *sums) {
    for (size_t t = 0; sums == NULL && t < count; t++) {
        centre_sample(centring, samples + t * centring.channels, result + t * stride, NULL);
    }
    for (size_t t = 0; sums != NULL && t < count; t++) {
        centre_sample(centring, samples + t * centring.channels, result + t * stride, sums);
    }
}

static size_t count_repeats(ub_limits limits, const double *values, const double *before) {
    flags fine = ~(flags){0};
    flags equal = {0};
    size_t i = 0;
    for (; i + WIDTH <= limits.count; i += WIDTH) {
        ub_fetch_ahead(values + i, AHEAD);
        const doubles value = load(values + i), change = value - load(before + i);
        const doubles jump = load(limits.jump + i);
        fine &= (change < jump) & (-change < jump) & (value != load(limits.low + i)) &
                (value != load(limits.high + i));
        equal -= change == 0;
    }
    bool ordinary = true;
    size_t repeats = 0;
    for (; i < limits.count; i++) {
        ordinary &= fabs(values[i] - before[i]) < limits.jump[i] && values[i] != limits.low[i] &&
                    values[i] != limits.high[i];
        repeats += values[i] - before[i] == 0;
    }
    for (size_t k = 0; k < WIDTH; k++) {
        ordinary &= fine[k] != 0;
        repeats += (size_t)equal[k];
    }
    return ordinary ? repeats : SIZE_MAX;
}

static bool are_finite(const double *values, size_t count) {
    flags fine = ~(flags){0};
    size_t i = 0;
    for (; i + WIDTH <= count; i += WIDTH) {
        ub_fetch_ahead(values + i, AHEAD);
        fine &= load(values + i) * 0 == 0;
    }
    bool finite = true;
    for (; i < count; i++) {
        finite &= isfinite(values[i]) != 0;
    }
    for (size_t k = 0; k < WIDTH; k++) {
        finite &= fine[k] != 0;
    }
    return finite;
}

UB_INLINE void order_pair(double *first, double *second) {
    for (size_t k = 0; k < UB_SORTED_AT_ONCE; k += WIDTH) {
        const doubles a = load(first + k), b = load(second + k);
        const flags swap = ((flags)a ^ (flags)b) & (b < a);
        *(doubles *)(first + k) = (doubles)((flags)a ^ swap);
        *(doubles *)(second + k) = (doubles)((flags)b ^ swap);
    }
}

/* Orders the places i and i + distance, for each i whose `bit` is as `wanted`. */
static void order_round(size_t count, double *values, size_t bit, size_t wanted, size_t distance) {
    for (size_t i = wanted; i + distance < count; i = (((i | bit) + 1) & ~bit) | wanted) {
        order_pair(values + i * UB_SORTED_AT_ONCE, values + (i + distance) * UB_SORTED_AT_ONCE);
    }
}

/* Batcher's merge exchange. Which places it compares does not depend on the values. */
static void sort(size_t count, double *values) {
    size_t top = 1;
    while (2 * top < count) {
        top *= 2;
    }
    for (size_t bit = top; bit > 0; bit /= 2) {
        order_round(count, values, bit, 0, bit);
        for (size_t span = top; span > bit; span /= 2) {
            order_round(count, values, bit, bit, span - bit);
        }
    }
}

static void add_powers(ub_rows rows, size_t width, float *powers) {
    for (size_t i = 0; i < rows.count; i++) {
        ub_vector sums[UB_PARTS] = {0};
        for (size_t t = 0; t < width; t += UB_LANES) {
            __builtin_prefetch(ub_row(rows, i + 1 < rows.count ? i + 1 : i) + t);
            for (size_t part = 0; part < UB_PARTS; part++) {
                const ub_vector value = ub_load(ub_row(rows, i) + t + part * UB_WIDTH);
                sums[part] += value * value;
            }
        }
        for (size_t part = 0; part < UB_PARTS; part++) {
            ub_store(powers + part * UB_WIDTH, ub_load(powers + part * UB_WIDTH) + sums[part]);
        }
    }
}

static void difference(const float *before, const float *age, size_t width, float *result) {
    for (size_t t = 0; t < width; t += UB_WIDTH) {
        const ub_vector change = ub_load(before + t + UB_LANES) - ub_load(before + t);
        ub_store(result + t, ub_where(ub_load(age + t) >= 1, change));
    }
}

UB_KERNELS(ub_sample_kernels) = {centre, count_repeats, are_finite, sort, add_powers, difference};
