#include "factorial/joint/product_chain.h"

#include <math.h>
#include <string.h>

#include "base/simd.h"

enum { MAX_STATES = UNBRAID_MAX_STATES };

/* Every joint state is predicted with at least this, so that no sample is impossible. */
#define LEAST_PREDICTION 0x1p-100F

UB_INLINE ub_mask load_mask(const int32_t *from) {
    ub_mask mask;
    memcpy(&mask, from, sizeof mask);
    return mask;
}

UB_INLINE ub_mask lane_numbers(void) {
    static const int32_t numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return load_mask(numbers);
}

/* 0 below the range of normal numbers, and capped near the top of it. */
UB_INLINE ub_vector power_of_two(ub_vector bits) {
    const ub_vector most = ub_splat(110);
    return ub_where(bits > -125, ub_exp2_inline(ub_select(bits < most, bits, most)));
}

/* These two finish a reduction over a row: with one lane, it runs across the vector too. */
UB_INLINE ub_vector lane_sum(const ub_product_chain *product, ub_vector sums) {
    return product->lanes > 1 ? sums : ub_splat((float)ub_total(sums));
}

UB_INLINE ub_vector lane_maximum(const ub_product_chain *product, ub_vector maxima) {
    if (product->lanes > 1) {
        return maxima;
    }
    float largest = maxima[0];
    for (size_t i = 1; i < UB_WIDTH; i++) {
        largest = maxima[i] > largest ? maxima[i] : largest;
    }
    return ub_splat(largest);
}

UB_INLINE ub_vector weigh(bool viterbi, ub_vector weight, ub_vector value) {
    return viterbi ? weight + value : weight * value;
}

UB_INLINE ub_vector gather(bool viterbi, ub_vector sum, ub_vector term) {
    return viterbi ? ub_maximum(sum, term) : sum + term;
}

/* A stride that is no whole number of vectors ends with one that overlaps the one before. */
UB_INLINE void step_wide(size_t states, bool viterbi, size_t slots, size_t stride,
                         const float *restrict matrix, const float *restrict in,
                         float *restrict out) {
    for (size_t block = 0; block < slots; block += states * stride) {
        for (size_t i = 0; i < stride; i += UB_WIDTH) {
            const size_t at = block + ub_min(i, stride - UB_WIDTH);
            ub_vector values[MAX_STATES];
            for (size_t a = 0; a < states; a++) {
                values[a] = ub_load(in + at + a * stride);
            }
            for (size_t b = 0; b < states; b++) {
                ub_vector sum = weigh(viterbi, ub_splat(matrix[b]), values[0]);
                for (size_t a = 1; a < states; a++) {
                    sum = gather(viterbi, sum,
                                 weigh(viterbi, ub_splat(matrix[a * states + b]), values[a]));
                }
                ub_store(out + at + b * stride, sum);
            }
        }
    }
}

UB_INLINE void step_banded(size_t states, bool viterbi, size_t row, const ub_factor *factor,
                           const float *restrict bands, const float *restrict in,
                           float *restrict out) {
    const size_t count = 2 * states - 1;
    const size_t stride = factor->stride;
    const float *end = bands + factor->period * count * UB_WIDTH;
    const float *band = bands;
    in -= (states - 1) * stride;
    for (size_t at = 0; at < row; at += UB_WIDTH) {
        ub_vector sum = weigh(viterbi, ub_load(band), ub_load(in + at));
        for (size_t i = 1; i < count; i++) {
            sum =
                gather(viterbi, sum,
                       weigh(viterbi, ub_load(band + i * UB_WIDTH), ub_load(in + at + i * stride)));
        }
        ub_store(out + at, sum);
        band += count * UB_WIDTH;
        band = band == end ? bands : band;
    }
}

UB_INLINE void step_factor(bool viterbi, const ub_product_chain *product, const ub_factor *factor,
                           const float *matrix, const float *in, float *out) {
    if (factor->period == 0) {
        UB_WITH_CONSTANT(
            factor->states, states,
            step_wide(states, viterbi, product->slots, factor->stride, matrix, in, out));
    } else {
        UB_WITH_CONSTANT(factor->states, states,
                         step_banded(states, viterbi, product->row, factor, matrix, in, out));
    }
}

static void step_sum(const ub_product_chain *product, const ub_factor *factor, const float *matrix,
                     const float *in, float *out) {
    step_factor(false, product, factor, matrix, in, out);
}

static void step_maximum(const ub_product_chain *product, const ub_factor *factor,
                         const float *matrix, const float *in, float *out) {
    step_factor(true, product, factor, matrix, in, out);
}

/* Steps all chains forward through two rows of scratch, and returns the result. */
static const float *predict(const ub_product_chain *product, bool viterbi, const float *row,
                            float *scratch) {
    for (size_t j = 0; j < product->chains; j++) {
        const ub_factor *factor = &product->factor[j];
        float *out = scratch + j % 2 * product->pitch;
        (viterbi ? step_maximum : step_sum)(product, factor, factor->forward, row, out);
        row = out;
    }
    return row;
}

UB_INLINE void count_wide(size_t states, size_t slots, size_t stride, const float *restrict before,
                          const float *restrict after, float *restrict counts) {
    /* Two rows of sums at a time, with their operands, fit in the registers. */
    for (size_t a = 0; a < states; a += 2) {
        const size_t other = ub_min(a + 1, states - 1);
        ub_vector sums[2][MAX_STATES];
        for (size_t b = 0; b < states; b++) {
            sums[0][b] = sums[1][b] = ub_splat(0);
        }
        for (size_t block = 0; block < slots; block += states * stride) {
            for (size_t i = 0; i < stride; i += UB_WIDTH) {
                const size_t start = ub_min(i, stride - UB_WIDTH);
                ub_vector first = ub_load(before + block + start + a * stride);
                ub_vector second = ub_load(before + block + start + other * stride);
                if (start < i) {
                    const ub_mask fresh = lane_numbers() >= (int32_t)(i - start);
                    first = ub_where(fresh, first);
                    second = ub_where(fresh, second);
                }
                for (size_t b = 0; b < states; b++) {
                    const ub_vector value = ub_load(after + block + start + b * stride);
                    sums[0][b] += first * value;
                    sums[1][b] += second * value;
                }
            }
        }
        for (size_t r = 0; r <= other - a; r++) {
            for (size_t b = 0; b < states; b++) {
                float *count = counts + ((a + r) * states + b) * UB_WIDTH;
                ub_store(count, ub_load(count) + sums[r][b]);
            }
        }
    }
}

UB_INLINE void count_banded(size_t states, size_t row, const ub_factor *factor,
                            const float *restrict before, const float *restrict after,
                            float *restrict counts) {
    const size_t count = 2 * states - 1;
    const size_t stride = factor->stride;
    before -= (states - 1) * stride;
    for (size_t phase = 0; phase < factor->period; phase++, counts += count * UB_WIDTH) {
        ub_vector sums[2 * MAX_STATES];
        for (size_t i = 0; i < count; i++) {
            sums[i] = ub_load(counts + i * UB_WIDTH);
        }
        for (size_t at = phase * UB_WIDTH; at < row; at += factor->period * UB_WIDTH) {
            for (size_t i = 0; i < count; i++) {
                sums[i] += ub_load(before + at + i * stride) * ub_load(after + at);
            }
        }
        for (size_t i = 0; i < count; i++) {
            ub_store(counts + i * UB_WIDTH, sums[i]);
        }
    }
}

static void count_factor(const ub_product_chain *product, const ub_factor *factor,
                         const float *before, const float *after, float *counts) {
    if (factor->period == 0) {
        UB_WITH_CONSTANT(factor->states, states,
                         count_wide(states, product->slots, factor->stride, before, after, counts));
    } else {
        UB_WITH_CONSTANT(factor->states, states,
                         count_banded(states, product->row, factor, before, after, counts));
    }
}

/* Emissions are scaled by the likeliest state, prediction included, and not by the best emission:
 * that one may be all but ruled out by the chains. A whole shift subtracts exactly. */
static void filter(const ub_product_chain *product, ub_lanes lanes, float *row, float *predicted,
                   double *bits) {
    const size_t size = product->row;
    ub_vector largest = ub_splat(UB_NO_STATE);
    for (size_t at = 0; at < size; at += UB_WIDTH) {
        const ub_mask exponent = ((ub_mask)ub_load(predicted + at) >> 23) - 127;
        largest =
            ub_maximum(largest, ub_load(row + at) + __builtin_convertvector(exponent, ub_vector));
    }
    largest = lane_maximum(product, largest);
    const ub_vector shift =
        ub_select(largest > -0x1p22F, (largest - 0x1.8p23F) + 0x1.8p23F, largest);
    ub_vector total = {0};
    for (size_t at = 0; at < size; at += UB_WIDTH) {
        const ub_vector joint = power_of_two(ub_load(row + at) - shift) * ub_load(predicted + at);
        ub_store(row + at, joint);
        total += joint;
    }
    total = lane_sum(product, total);
    const ub_vector scale = 1.0F / total;
    for (size_t at = 0; at < size; at += UB_WIDTH) {
        ub_store(row + at, ub_load(row + at) * scale);
    }
    const ub_mask live = load_mask(lanes.live);
    const ub_vector whole = ub_where(live, shift);
    const ub_vector rest = ub_where(live, ub_log2(total));
    for (size_t i = 0; i < UB_WIDTH; i++) {
        bits[i] += (double)whole[i] + rest[i];
    }
    const float *next = predict(product, false, row, lanes.scratch);
    const float *initial = product->initial;
    const ub_mask ends = load_mask(lanes.ends);
    for (size_t at = 0; at < size; at += UB_WIDTH) {
        ub_store(predicted + at,
                 ub_select(ends, ub_load(initial + at), ub_load(next + at)) + LEAST_PREDICTION);
    }
}

/* The prediction is made again, which is cheaper than keeping it, and its stages are what the
 * counts need: chain j's pair the row after the chains before j with the ratios after those
 * behind j. */
static void smooth(const ub_product_chain *product, ub_lanes lanes, float *row, const float *later,
                   float *total, float *counts) {
    const size_t size = product->row;
    const size_t pitch = product->pitch;
    const size_t chains = product->chains;
    float *stages = lanes.scratch + 2 * pitch;
    const float *next = counts == NULL ? predict(product, false, row, stages) : row;
    for (size_t j = 0; counts != NULL && j < chains; j++) {
        step_sum(product, &product->factor[j], product->factor[j].forward, next,
                 stages + j * pitch);
        next = stages + j * pitch;
    }
    const ub_mask ends = load_mask(lanes.ends);
    const ub_vector scale = ub_where(~ends, 1.0F / ub_load(total));
    float *ratios = lanes.scratch;
    float *spare = lanes.scratch + pitch;
    ub_vector sum = {0};
    for (size_t at = 0; at < size; at += UB_WIDTH) {
        const ub_vector ratio =
            ub_load(later + at) * scale / (ub_load(next + at) + LEAST_PREDICTION);
        ub_store(ratios + at, ratio);
        sum += ratio;
    }
    for (size_t j = chains; j-- > 0;) {
        const ub_factor *factor = &product->factor[j];
        if (counts != NULL) {
            count_factor(product, factor, j > 0 ? stages + (j - 1) * pitch : row, ratios,
                         counts + factor->first_count);
        }
        step_sum(product, factor, factor->backward, ratios, spare);
        float *stepped = spare;
        spare = ratios;
        ratios = stepped;
    }
    const ub_vector base = lane_sum(product, sum) * LEAST_PREDICTION +
                           ub_where(ends & load_mask(lanes.live), ub_splat(1));
    sum = ub_splat(0);
    for (size_t at = 0; at < size; at += UB_WIDTH) {
        const ub_vector posterior = ub_load(row + at) * (ub_load(ratios + at) + base);
        ub_store(row + at, posterior);
        sum += posterior;
    }
    ub_store(total, lane_sum(product, sum));
}

static void relax(const ub_product_chain *product, ub_lanes lanes, float *row, float *predicted) {
    const size_t size = product->row;
    ub_vector largest = ub_splat(UB_NO_STATE);
    for (size_t at = 0; at < size; at += UB_WIDTH) {
        largest = ub_maximum(largest, ub_load(row + at) + ub_load(predicted + at));
    }
    largest = lane_maximum(product, largest);
    for (size_t at = 0; at < size; at += UB_WIDTH) {
        ub_store(row + at, ub_load(row + at) + ub_load(predicted + at) - largest);
    }
    const float *next = predict(product, true, row, lanes.scratch);
    const float *initial = product->initial;
    const ub_mask ends = load_mask(lanes.ends);
    for (size_t at = 0; at < size; at += UB_WIDTH) {
        ub_store(predicted + at,
                 ub_maximum(ub_select(ends, ub_load(initial + at), ub_load(next + at)),
                            ub_splat(UB_IMPOSSIBLE)));
    }
}

/* The sums of the chains' terms for every joint state, built outwards from the last chain. */
static void add_up_terms(const ub_product_chain *product, const float *terms, float *sums) {
    ub_store(sums, ub_splat(0));
    for (size_t j = product->chains; j-- > 0;) {
        const size_t stride = product->factor[j].stride;
        for (size_t k = product->factor[j].states; k-- > 0;) {
            const float *term = terms + (product->factor[j].first + k) * UB_WIDTH;
            const ub_vector value = product->lanes > 1 ? ub_load(term) : ub_splat(*term);
            size_t at = 0;
            for (; at + UB_WIDTH <= stride; at += UB_WIDTH) {
                ub_store(sums + k * stride + at, ub_load(sums + at) + value);
            }
            for (; at < stride; at++) {
                sums[k * stride + at] = sums[at] + *term;
            }
        }
    }
}

/* Each element draws among its own vectors. Returns their numbers, and the elements' weights. */
static ub_mask draw_vectors(size_t size, float *scores, ub_vector largest, ub_vector uniform,
                            ub_vector *weights) {
    ub_vector total = {0};
    for (size_t at = 0; at < size; at += UB_WIDTH) {
        total += power_of_two(ub_load(scores + at) - largest);
        ub_store(scores + at, total);
    }
    ub_mask passed = {0};
    for (size_t at = 0; at + UB_WIDTH < size; at += UB_WIDTH) {
        passed -= ub_load(scores + at) <= uniform * total;
    }
    *weights = total;
    return passed;
}

static size_t draw_element(ub_vector weights, float uniform) {
    double remaining = uniform * ub_total(weights);
    size_t drawn = 0;
    for (size_t i = 0; i < UB_WIDTH && remaining >= 0; i++) {
        drawn = weights[i] > 0 ? i : drawn;
        remaining -= weights[i];
    }
    return drawn;
}

static void choose(const ub_product_chain *product, const float *row, const float *terms,
                   const float *uniform, float *scratch, int32_t *chosen) {
    const size_t size = product->row;
    memset(scratch + size - UB_WIDTH, 0, sizeof(ub_vector));
    add_up_terms(product, terms, scratch);
    ub_vector best = ub_splat(-INFINITY);
    ub_mask vectors = {0};
    ub_mask number = {0};
    for (size_t at = 0; at < size; at += UB_WIDTH, number += 1) {
        const ub_vector score = ub_load(scratch + at) + ub_load(row + at);
        const ub_mask better = score > best;
        vectors = (better & number) | (~better & vectors);
        best = ub_maximum(best, score);
        ub_store(scratch + at, score);
    }
    if (uniform != NULL) {
        vectors = draw_vectors(size, scratch, lane_maximum(product, best), ub_load(uniform), &best);
    }
    memcpy(chosen, &vectors, sizeof vectors);
    if (product->lanes == 1) {
        size_t element = uniform != NULL ? draw_element(best, uniform[UB_WIDTH]) : 0;
        for (size_t i = 1; uniform == NULL && i < UB_WIDTH; i++) {
            element = best[i] > best[element] ? i : element;
        }
        chosen[0] = vectors[element] * UB_WIDTH + (int32_t)element;
    }
}

/* Each chain in turn is summed out, which leaves a shorter row for the next. */
static void marginals(const ub_product_chain *product, const float *row, float *scratch,
                      float *result) {
    for (size_t j = 0; j < product->chains; j++) {
        const size_t stride = product->factor[j].stride;
        for (size_t k = 0; k < product->factor[j].states; k++) {
            ub_vector sum = {0};
            size_t at = 0;
            for (; at + UB_WIDTH <= stride; at += UB_WIDTH) {
                const ub_vector value = ub_load(row + k * stride + at);
                ub_store(scratch + at, k == 0 ? value : value + ub_load(scratch + at));
                sum += value;
            }
            float tail = 0;
            for (; at < stride; at++) {
                tail += row[k * stride + at];
                scratch[at] = row[k * stride + at] + (k == 0 ? 0 : scratch[at]);
            }
            ub_store(result + (product->factor[j].first + k) * UB_WIDTH,
                     lane_sum(product, sum) + tail);
        }
        row = scratch;
    }
}

UB_KERNELS(ub_product_kernels) = {UB_WIDTH, filter, smooth, relax, choose, marginals};
