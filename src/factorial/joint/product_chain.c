#include "factorial/joint/product_chain.h"

#include <math.h>

/* Past this, a row of a vector per state is too long for the cache, and one lane fills its vectors
 * well. One lane also loses least on chains that forget slowly. */
enum { MOST_STATES_IN_LANES = 300 };

static size_t matrix_floats(const ub_product_chain *product, const ub_factor *factor) {
    return factor->period > 0 ? factor->period * (2 * factor->states - 1) * product->width
                              : factor->states * factor->states;
}

/* Returns how far outside a row the factor reads. */
static size_t create_factor(ub_arena *arena, ub_product_chain *product, ub_factor *factor) {
    const size_t states = factor->states;
    if (factor->stride < product->width) {
        factor->period = 1;
        while (factor->period * product->width % (states * factor->stride) != 0) {
            factor->period++;
        }
    }
    const size_t floats = matrix_floats(product, factor);
    factor->forward = UB_NEW(arena, floats, float);
    factor->backward = UB_NEW(arena, floats, float);
    float *tables = UB_NEW(arena, 2 * (2 + states) * states, float);
    factor->from = tables != NULL ? tables + 2 * states : NULL;
    factor->to = tables != NULL ? factor->from + (2 + states) * states : NULL;
    factor->first_count = product->count_floats;
    product->count_floats += factor->period > 0 ? floats : floats * product->width;
    return factor->period > 0 ? (states - 1) * factor->stride : 0;
}

void ub_product_create(ub_arena *arena, const ub_estimate *estimate, ub_isa isa,
                       ub_product_chain *product) {
    const size_t chains = estimate->sources;
    *product =
        (ub_product_chain){.kernels = ub_product_kernels_for(isa), .states = 1, .chains = chains};
    product->chain_states = estimate->states;
    product->width = product->kernels->width;
    for (size_t j = 0; j < chains; j++) {
        product->states *= estimate->source[j].states;
    }
    product->lanes = product->states <= MOST_STATES_IN_LANES ? product->width : 1;
    product->slots = product->states * product->lanes;
    product->row = ub_divide_up(product->slots, product->width) * product->width;
    size_t stride = product->slots;
    size_t margin = 0;
    for (size_t j = 0; j < chains; j++) {
        const ub_layout at = estimate->source[j];
        stride /= at.states;
        product->factor[j] = (ub_factor){.states = at.states, .stride = stride, .first = at.first};
        margin = ub_max(margin, create_factor(arena, product, &product->factor[j]));
    }
    /* An odd number of cache lines spreads successive rows over all cache sets. */
    product->pitch = (ub_divide_up(product->row + margin, UB_LANES) | 1U) * UB_LANES;
    product->initial = ub_product_rows(arena, product, 1);
    product->digits = UB_NEW(arena, product->states * chains, uint8_t);
    for (size_t k = 1; product->digits != NULL && k < product->states; k++) {
        bool carry = true;
        for (size_t j = chains; j-- > 0;) {
            const size_t digit = (size_t)product->digits[(k - 1) * chains + j] + carry;
            carry = digit == product->factor[j].states;
            product->digits[k * chains + j] = carry ? 0 : (uint8_t)digit;
        }
    }
}

float *ub_product_rows(ub_arena *arena, const ub_product_chain *product, size_t count) {
    const size_t lead = ub_divide_up(product->pitch - product->row, UB_LANES) * UB_LANES;
    float *rows = UB_NEW(arena, lead + count * product->pitch, float);
    return rows != NULL ? rows + lead : NULL;
}

/* The state of the slot that an entry of a matrix makes, and of the slot that it reads. False if a
 * band reads another joint state of the other chains. */
static bool states_of_entry(const ub_product_chain *product, const ub_factor *factor, size_t entry,
                            size_t *read, size_t *made) {
    const size_t states = ub_max(factor->states, 1);
    if (factor->period == 0) {
        *read = entry / states;
        *made = entry % states;
        return true;
    }
    const size_t vector = entry / product->width;
    const size_t slot = vector / (2 * states - 1) * product->width + entry % product->width;
    *made = slot / factor->stride % states;
    *read = *made + vector % (2 * states - 1) - (states - 1);
    return *read < states;
}

static float bits_of(double probability) {
    return probability > 0 ? (float)log2(probability) : UB_IMPOSSIBLE;
}

static void set_factor(const ub_product_chain *product, const ub_factor *factor,
                       const unbraid_chain *chain, bool logarithms) {
    const size_t states = factor->states;
    for (size_t k = 0; k < states; k++) {
        (factor->from + UB_SEGMENT_START * (ptrdiff_t)states)[k] = bits_of(chain->initial[k]);
    }
    for (size_t i = 0; i < states * states; i++) {
        factor->from[i] = factor->to[i % states * states + i / states] =
            bits_of(chain->transitions[i]);
    }
    for (size_t entry = 0; entry < matrix_floats(product, factor); entry++) {
        size_t read = 0;
        size_t made = 0;
        const bool inside = states_of_entry(product, factor, entry, &read, &made);
        if (logarithms) {
            factor->forward[entry] = inside ? factor->from[read * states + made] : UB_NO_STATE;
        } else {
            factor->forward[entry] = inside ? (float)chain->transitions[read * states + made] : 0;
            factor->backward[entry] = inside ? (float)chain->transitions[made * states + read] : 0;
        }
    }
}

void ub_product_set(const ub_product_chain *product, const ub_estimate *estimate, bool logarithms) {
    for (size_t j = 0; j < product->chains; j++) {
        const unbraid_source source = ub_estimate_source(estimate, j);
        set_factor(product, &product->factor[j], &source.chain, logarithms);
    }
    for (size_t k = 0; k < product->states; k++) {
        double probability = 1;
        for (size_t j = 0; j < product->chains; j++) {
            probability *=
                estimate
                    ->initial[product->factor[j].first + product->digits[k * product->chains + j]];
        }
        for (size_t lane = 0; lane < product->lanes; lane++) {
            product->initial[k * product->lanes + lane] =
                logarithms ? bits_of(probability) : (float)probability;
        }
    }
}

void ub_product_pairs(const ub_product_chain *product, const ub_estimate *estimate,
                      const double *counts, double *pairs) {
    for (size_t j = 0; j < product->chains; j++) {
        const ub_factor *factor = &product->factor[j];
        const size_t floats = factor->period > 0 ? 1 : product->width;
        for (size_t entry = 0; entry < matrix_floats(product, factor); entry++) {
            size_t from = 0;
            size_t to = 0;
            if (states_of_entry(product, factor, entry, &from, &to)) {
                const size_t pair = estimate->source[j].first_pair + from * factor->states + to;
                for (size_t i = 0; i < floats; i++) {
                    pairs[pair] += estimate->transitions[pair] *
                                   counts[factor->first_count + entry * floats + i];
                }
            }
        }
    }
}

static inline __attribute__((always_inline)) void
set_terms(size_t states, const ub_product_chain *product, size_t j, size_t lanes,
          const int32_t *before, const int32_t *after, float *restrict terms) {
    const ub_factor *factor = &product->factor[j];
    const uint8_t *digits = product->digits + j;
    const ptrdiff_t chains = (ptrdiff_t)product->chains;
    for (size_t lane = 0; lane < lanes; lane++) {
        const ptrdiff_t from = before[lane] >= 0 ? digits[before[lane] * chains] : before[lane];
        const ptrdiff_t to = after[lane] >= 0 ? digits[after[lane] * chains] : after[lane];
        for (size_t k = 0; k < states; k++) {
            terms[(factor->first + k) * product->width + lane] =
                (factor->from + from * (ptrdiff_t)states)[k] +
                (factor->to + to * (ptrdiff_t)states)[k];
        }
    }
}

/* Constant sizes unroll the innermost loop. */
void ub_product_terms(const ub_product_chain *product, size_t lanes, const int32_t *before,
                      const int32_t *after, float *terms) {
    for (size_t j = 0; j < product->chains; j++) {
        const size_t states = product->factor[j].states;
        if (states == 2) {
            set_terms(2, product, j, lanes, before, after, terms);
        } else if (states == 3) {
            set_terms(3, product, j, lanes, before, after, terms);
        } else if (states == 4) {
            set_terms(4, product, j, lanes, before, after, terms);
        } else {
            set_terms(states, product, j, lanes, before, after, terms);
        }
    }
}
