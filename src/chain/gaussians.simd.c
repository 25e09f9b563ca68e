#include "chain/gaussians.h"

#include <math.h>
#include <string.h>

#include "base/simd.h"

#include "chain/product.h"

enum { MAX_STATES = UNBRAID_MAX_STATES };

UB_INLINE ub_vector log2_density(const ub_gaussians *gaussians, size_t state,
                                 ub_vector innovation) {
    const ub_vector distance = innovation - gaussians->means[state];
    return gaussians->peaks[state] -
           (float)(0.5 * M_LOG2E) * gaussians->precisions[state] * distance * distance;
}

static void emit(const ub_gaussians *restrict gaussians, const float *innovations,
                 size_t innovation_stride, size_t width, bool adds, float *restrict emissions,
                 size_t stride) {
    for (size_t k = 0; k < gaussians->states; k++) {
        for (size_t t = 0; t < width; t += UB_WIDTH) {
            float *place = emissions + k * stride + t;
            const ub_vector density =
                log2_density(gaussians, k, ub_load(innovations + k * innovation_stride + t));
            ub_store(place, adds ? ub_load(place) + density : density);
        }
    }
}

/* Work goes by runs that stay in the L1 cache, and within a run by state: one state's constants and
 * sums then fit the registers, however many states there are. */
enum { RUN = 256 };

/* Adds one state's terms to a run's scores and, if wanted, slopes. `sums` holds three vectors. */
UB_INLINE void weigh_state(bool first, bool with_slopes, float mean, float precision,
                           const float *innovations, const float *posteriors, size_t width,
                           float *scores, float *slopes, float *own_scores, ub_vector *sums) {
    ub_vector occupancy = sums[0];
    ub_vector pulls = sums[1];
    ub_vector misfit = sums[2];
    for (size_t t = 0; t < width; t += UB_WIDTH) {
        const ub_vector posterior = ub_load(posteriors + t);
        const ub_vector pull = (ub_load(innovations + t) - mean) * precision;
        const ub_vector term = posterior * pull;
        occupancy += posterior;
        pulls += term;
        misfit += term * pull;
        ub_store(scores + t, first ? term : ub_load(scores + t) + term);
        if (with_slopes) {
            const ub_vector slope = posterior * precision - term * pull;
            ub_store(slopes + t, first ? slope : ub_load(slopes + t) + slope);
        }
        if (own_scores != NULL) {
            ub_store(own_scores + t, term);
        }
    }
    sums[0] = occupancy;
    sums[1] = pulls;
    sums[2] = misfit;
}

/* `posteriors` begins at the run; the other rows at the block. */
UB_INLINE void weigh_run(bool with_slopes, const ub_gaussians *gaussians, const float *innovations,
                         size_t innovation_stride, const float *posteriors, size_t stride,
                         size_t first, size_t width, const ub_weighing *result, ub_vector *sums) {
    float *scores = result->scores + first;
    float *slopes = with_slopes ? result->slopes + first : NULL;
    for (size_t k = 0; k < gaussians->states; k++) {
        float *own = result->state_scores != NULL
                         ? result->state_scores + k * result->state_stride + first
                         : NULL;
        weigh_state(k == 0, with_slopes, gaussians->means[k], gaussians->precisions[k],
                    innovations + k * innovation_stride + first, posteriors + k * stride, width,
                    scores, slopes, own, sums + 3 * k);
    }
    for (size_t t = 0; with_slopes && t < width; t += UB_WIDTH) {
        const ub_vector slope = ub_load(slopes + t) + ub_load(scores + t) * ub_load(scores + t);
        ub_store(slopes + t, slope);
        sums[3 * gaussians->states] += slope;
    }
}

static void weigh_any_run(const ub_gaussians *gaussians, const float *innovations,
                          size_t innovation_stride, const float *posteriors, size_t stride,
                          size_t first, size_t width, const ub_weighing *result, ub_vector *sums) {
    if (result->slopes != NULL) {
        weigh_run(true, gaussians, innovations, innovation_stride, posteriors, stride, first, width,
                  result, sums);
    } else {
        weigh_run(false, gaussians, innovations, innovation_stride, posteriors, stride, first,
                  width, result, sums);
    }
}

static void hand_over(const ub_gaussians *gaussians, const ub_vector *sums, double *totals) {
    const size_t states = gaussians->states;
    for (size_t k = 0; k < states; k++) {
        totals[k] += ub_total(sums[3 * k]);
        totals[states + k] += ub_total(sums[3 * k + 1]);
        totals[2 * states + k] += ub_total(sums[3 * k + 2]) / gaussians->precisions[k];
    }
    totals[3 * states] += ub_total(sums[3 * states]);
}

static void weigh(const ub_gaussians *gaussians, const float *innovations, size_t innovation_stride,
                  size_t width, const float *posteriors, size_t stride, ub_weighing result) {
    ub_vector sums[3 * MAX_STATES + 1];
    memset(sums, 0, (3 * gaussians->states + 1) * sizeof *sums);
    for (size_t first = 0; first < width; first += RUN) {
        weigh_any_run(gaussians, innovations, innovation_stride, posteriors + first, stride, first,
                      ub_min(RUN, width - first), &result, sums);
    }
    hand_over(gaussians, sums, result.sums);
}

typedef struct {
    ub_long_sum largest;
    ub_long_product rest;
} mixture_likelihood;

/* Three short loops, as the processor overlaps their iterations better than those of a long one. */
UB_INLINE void mix_run(size_t states, const ub_gaussians *restrict gaussians,
                       const float *innovations, const float *age, float warmup, size_t width,
                       float *restrict posteriors, size_t stride,
                       mixture_likelihood *restrict likelihood) {
    for (size_t t = 0; t < width; t += UB_WIDTH) {
        ub_vector values[MAX_STATES];
        values[0] = log2_density(gaussians, 0, ub_load(innovations + t));
        for (size_t k = 1; k < states; k++) {
            values[k] = log2_density(gaussians, k, ub_load(innovations + t));
        }
        ub_long_add(&likelihood->largest,
                    ub_where(ub_load(age + t) >= warmup, ub_subtract_largest(states, values)));
        for (size_t k = 0; k < states; k++) {
            ub_store(posteriors + k * stride + t, values[k]);
        }
    }
    ub_exponentiate_rows(states, width, posteriors, stride);
    for (size_t t = 0; t < width; t += UB_WIDTH) {
        const ub_mask live = ub_load(age + t) >= warmup;
        ub_vector total = ub_load(posteriors + t);
        for (size_t k = 1; k < states; k++) {
            total += ub_load(posteriors + k * stride + t);
        }
        ub_long_multiply(&likelihood->rest, ub_select(live, total, ub_splat(1)));
        const ub_vector scale = ub_where(live, 1.0F / total);
        for (size_t k = 0; k < states; k++) {
            ub_store(posteriors + k * stride + t, ub_load(posteriors + k * stride + t) * scale);
        }
    }
}

static double mix(const ub_gaussians *gaussians, const float *innovations, ub_block block,
                  float *posteriors, ub_weighing result) {
    const size_t width = block.steps * UB_LANES;
    mixture_likelihood likelihood = {.rest = ub_long_one()};
    ub_vector sums[3 * MAX_STATES + 1];
    memset(sums, 0, (3 * gaussians->states + 1) * sizeof *sums);
    _Alignas(64) float passing[MAX_STATES * RUN];
    for (size_t first = 0; first < width; first += RUN) {
        const size_t run = ub_min(RUN, width - first);
        float *rows = posteriors != NULL ? posteriors + first : passing;
        const size_t stride = posteriors != NULL ? UB_BLOCK_STRIDE : RUN;
        UB_WITH_CONSTANT(gaussians->states, states,
                         mix_run(states, gaussians, innovations + first, block.age + first,
                                 (float)block.warmup, run, rows, stride, &likelihood));
        weigh_any_run(gaussians, innovations, 0, rows, stride, first, run, &result, sums);
    }
    hand_over(gaussians, sums, result.sums);
    double bits[UB_WIDTH] = {0};
    ub_long_add_bits(likelihood.rest, bits);
    double total = ub_long_total(likelihood.largest);
    for (size_t i = 0; i < UB_WIDTH; i++) {
        total += bits[i];
    }
    return total * M_LN2;
}

UB_KERNELS(ub_gaussian_kernels) = {emit, weigh, mix};
