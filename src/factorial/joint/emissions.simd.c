#include "factorial/joint/emissions.h"

#include <math.h>
#include <string.h>

#include "base/simd.h"

enum { MAX_RANK = UB_MAX_CHAINS, MAX_ENTRIES = 1 + MAX_RANK * (MAX_RANK + 3) / 2 };

/* States whose posteriors sum to less than this over a call are passed over. */
#define NEGLIGIBLE 1e-12

/* Farther samples are taken to be this far, in squared deviations, which keeps them possible. */
#define FARTHEST 1e15F

UB_INLINE void project_rank(size_t rank, const ub_emissions *emissions, const int32_t *samples,
                            size_t steps, float *restrict points) {
    const size_t m = emissions->observed->channels;
    const float *values = emissions->observed->values;
    for (size_t step = 0; step < steps; step++, samples += UB_WIDTH) {
        ub_vector sums[MAX_RANK];
        for (size_t a = 0; a < rank; a++) {
            sums[a] = ub_splat(emissions->projector[a * (m + 1) + m]);
        }
        for (size_t c = 0; c < m; c++) {
            ub_vector value;
            for (size_t i = 0; i < UB_WIDTH; i++) {
                value[i] = values[(size_t)samples[i] * m + c];
            }
            for (size_t a = 0; a < rank; a++) {
                sums[a] += emissions->projector[a * (m + 1) + c] * value;
            }
        }
        for (size_t a = 0; a < rank; a++) {
            ub_store(points + (step * rank + a) * UB_WIDTH, sums[a]);
        }
    }
}

static void project(const ub_emissions *emissions, const int32_t *samples, size_t steps,
                    float *points) {
    UB_WITH_CONSTANT(emissions->rank, rank, project_rank(rank, emissions, samples, steps, points));
}

UB_INLINE void deviate(size_t rank, const float *entry, const float *point, ub_vector *deviation) {
    for (size_t a = 0; a < rank; a++) {
        deviation[a] = ub_load(point + a * UB_WIDTH) - ub_load(entry + (1 + a) * UB_WIDTH);
    }
}

UB_INLINE void whiten(size_t rank, const float *entry, const float *point, ub_vector *residual) {
    ub_vector deviation[MAX_RANK];
    deviate(rank, entry, point, deviation);
    const float *inverse = entry + (1 + rank) * UB_WIDTH;
    for (size_t a = 0; a < rank; a++) {
        const float *weights = inverse + a * (a + 1) / 2 * UB_WIDTH;
        residual[a] = ub_load(weights) * deviation[0];
        for (size_t b = 1; b <= a; b++) {
            residual[a] += ub_load(weights + b * UB_WIDTH) * deviation[b];
        }
    }
}

UB_INLINE void emit_rank(size_t rank, const ub_emissions *emissions, const float *restrict points,
                         size_t steps, float *restrict rows) {
    const size_t pitch = emissions->product->pitch;
    const size_t size = emissions->product->row;
    for (size_t at = 0; at < size; at += UB_WIDTH) {
        const float *entry = emissions->vectors + at * ub_emission_entries(rank);
        for (size_t step = 0; step < steps; step++) {
            ub_vector residual[MAX_RANK];
            whiten(rank, entry, points + step * rank * UB_WIDTH, residual);
            ub_vector square = {0};
            for (size_t a = 0; a < rank; a++) {
                square -= residual[a] * residual[a];
            }
            ub_store(rows + step * pitch + at,
                     ub_load(entry) +
                         (float)(M_LOG2E / 2) * ub_maximum(square, ub_splat(-FARTHEST)));
        }
    }
}

static void emit(const ub_emissions *emissions, const float *points, size_t steps, float *rows) {
    UB_WITH_CONSTANT(emissions->rank, rank, emit_rank(rank, emissions, points, steps, rows));
}

UB_INLINE ub_vector weight_over_steps(const float *posteriors, size_t steps, size_t pitch) {
    ub_vector sum = {0};
    for (size_t step = 0; step < steps; step++) {
        sum += ub_load(posteriors + step * pitch);
    }
    return sum;
}

UB_INLINE void tally_rank(size_t rank, const ub_emissions *emissions, const float *restrict points,
                          size_t steps, const float *restrict rows, float *restrict sums) {
    const size_t pitch = emissions->product->pitch;
    const size_t size = emissions->product->row;
    const size_t entries = ub_emission_entries(rank);
    for (size_t at = 0; at < size; at += UB_WIDTH) {
        ub_vector own[MAX_ENTRIES];
        own[0] = weight_over_steps(rows + at, steps, pitch);
        if (ub_total(own[0]) < NEGLIGIBLE) {
            continue;
        }
        for (size_t i = 1; i < entries; i++) {
            own[i] = ub_splat(0);
        }
        for (size_t step = 0; step < steps; step++) {
            ub_vector residual[MAX_RANK];
            whiten(rank, emissions->vectors + at * entries, points + step * rank * UB_WIDTH,
                   residual);
            for (size_t a = 0; a < rank; a++) {
                const ub_vector weighted = residual[a] * ub_load(rows + step * pitch + at);
                own[1 + a] += weighted;
                for (size_t b = 0; b <= a; b++) {
                    own[1 + rank + a * (a + 1) / 2 + b] += weighted * residual[b];
                }
            }
        }
        for (size_t i = 0; i < entries; i++) {
            float *sum = sums + at * entries + i * UB_WIDTH;
            ub_store(sum, ub_load(sum) + own[i]);
        }
    }
}

static void tally(const ub_emissions *emissions, const float *points, size_t steps,
                  const float *rows, float *sums) {
    UB_WITH_CONSTANT(emissions->rank, rank, tally_rank(rank, emissions, points, steps, rows, sums));
}

UB_INLINE void estimate_rank(size_t rank, const ub_emissions *emissions,
                             const float *restrict points, size_t steps, const float *restrict rows,
                             float *restrict sources) {
    const size_t pitch = emissions->product->pitch;
    const size_t n = emissions->product->chains;
    for (size_t at = 0; at < emissions->product->row; at += UB_WIDTH) {
        if (ub_total(weight_over_steps(rows + at, steps, pitch)) < NEGLIGIBLE) {
            continue;
        }
        for (size_t step = 0; step < steps; step++) {
            ub_vector deviation[MAX_RANK];
            deviate(rank, emissions->vectors + at * ub_emission_entries(rank),
                    points + step * rank * UB_WIDTH, deviation);
            const ub_vector posterior = ub_load(rows + step * pitch + at);
            for (size_t j = 0; j < n; j++) {
                const float *gains = emissions->gains + (at * n + j * UB_WIDTH) * (1 + rank);
                ub_vector mean = ub_load(gains);
                for (size_t a = 0; a < rank; a++) {
                    mean += ub_load(gains + (1 + a) * UB_WIDTH) * deviation[a];
                }
                float *sum = sources + (step * n + j) * UB_WIDTH;
                ub_store(sum, ub_load(sum) + posterior * mean);
            }
        }
    }
}

static void estimate(const ub_emissions *emissions, const float *points, size_t steps,
                     const float *rows, float *sources) {
    const size_t floats = steps * emissions->product->chains * UB_WIDTH;
    memset(sources, 0, floats * sizeof *sources);
    UB_WITH_CONSTANT(emissions->rank, rank,
                     estimate_rank(rank, emissions, points, steps, rows, sources));
    for (size_t i = 0; emissions->product->lanes == 1 && i < floats; i += UB_WIDTH) {
        sources[i] = (float)ub_total(ub_load(sources + i));
    }
}

UB_INLINE void add_product(const ub_emissions *emissions, size_t sample, double source,
                           double *restrict products) {
    const size_t m = emissions->observed->channels;
    const float *values = emissions->observed->values + sample * m;
    for (size_t c = 0; c < m; c++) {
        products[c] += source * values[c];
    }
}

static void correlate(const ub_emissions *emissions, const int32_t *samples, size_t steps,
                      const float *sources, double *products) {
    const size_t n = emissions->product->chains;
    for (size_t step = 0; step < steps; step++) {
        for (size_t lane = 0; lane < emissions->product->lanes; lane++) {
            for (size_t j = 0; j < n; j++) {
                add_product(emissions, (size_t)samples[step * UB_WIDTH + lane],
                            sources[(step * n + j) * UB_WIDTH + lane],
                            products + j * emissions->observed->channels);
            }
        }
    }
}

static void correlate_one(const ub_emissions *emissions, size_t sample, size_t state,
                          const double *deviation, double *products) {
    const size_t n = emissions->product->chains;
    const size_t slot = state * emissions->product->lanes;
    const size_t element = slot % UB_WIDTH;
    const float *gain = emissions->gains + (slot - element) * n * (1 + emissions->rank) + element;
    for (size_t j = 0; j < n; j++, gain += (1 + emissions->rank) * UB_WIDTH) {
        double mean = *gain;
        for (size_t a = 0; a < emissions->rank; a++) {
            mean += gain[(1 + a) * UB_WIDTH] * deviation[a];
        }
        add_product(emissions, sample, mean, products + j * emissions->observed->channels);
    }
}

/* Returns the log2 emission. */
UB_INLINE double whiten_one(size_t rank, const double *entry, const float *point, double *deviation,
                            double *residual) {
    double square = 0;
    for (size_t a = 0; a < rank; a++) {
        const double *weights = entry + 1 + rank + a * (a + 1) / 2;
        deviation[a] = point[a * UB_WIDTH] - entry[1 + a];
        residual[a] = weights[0] * deviation[0];
        for (size_t b = 1; b <= a; b++) {
            residual[a] += weights[b] * deviation[b];
        }
        square += residual[a] * residual[a];
    }
    return entry[0] - M_LOG2E / 2 * square;
}

static double emit_one(const ub_emissions *emissions, const float *point, size_t state) {
    double deviation[MAX_RANK];
    double residual[MAX_RANK];
    UB_WITH_CONSTANT(emissions->rank, rank,
                     return whiten_one(rank, emissions->table + state * ub_emission_entries(rank),
                                       point, deviation, residual));
}

UB_INLINE double tally_path_rank(size_t rank, bool remainder, const ub_emissions *emissions,
                                 size_t first, size_t count, const float *points,
                                 const int32_t *path, double *restrict tallies, double *products) {
    const size_t entries = ub_emission_entries(rank);
    double bits = 0;
    for (size_t i = 0; i < count; i++) {
        if (!ub_observed_complete(emissions->observed, first + i)) {
            continue;
        }
        const size_t state = (size_t)path[first + i];
        double deviation[MAX_RANK];
        double residual[MAX_RANK];
        bits +=
            whiten_one(rank, emissions->table + state * entries,
                       points + i / UB_WIDTH * rank * UB_WIDTH + i % UB_WIDTH, deviation, residual);
        double *sums = tallies + state * entries;
        sums[0]++;
        for (size_t a = 0; a < rank; a++) {
            sums[1 + a] += residual[a];
            for (size_t b = 0; b <= a; b++) {
                sums[1 + rank + a * (a + 1) / 2 + b] += residual[a] * residual[b];
            }
        }
        if (remainder) {
            correlate_one(emissions, first + i, state, deviation, products);
        }
    }
    return bits;
}

static double tally_path(const ub_emissions *emissions, size_t first, size_t count,
                         const float *points, const int32_t *path, double *tallies,
                         double *products) {
    if (emissions->remainder) {
        return tally_path_rank(emissions->rank, true, emissions, first, count, points, path,
                               tallies, products);
    }
    UB_WITH_CONSTANT(emissions->rank, rank,
                     return tally_path_rank(rank, false, emissions, first, count, points, path,
                                            tallies, products));
}

UB_KERNELS(ub_emissions_kernels) = {project,   emit,     tally,     estimate,
                                    correlate, emit_one, tally_path};
