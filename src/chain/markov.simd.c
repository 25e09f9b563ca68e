#include "chain/markov.h"

#include <math.h>
#include <string.h>

#include "base/simd.h"
#include "chain/product.h"
#include "chain/rows.h"

enum { MAX_STATES = UNBRAID_MAX_STATES };

/* See ub_timeline. */
UB_INLINE ub_mask begins_afresh(ub_vector age) {
    return age * (age + 1) == 0;
}

UB_INLINE double exponentiate_states(size_t states, ub_block block, float *emissions,
                                     size_t stride) {
    ub_long_sum bits = {0};
    for (size_t t = 0; t < block.steps * UB_LANES; t += UB_WIDTH) {
        const ub_mask live = ub_load(block.age + t) >= (float)block.warmup;
        ub_vector values[MAX_STATES];
        values[0] = ub_where(live, ub_load(emissions + t));
        for (size_t k = 1; k < states; k++) {
            values[k] = ub_where(live, ub_load(emissions + k * stride + t));
        }
        ub_long_add(&bits, ub_subtract_largest(states, values));
        for (size_t k = 0; k < states; k++) {
            ub_store(emissions + k * stride + t, values[k]);
        }
    }
    ub_exponentiate_rows(states, block.steps * UB_LANES, emissions, stride);
    return ub_long_total(bits) * M_LN2;
}

static double exponentiate(size_t states, ub_block block, float *emissions, size_t stride) {
    UB_WITH_CONSTANT(states, count, return exponentiate_states(count, block, emissions, stride));
}

static double bits_to_nats(const double *bits, size_t count) {
    double sum = 0;
    for (size_t i = 0; i < count; i++) {
        sum += bits[i];
    }
    return sum * M_LN2;
}

static void enter(const ub_markov *chain, const float *entering, float *predicted) {
    for (size_t i = 0; i < chain->states * UB_LANES; i++) {
        predicted[i] = entering != NULL ? entering[i] : chain->initial[i / UB_LANES];
    }
}

/* The forward recursion. `predicted` (states x UB_LANES) moves from the block's first step to the
 * step after it, and `bits` (UB_LANES) gains the log-likelihood. With `filtered`, also stores the
 * filtered probabilities and, in `rescaled`, the emissions over each sample's likelihood. */
UB_INLINE void forward_states(size_t states, const ub_markov *restrict chain, ub_block block,
                              const float *emissions, size_t stride, float *restrict predicted,
                              double *bits, float *restrict filtered, float *restrict rescaled) {
    ub_long_product likelihood[UB_PARTS];
    for (size_t part = 0; part < UB_PARTS; part++) {
        likelihood[part] = ub_long_one();
    }
    for (size_t step = 0; step < block.steps; step++) {
        for (size_t part = 0; part < UB_PARTS; part++) {
            const size_t t = step * UB_LANES + part * UB_WIDTH;
            const ub_mask restarts = begins_afresh(ub_load(block.age + t));
            float *prediction = predicted + part * UB_WIDTH;
            ub_vector joint[MAX_STATES];
            ub_vector total = {0};
            for (size_t k = 0; k < states; k++) {
                joint[k] = ub_load(emissions + k * stride + t) *
                           ub_select(restarts, ub_splat(chain->initial[k]),
                                     ub_load(prediction + k * UB_LANES));
                total = k == 0 ? joint[k] : total + joint[k];
            }
            const ub_vector scale = 1.0F / total;
            ub_long_multiply(&likelihood[part], total);
            for (size_t j = 0; j < states; j++) {
                ub_vector next = joint[0] * chain->transitions[j];
                for (size_t i = 1; i < states; i++) {
                    next += joint[i] * chain->transitions[i * states + j];
                }
                ub_store(prediction + j * UB_LANES, next * scale);
            }
            for (size_t k = 0; filtered != NULL && k < states; k++) {
                ub_store(filtered + k * UB_BLOCK_STRIDE + t, joint[k] * scale);
                ub_store(rescaled + k * UB_BLOCK_STRIDE + t,
                         ub_load(emissions + k * stride + t) * scale);
            }
        }
    }
    for (size_t part = 0; part < UB_PARTS; part++) {
        ub_long_add_bits(likelihood[part], bits + part * UB_WIDTH);
    }
}

static void forward(const ub_markov *chain, ub_block block, const float *emissions, size_t stride,
                    float *predicted, double *bits) {
    UB_WITH_CONSTANT(
        chain->states, states,
        forward_states(states, chain, block, emissions, stride, predicted, bits, NULL, NULL));
}

/* On entry, row k of `onward` holds the rescaled emissions, and at the step after the block the
 * backward message, scaled to the prediction there. On return it holds the backward messages, 0
 * where a segment starts, so that its products with `filtered` count transitions. */
UB_INLINE void backward_states(size_t states, const ub_markov *restrict chain, ub_block block,
                               const float *restrict filtered, float *restrict onward,
                               float *restrict posteriors, size_t stride, double *first_states) {
    ub_vector starts[MAX_STATES];
    for (size_t k = 0; k < states; k++) {
        starts[k] = ub_splat(0);
    }
    for (size_t t = block.steps * UB_LANES; t > 0;) {
        t -= UB_WIDTH;
        const ub_vector age = ub_load(block.age + t);
        const ub_mask ends = begins_afresh(ub_load(block.age + t + UB_LANES));
        ub_vector message[MAX_STATES];
        for (size_t j = 0; j < states; j++) {
            float *place = onward + j * UB_BLOCK_STRIDE + t + UB_LANES;
            message[j] = ub_where(~ends, ub_load(place));
            ub_store(place, message[j]);
        }
        for (size_t i = 0; i < states; i++) {
            ub_vector future = ub_where(ends, ub_splat(1));
            for (size_t j = 0; j < states; j++) {
                future += chain->transitions[i * states + j] * message[j];
            }
            float *place = onward + i * UB_BLOCK_STRIDE + t;
            const ub_vector posterior = ub_load(filtered + i * UB_BLOCK_STRIDE + t) * future;
            ub_store(place, ub_load(place) * future);
            ub_store(posteriors + i * stride + t, ub_where(age >= (float)block.warmup, posterior));
            starts[i] += ub_where(age == 0, posterior);
        }
    }
    for (size_t k = 0; first_states != NULL && k < states; k++) {
        first_states[k] += ub_total(starts[k]);
    }
}

/* Puts the backward message from beyond the block after the last step of `onward`. */
static void seed_backward(size_t states, const float *predicted, const float *beyond,
                          float *after_block) {
    for (size_t lane = 0; lane < UB_LANES; lane += UB_WIDTH) {
        ub_vector evidence = {0};
        for (size_t k = 0; beyond != NULL && k < states; k++) {
            const size_t place = k * UB_LANES + lane;
            evidence += ub_load(predicted + place) * ub_load(beyond + place);
        }
        for (size_t k = 0; k < states; k++) {
            ub_store(after_block + k * UB_BLOCK_STRIDE + lane,
                     beyond != NULL ? ub_load(beyond + k * UB_LANES + lane) / evidence
                                    : ub_splat(1));
        }
    }
}

static void count_transitions(const ub_markov *chain, size_t width, const float *filtered,
                              const float *onward, double *counts) {
    const size_t states = chain->states;
    double pairs[MAX_STATES * MAX_STATES];
    memset(pairs, 0, states * states * sizeof *pairs);
    UB_OWN(ub_row_kernels)
        .cross((ub_rows){filtered, UB_BLOCK_STRIDE, states},
               (ub_rows){onward + UB_LANES, UB_BLOCK_STRIDE, states}, width, pairs, states);
    for (size_t i = 0; i < states * states; i++) {
        counts[i] += pairs[i] * chain->transitions[i];
    }
}

static double smooth(const ub_markov *chain, ub_block block, ub_edges edges, float *emissions,
                     size_t stride, float *scratch, double *counts) {
    const size_t width = block.steps * UB_LANES;
    float *filtered = scratch;
    float *onward = scratch + chain->states * UB_BLOCK_STRIDE;
    float predicted[MAX_STATES * UB_LANES];
    double bits[UB_LANES] = {0};
    enter(chain, edges.entering, predicted);
    UB_WITH_CONSTANT(
        chain->states, states,
        forward_states(states, chain, block, emissions, stride, predicted, bits, filtered, onward));
    seed_backward(chain->states, predicted, edges.beyond, onward + width);
    UB_WITH_CONSTANT(
        chain->states, states,
        backward_states(states, chain, block, filtered, onward, emissions, stride, counts));
    if (counts != NULL) {
        count_transitions(chain, width, filtered, onward, counts + chain->states);
    }
    if (edges.leaving != NULL) {
        memcpy(edges.leaving, predicted, chain->states * UB_LANES * sizeof *predicted);
    }
    for (size_t i = 0; edges.onward != NULL && i < chain->states * UB_LANES; i++) {
        const size_t lane = i % UB_LANES;
        edges.onward[i] = begins_afresh(ub_splat(block.age[lane]))[0]
                              ? 1
                              : onward[i / UB_LANES * UB_BLOCK_STRIDE + lane];
    }
    return bits_to_nats(bits, UB_LANES);
}

/* Whether the predictions from all first states agree to single precision. */
static bool forgotten(size_t states, const float *leaving) {
    const size_t size = states * UB_LANES;
    ub_vector excess = {0};
    for (size_t i = 1; i < states; i++) {
        for (size_t place = 0; place < size; place += UB_WIDTH) {
            const ub_vector first = ub_load(leaving + place);
            const ub_vector difference = ub_load(leaving + i * size + place) - first;
            excess = ub_maximum(excess, ub_maximum(difference, -difference) - 1e-6F * first);
        }
    }
    return ub_total(excess) == 0;
}

static ub_block part_of(ub_block block, size_t first, size_t steps) {
    return (ub_block){block.first + first, steps, block.age + first * UB_LANES, block.warmup};
}

/* Runs forward from every first state until the chain has forgotten it, then only once. */
static void transfer(const ub_markov *chain, ub_block block, const float *emissions, size_t stride,
                     ub_transfer result) {
    enum { STEPS_PER_CHECK = 16 };
    const size_t states = chain->states;
    const size_t size = states * UB_LANES;
    memset(result.bits, 0, size * sizeof *result.bits);
    for (size_t i = 0; i < states * size; i++) {
        result.leaving[i] = i / size == i % size / UB_LANES ? 1 : 0;
    }
    size_t done = 0;
    while (done < block.steps && (done == 0 || !forgotten(states, result.leaving))) {
        const size_t steps = ub_min(chain->memoryless ? 1 : STEPS_PER_CHECK, block.steps - done);
        for (size_t i = 0; i < states; i++) {
            forward(chain, part_of(block, done, steps), emissions + done * UB_LANES, stride,
                    result.leaving + i * size, result.bits + i * UB_LANES);
        }
        done += steps;
    }
    if (done < block.steps) {
        double bits[UB_LANES] = {0};
        forward(chain, part_of(block, done, block.steps - done), emissions + done * UB_LANES,
                stride, result.leaving, bits);
        for (size_t i = 0; i < size; i++) {
            result.bits[i] += bits[i % UB_LANES];
        }
        for (size_t i = 1; i < states; i++) {
            memcpy(result.leaving + i * size, result.leaving, size * sizeof *result.leaving);
        }
    }
}

UB_INLINE void viterbi_step(size_t states, const ub_markov *restrict log_chain, ub_vector age,
                            size_t warmup, const float *emissions, size_t stride,
                            float *restrict scores, int32_t *restrict pointers) {
    const ub_mask restarts = begins_afresh(age);
    ub_vector next[MAX_STATES];
    ub_vector largest = ub_splat(-INFINITY);
    ub_mask word = {0};
    for (size_t j = 0; j < states; j++) {
        ub_vector best = ub_splat(-INFINITY);
        ub_mask from = {0};
        for (size_t i = 0; i < states; i++) {
            const ub_vector score =
                ub_load(scores + i * UB_LANES) +
                ub_where(~restarts, ub_splat(log_chain->transitions[i * states + j]));
            const ub_mask better = score > best;
            from = (better & (int32_t)i) | (~better & from);
            best = ub_maximum(best, score);
        }
        next[j] = best + ub_where(restarts, ub_splat(log_chain->initial[j])) +
                  ub_where(age >= (float)warmup, ub_load(emissions + j * stride));
        largest = ub_maximum(largest, next[j]);
        word = (j % UB_POINTERS_PER_WORD == 0 ? (ub_mask){0} : word) |
               from << (5 * (j % UB_POINTERS_PER_WORD));
        memcpy(pointers + j / UB_POINTERS_PER_WORD * UB_LANES, &word, sizeof word);
    }
    for (size_t j = 0; j < states; j++) {
        ub_store(scores + j * UB_LANES, ub_maximum(next[j] - largest, ub_splat(-1e30F)));
    }
}

UB_INLINE void viterbi_states(size_t states, const ub_markov *log_chain, ub_block block,
                              const float *emissions, size_t stride, float *scores,
                              int32_t *pointers) {
    const size_t words = ub_divide_up(states, UB_POINTERS_PER_WORD);
    for (size_t step = 0; step < block.steps; step++) {
        for (size_t lane = 0; lane < UB_LANES; lane += UB_WIDTH) {
            const size_t t = step * UB_LANES + lane;
            viterbi_step(states, log_chain, ub_load(block.age + t), block.warmup, emissions + t,
                         stride, scores + lane, pointers + step * words * UB_LANES + lane);
        }
    }
}

static void viterbi(const ub_markov *log_chain, ub_block block, const float *emissions,
                    size_t stride, float *scores, int32_t *pointers) {
    UB_WITH_CONSTANT(log_chain->states, states,
                     viterbi_states(states, log_chain, block, emissions, stride, scores, pointers));
}

UB_KERNELS(ub_markov_kernels) = {exponentiate, smooth, transfer, viterbi};
