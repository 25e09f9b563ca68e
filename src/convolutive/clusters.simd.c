#include "convolutive/clusters.h"

#include "convolutive/complex.simd.h"

static void gather(ub_stack x, size_t frame, ub_complex *column) {
    for (size_t i = 0; i < x.size; i++) {
        column[i] = x.series[i][frame];
    }
}

/* The density is distance^-size. Ratios to the least distance keep its power in range. Returns the
 * log2 of the density. */
static ub_vector assign_frame(const ub_cluster_group *group, size_t t, size_t lane) {
    const size_t size = group->x.size;
    const size_t frames = group->x.frames;
    const ub_complex *column = group->scratch;
    ub_vector closeness[UB_MAX_ROWS];
    ub_vector closest = {0};
    ub_vector length = ub_splat(UB_LEAST_POWER);
    for (size_t i = 0; i < size; i++) {
        length += ub_norm(ub_get(column + i, lane));
    }
    for (size_t j = 0; j < group->sources; j++) {
        const ub_vector distance =
            UB_LEAST_POWER + ub_solve_lower(size, group->shapes + j * size * size, size, column,
                                            lane, group->scratch + size);
        ub_store(group->distances[j * frames + t].lane + lane, distance);
        closeness[j] = length / distance;
        closest = ub_maximum(closest, closeness[j]);
    }
    ub_vector total = {0};
    ub_vector priors = {0};
    for (size_t j = 0; j < group->sources; j++) {
        const ub_vector ratio = closeness[j] / closest;
        closeness[j] = ub_load(group->values[j * frames + t].lane + lane);
        priors += closeness[j];
        for (size_t i = 0; i < size; i++) {
            closeness[j] *= ratio;
        }
        total += closeness[j];
    }
    for (size_t j = 0; j < group->sources; j++) {
        ub_store(group->values[j * frames + t].lane + lane, closeness[j] / total);
    }
    return (float)size * ub_log2(closest) + ub_log2(total / priors);
}

static ub_real assign(const ub_cluster_group *group) {
    ub_real bits = {0};
    for (size_t t = 0; t < group->x.frames; t++) {
        gather(group->x, t, group->scratch);
        for (size_t lane = 0; lane < UB_LANES; lane += UB_WIDTH) {
            ub_store(bits.lane + lane, ub_load(bits.lane + lane) +
                                           assign_frame(group, t, lane) / (float)group->x.frames);
        }
    }
    return bits;
}

/* Entry (i, k) of L L^H. */
static void covariance_entry(size_t size, const ub_complex *shape, size_t i, size_t k,
                             ub_complex *entry) {
    for (size_t lane = 0; lane < UB_LANES; lane += UB_WIDTH) {
        ub_pair sum = {0};
        for (size_t l = 0; l <= ub_min(i, k); l++) {
            sum = ub_plus_inner(sum, ub_get(shape + i * size + l, lane),
                                ub_get(shape + k * size + l, lane));
        }
        ub_put(entry, lane, sum);
    }
}

static void sum_covariances(const ub_cluster_group *group, size_t t, ub_complex *total) {
    const size_t square = group->x.size * group->x.size;
    for (size_t i = 0; i < square * UB_PARTS; i++) {
        const size_t lane = i % UB_PARTS * UB_WIDTH;
        ub_pair sum = {0};
        for (size_t j = 0; j < group->sources; j++) {
            const ub_vector variance = ub_load(group->values[j * group->x.frames + t].lane + lane);
            const ub_pair entry = ub_get(group->scratch + j * square + i / UB_PARTS, lane);
            sum = (ub_pair){sum.re + variance * entry.re, sum.im + variance * entry.im};
        }
        ub_put(total + i / UB_PARTS, lane, sum);
    }
}

static void solve(const ub_cluster_group *group, ub_complex *const *result) {
    const size_t size = group->x.size;
    const size_t square = size * size;
    ub_complex *total = group->scratch + group->sources * square;
    ub_complex *column = total + square;
    ub_complex *row = column + size;
    for (size_t i = 0; i < group->sources * square; i++) {
        covariance_entry(size, group->shapes + i / square * square, i % square / size, i % size,
                         group->scratch + i);
    }
    for (size_t t = 0; t < group->x.frames; t++) {
        sum_covariances(group, t, total);
        UB_OWN(ub_complex_kernels).cholesky(size, UB_LOADING, UB_LEAST_POWER, total);
        gather(group->x, t, column);
        for (size_t lane = 0; lane < UB_LANES; lane += UB_WIDTH) {
            (void)ub_solve_lower(size, total, size, column, lane, row);
        }
        UB_OWN(ub_complex_kernels).divide(size, total, size, row);
        for (size_t i = 0; i < size * UB_PARTS; i++) {
            const size_t lane = i % UB_PARTS * UB_WIDTH;
            ub_put(result[i / UB_PARTS] + t, lane, ub_conjugate(ub_get(row + i / UB_PARTS, lane)));
        }
    }
}

static void image(const ub_cluster_group *group, size_t microphone, ub_complex *result) {
    for (size_t k = 0; k < group->x.size; k++) {
        covariance_entry(group->x.size, group->shapes, microphone, k, group->scratch + k);
    }
    UB_OWN(ub_complex_kernels).combine(group->x, group->scratch, result);
    for (size_t t = 0; t < group->x.frames; t++) {
        for (size_t lane = 0; lane < UB_LANES; lane += UB_WIDTH) {
            ub_put(result + t, lane,
                   ub_times(ub_get(result + t, lane), ub_load(group->values[t].lane + lane)));
        }
    }
}

UB_KERNELS(ub_cluster_kernels) = {assign, solve, image};
