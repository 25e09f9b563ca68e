#include "factorial/mean_field/mean_field.h"

#include <math.h>

#include "base/simd.h"

/* A state in the partial residual's noise, at some samples. */
typedef struct {
    ub_vector share;  /* of the noise in the variance of both */
    ub_vector weight; /* 1 over that variance */
    ub_vector log_share;
} blend;

UB_INLINE blend blend_at(ub_vector precision, float variance, bool with_log) {
    const ub_vector share = 1.0F / (1.0F + variance * precision);
    return (blend){share, precision * share, with_log ? ub_log2(share) : share};
}

UB_INLINE ub_vector emission(blend state, ub_vector deviation) {
    return 0.5F * state.log_share - (float)(M_LOG2E / 2) * state.weight * deviation * deviation;
}

UB_INLINE void emit_state(bool varying, ub_partial_residual partial, float mean, float variance,
                          float *row) {
    blend state = blend_at(ub_splat(partial.precision), variance, true);
    for (size_t t = 0; t < partial.width; t += UB_WIDTH) {
        state = varying ? blend_at(ub_load(partial.precisions + t), variance, true) : state;
        ub_store(row + t, emission(state, ub_load(partial.values + t) - mean));
    }
}

static void emit(ub_partial_residual partial, const unbraid_source *source) {
    for (size_t k = 0; k < source->chain.states; k++) {
        float *row = partial.rows + k * partial.stride;
        if (partial.precisions != NULL) {
            emit_state(true, partial, (float)source->means[k], (float)source->variances[k], row);
        } else {
            emit_state(false, partial, (float)source->means[k], (float)source->variances[k], row);
        }
    }
}

/* Sums are made in single precision over this many floats, and then in double. */
enum { RUN = 512 };

UB_INLINE ub_partial_sums measure_state(bool varying, ub_partial_residual partial, float mean,
                                        float variance, const float *posteriors) {
    blend state = blend_at(ub_splat(partial.precision), variance, true);
    ub_partial_sums total = {0};
    for (size_t first = 0; first < partial.width; first += RUN) {
        ub_vector count = {0}, bits = {0}, w = {0}, wd = {0}, ww = {0}, wwdd = {0};
        for (size_t t = first; t < ub_min(first + RUN, partial.width); t += UB_WIDTH) {
            state = varying ? blend_at(ub_load(partial.precisions + t), variance, true) : state;
            const ub_vector posterior = ub_load(posteriors + t);
            const ub_vector deviation = ub_load(partial.values + t) - mean;
            const ub_vector score = state.weight * deviation;
            count += posterior;
            bits += posterior * emission(state, deviation);
            w += posterior * state.weight;
            wd += posterior * score;
            ww += posterior * state.weight * state.weight;
            wwdd += posterior * score * score;
        }
        total = (ub_partial_sums){total.count + ub_total(count), total.bits + ub_total(bits),
                                  total.w + ub_total(w),         total.wd + ub_total(wd),
                                  total.ww + ub_total(ww),       total.wwdd + ub_total(wwdd)};
    }
    return total;
}

static ub_partial_sums measure(ub_partial_residual partial, const unbraid_source *source,
                               size_t state) {
    const float mean = (float)source->means[state];
    const float variance = (float)source->variances[state];
    const float *posteriors = partial.rows + state * partial.stride;
    return partial.precisions != NULL ? measure_state(true, partial, mean, variance, posteriors)
                                      : measure_state(false, partial, mean, variance, posteriors);
}

UB_INLINE double settle_states(size_t states, ub_partial_residual partial,
                               const unbraid_source *source, float *means, float *variances) {
    float levels[UNBRAID_MAX_STATES];
    float spreads[UNBRAID_MAX_STATES];
    for (size_t k = 0; k < states; k++) {
        levels[k] = (float)source->means[k];
        spreads[k] = (float)source->variances[k];
    }
    double total = 0;
    ub_vector sum = {0};
    for (size_t t = 0; t < partial.width; t += UB_WIDTH) {
        const ub_vector precision = partial.precisions != NULL ? ub_load(partial.precisions + t)
                                                               : ub_splat(partial.precision);
        ub_vector own[UNBRAID_MAX_STATES];
        ub_vector mean = {0}, variance = {0}, miss = {0};
        for (size_t k = 0; k < states; k++) {
            const blend state = blend_at(precision, spreads[k], false);
            const ub_vector posterior = ub_load(partial.rows + k * partial.stride + t);
            const ub_vector deviation = ub_load(partial.values + t) - levels[k];
            own[k] = levels[k] + spreads[k] * state.weight * deviation;
            mean += posterior * own[k];
            variance += posterior * spreads[k] * state.share;
            miss += posterior * state.share * deviation;
        }
        for (size_t k = 0; k < states; k++) {
            variance +=
                ub_load(partial.rows + k * partial.stride + t) * (own[k] - mean) * (own[k] - mean);
        }
        ub_store(means + t, mean);
        ub_store(variances + t, variance);
        sum += precision * miss * miss;
        if ((t + UB_WIDTH) % RUN == 0) {
            total += ub_total(sum);
            sum = ub_splat(0);
        }
    }
    return total + ub_total(sum);
}

static double settle(ub_partial_residual partial, const unbraid_source *source, float *means,
                     float *variances) {
    UB_WITH_CONSTANT(source->chain.states, states,
                     return settle_states(states, partial, source, means, variances));
}

UB_KERNELS(ub_mean_field_kernels) = {emit, measure, settle};
