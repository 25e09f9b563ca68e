#include "chain/gaussians.h"

#include <math.h>

#include "base/simd.h"
#include "chain/markov.h"
#include "chain/product.h"

enum { MAX_STATES = UNBRAID_MAX_STATES };

static void emit(const ub_gaussians *gaussians, const float *innovations, size_t innovation_stride,
                 size_t width, float *emissions, size_t stride) {
    for (size_t k = 0; k < gaussians->states; k++) {
        const float mean = gaussians->means[k];
        const float peak = gaussians->peaks[k];
        const float fall = (float)(0.5 * M_LOG2E) * gaussians->precisions[k];
        for (size_t t = 0; t < width; t += UB_WIDTH) {
            const ub_vector distance = ub_load(innovations + k * innovation_stride + t) - mean;
            ub_store(emissions + k * stride + t, peak - fall * distance * distance);
        }
    }
}

/* With a block, the weights are emission ratios, and become posteriors here; their log-likelihood
 * is returned, in bits. Without one they are posteriors already. */
UB_INLINE double weigh_states(size_t states, const ub_gaussians *restrict gaussians,
                              const float *innovations, size_t innovation_stride, size_t width,
                              float *weights, size_t stride, const ub_block *block,
                              ub_weighing result) {
    ub_vector sums[3 * MAX_STATES + 1];
    for (size_t i = 0; i <= 3 * states; i++) {
        sums[i] = ub_splat(0);
    }
    ub_long_product likelihood = ub_long_one();
    for (size_t t = 0; t < width; t += UB_WIDTH) {
        ub_vector scale = {0};
        if (block != NULL) {
            const ub_mask live = ub_load(block->age + t) >= (float)block->warmup;
            ub_vector total = ub_load(weights + t);
            for (size_t k = 1; k < states; k++) {
                total += ub_load(weights + k * stride + t);
            }
            ub_long_multiply(&likelihood, ub_select(live, total, ub_splat(1)));
            scale = ub_where(live, 1.0F / total);
        }
        ub_vector score = {0};
        ub_vector slope = {0};
        for (size_t k = 0; k < states; k++) {
            ub_vector posterior = ub_load(weights + k * stride + t);
            if (block != NULL) {
                posterior *= scale;
                ub_store(weights + k * stride + t, posterior);
            }
            const ub_vector distance =
                ub_load(innovations + k * innovation_stride + t) - gaussians->means[k];
            const ub_vector pull = distance * gaussians->precisions[k];
            const ub_vector term = posterior * pull;
            sums[k] += posterior;
            sums[states + k] += term;
            sums[2 * states + k] += term * distance;
            score += term;
            slope += posterior * gaussians->precisions[k] - term * pull;
            if (result.state_scores != NULL) {
                ub_store(result.state_scores + k * result.state_stride + t, term);
            }
        }
        slope += score * score;
        sums[3 * states] += slope;
        ub_store(result.scores + t, score);
        if (result.slopes != NULL) {
            ub_store(result.slopes + t, slope);
        }
    }
    for (size_t i = 0; i <= 3 * states; i++) {
        result.sums[i] += ub_total(sums[i]);
    }
    double bits[UB_WIDTH] = {0};
    ub_long_add_bits(likelihood, bits);
    for (size_t i = 1; i < UB_WIDTH; i++) {
        bits[0] += bits[i];
    }
    return bits[0];
}

static void weigh(const ub_gaussians *gaussians, const float *innovations, size_t innovation_stride,
                  size_t width, const float *posteriors, size_t stride, ub_weighing result) {
    UB_WITH_CONSTANT(gaussians->states, states,
                     weigh_states(states, gaussians, innovations, innovation_stride, width,
                                  (float *)posteriors, stride, NULL, result));
}

static double mix(const ub_gaussians *gaussians, const float *innovations, ub_block block,
                  float *posteriors, ub_weighing result) {
    const size_t width = block.steps * UB_LANES;
    emit(gaussians, innovations, 0, width, posteriors, UB_BLOCK_STRIDE);
    const double offset = UB_OWN(ub_markov_kernels)
                              .exponentiate(gaussians->states, block, posteriors, UB_BLOCK_STRIDE);
    UB_WITH_CONSTANT(gaussians->states, states,
                     return offset + M_LN2 * weigh_states(states, gaussians, innovations, 0, width,
                                                          posteriors, UB_BLOCK_STRIDE, &block,
                                                          result));
}

UB_KERNELS(ub_gaussian_kernels) = {emit, weigh, mix};
