#include "convolutive/complex.simd.h"

#include <string.h>

#include "base/memory.h"

/* A tile of sums takes 2 TILE^2 registers, and its operands 2 TILE + 2: of 32, or of 16. */
#if UB_WIDTH == 16 || !defined(__x86_64__)
enum { TILE = 3 };
#else
enum { TILE = 2 };
#endif

/* Frames that stay in the L1 cache while all tiles pass over them. Summing in runs also keeps the
 * rounding of long sums small. */
enum { RUN = 64 };

/* A tile that juts out of the matrix repeats the last series, and drops those sums. */
UB_INLINE void add_tile(ub_stack x, const ub_real *weights, size_t top, size_t left, size_t first,
                        size_t lane, ub_complex *scatter) {
    const ub_complex *down[TILE];
    const ub_complex *across[TILE];
    for (size_t i = 0; i < TILE; i++) {
        down[i] = x.series[ub_min(top + i, x.size - 1)];
        across[i] = x.series[ub_min(left + i, x.size - 1)];
    }
    ub_pair sums[TILE][TILE] = {0};
    const size_t end = ub_min(first + RUN, x.frames);
    for (size_t t = first; t < end; t++) {
        ub_pair weighted[TILE];
#pragma GCC unroll 3
        for (size_t i = 0; i < TILE; i++) {
            weighted[i] = ub_times(ub_get(down[i] + t, lane), ub_load(weights[t].lane + lane));
        }
#pragma GCC unroll 3
        for (size_t j = 0; j < TILE; j++) {
            const ub_pair other = ub_get(across[j] + t, lane);
#pragma GCC unroll 3
            for (size_t i = 0; i < TILE; i++) {
                sums[i][j] = ub_plus_inner(sums[i][j], weighted[i], other);
            }
        }
    }
    const float share = 1.0F / (float)x.frames;
#pragma GCC unroll 9
    for (size_t k = 0; k < (size_t)TILE * TILE; k++) {
        const size_t i = k / TILE;
        const size_t j = k % TILE;
        if (top + i < x.size && left + j <= top + i) {
            ub_complex *entry = scatter + (top + i) * x.size + left + j;
            const ub_pair old = ub_get(entry, lane);
            ub_put(entry, lane,
                   (ub_pair){old.re + share * sums[i][j].re, old.im + share * sums[i][j].im});
        }
    }
}

static void scatter(ub_stack x, const ub_real *weights, ub_complex *result) {
    memset(result, 0, x.size * x.size * sizeof *result);
    for (size_t first = 0; first < x.frames; first += RUN) {
        for (size_t top = 0; top < x.size; top += TILE) {
            for (size_t left = 0; left <= top; left += TILE) {
                for (size_t lane = 0; lane < UB_LANES; lane += UB_WIDTH) {
                    add_tile(x, weights, top, left, first, lane, result);
                }
            }
        }
    }
}

static void cholesky(size_t size, float relative, float absolute, ub_complex *matrix) {
    for (size_t lane = 0; lane < UB_LANES; lane += UB_WIDTH) {
        for (size_t j = 0; j < size; j++) {
            ub_complex *upper = matrix + j * size;
            const ub_vector loading = relative * ub_load(upper[j].re + lane) + absolute;
            ub_vector pivot = ub_load(upper[j].re + lane) + loading;
            for (size_t k = 0; k < j; k++) {
                pivot -= ub_norm(ub_get(upper + k, lane));
            }
            const ub_vector root = ub_sqrt(ub_maximum(pivot, loading));
            const ub_vector inverse = 1.0F / root;
            ub_put(upper + j, lane, (ub_pair){.re = root});
            for (size_t i = j + 1; i < size; i++) {
                ub_complex *lower = matrix + i * size;
                ub_pair sum = ub_get(lower + j, lane);
                for (size_t k = 0; k < j; k++) {
                    sum = ub_minus(sum, ub_get(lower + k, lane),
                                   ub_conjugate(ub_get(upper + k, lane)));
                }
                ub_put(lower + j, lane, ub_times(sum, inverse));
            }
        }
    }
}

static void divide_lanes(size_t size, const ub_complex *factor, size_t stride, size_t lane,
                         ub_complex *row) {
    for (size_t i = size; i-- > 0;) {
        const ub_complex *line = factor + i * stride;
        const ub_pair value = ub_times(ub_get(row + i, lane), 1.0F / ub_load(line[i].re + lane));
        ub_put(row + i, lane, value);
        for (size_t k = 0; k < i; k++) {
            ub_put(row + k, lane, ub_minus(ub_get(row + k, lane), value, ub_get(line + k, lane)));
        }
    }
}

static void divide(size_t size, const ub_complex *factor, size_t stride, ub_complex *row) {
    for (size_t lane = 0; lane < UB_LANES; lane += UB_WIDTH) {
        divide_lanes(size, factor, stride, lane, row);
    }
}

UB_INLINE void combine_frames(ub_stack x, const ub_complex *row, size_t first, size_t count,
                              size_t lane, ub_complex *result) {
    ub_pair sums[4] = {0};
    for (size_t i = 0; i < x.size; i++) {
        const ub_pair coefficient = ub_get(row + i, lane);
#pragma GCC unroll 4
        for (size_t t = 0; t < count; t++) {
            sums[t] = ub_plus(sums[t], coefficient, ub_get(x.series[i] + first + t, lane));
        }
    }
#pragma GCC unroll 4
    for (size_t t = 0; t < count; t++) {
        ub_put(result + first + t, lane, sums[t]);
    }
}

static void combine(ub_stack x, const ub_complex *row, ub_complex *result) {
    for (size_t lane = 0; lane < UB_LANES; lane += UB_WIDTH) {
        size_t t = 0;
        for (; t + 4 <= x.frames; t += 4) {
            combine_frames(x, row, t, 4, lane, result);
        }
        for (; t < x.frames; t++) {
            combine_frames(x, row, t, 1, lane, result);
        }
    }
}

static ub_real power(ub_stack x, ub_real *powers) {
    ub_real mean;
    for (size_t lane = 0; lane < UB_LANES; lane += UB_WIDTH) {
        ub_vector total = {0};
        for (size_t t = 0; t < x.frames; t++) {
            ub_vector sum = {0};
            for (size_t i = 0; i < x.size; i++) {
                sum += ub_norm(ub_get(x.series[i] + t, lane));
            }
            ub_store(powers[t].lane + lane, sum);
            total += sum;
        }
        ub_store(mean.lane + lane, total / (float)x.frames);
    }
    return mean;
}

static ub_real mean_log(size_t count, const ub_real *values) {
    ub_real mean;
    for (size_t lane = 0; lane < UB_LANES; lane += UB_WIDTH) {
        ub_vector total = {0};
        for (size_t t = 0; t < count; t++) {
            total += ub_log2(ub_load(values[t].lane + lane));
        }
        ub_store(mean.lane + lane, total / (float)count);
    }
    return mean;
}

/* Replaces row j of W, by Sherman and Morrison's update of its inverse. That needs no pivoting,
 * since the new row's response to its own pattern is real and positive. Returns the movement. */
static ub_vector project_row(const ub_projection *problem, size_t j, size_t lane) {
    const size_t size = problem->size;
    const size_t rank = problem->rank;
    const ub_complex *corner =
        problem->factors + ub_min(j, problem->sources) * size * size + (size - rank) * (size + 1);
    ub_complex *own = problem->patterns + j * rank;
    ub_complex *row = problem->scratch;
    const ub_vector gain = ub_sqrt(ub_solve_lower(rank, corner, size, own, lane, row));
    for (size_t i = 0; i < rank; i++) {
        ub_put(own + i, lane, ub_times(ub_get(own + i, lane), 1.0F / gain));
        ub_put(row + i, lane, ub_times(ub_get(row + i, lane), 1.0F / gain));
        if (j < problem->sources) {
            ub_put(problem->rows + (j + 1) * size - rank + i, lane, ub_get(row + i, lane));
        }
    }
    divide_lanes(rank, corner, size, lane, row);
    ub_vector movement = {0};
    for (size_t k = 0; k < rank; k++) {
        ub_complex *other = problem->patterns + k * rank;
        ub_pair response = {0};
        for (size_t i = 0; k != j && i < rank; i++) {
            response = ub_plus(response, ub_get(row + i, lane), ub_get(other + i, lane));
        }
        for (size_t i = 0; k != j && i < rank; i++) {
            ub_put(other + i, lane,
                   ub_minus(ub_get(other + i, lane), response, ub_get(own + i, lane)));
        }
        movement += ub_norm(response);
    }
    ub_store(problem->log_det->lane + lane, ub_load(problem->log_det->lane + lane) + ub_log2(gain));
    return movement / (gain * gain + movement);
}

static void project(const ub_projection *problem) {
    const size_t size = problem->size;
    memset(problem->rows, 0, problem->sources * size * sizeof *problem->rows);
    for (size_t lane = 0; lane < UB_LANES; lane += UB_WIDTH) {
        ub_vector movement = {0};
        for (size_t sweep = 0; sweep < problem->sweeps; sweep++) {
            for (size_t j = 0; j < problem->rank; j++) {
                const ub_vector moved = project_row(problem, j, lane);
                movement += sweep == 0 && j < problem->sources ? moved : (ub_vector){0};
            }
        }
        ub_store(problem->movement->lane + lane, movement);
        for (size_t j = 0; j < problem->sources; j++) {
            divide_lanes(size, problem->factors + j * size * size, size, lane,
                         problem->rows + j * size);
        }
    }
}

UB_KERNELS(ub_complex_kernels) = {scatter, cholesky, divide, combine, power, mean_log, project};
