#include "factorial/lattice.h"

#include <math.h>

/* Past this, a row of a vector per state is too long for the cache, and one lane fills its vectors
 * well. One lane also loses least on chains that forget slowly. */
enum { MOST_STATES_IN_LANES = 300 };

static size_t matrix_floats(const ub_lattice *lattice, const ub_mode *mode) {
    return mode->period > 0 ? mode->period * (2 * mode->states - 1) * lattice->width
                            : mode->states * mode->states;
}

/* Returns how far outside a row the mode reads. */
static size_t create_mode(ub_arena *arena, ub_lattice *lattice, ub_mode *mode) {
    const size_t states = mode->states;
    if (mode->stride < lattice->width) {
        mode->period = 1;
        while (mode->period * lattice->width % (states * mode->stride) != 0) {
            mode->period++;
        }
    }
    const size_t floats = matrix_floats(lattice, mode);
    mode->forward = UB_NEW(arena, floats, float);
    mode->backward = UB_NEW(arena, floats, float);
    float *tables = UB_NEW(arena, 2 * (2 + states) * states, float);
    mode->from = tables != NULL ? tables + 2 * states : NULL;
    mode->to = tables != NULL ? mode->from + (2 + states) * states : NULL;
    mode->first_count = lattice->count_floats;
    lattice->count_floats += mode->period > 0 ? floats : floats * lattice->width;
    return mode->period > 0 ? (states - 1) * mode->stride : 0;
}

void ub_lattice_create(ub_arena *arena, const ub_estimate *estimate, ub_isa isa,
                       ub_lattice *lattice) {
    const size_t chains = estimate->sources;
    *lattice = (ub_lattice){.kernels = ub_lattice_kernels_for(isa), .states = 1, .chains = chains};
    lattice->chain_states = estimate->states;
    lattice->width = lattice->kernels->width;
    for (size_t j = 0; j < chains; j++) {
        lattice->states *= estimate->source[j].states;
    }
    lattice->lanes = lattice->states <= MOST_STATES_IN_LANES ? lattice->width : 1;
    lattice->slots = lattice->states * lattice->lanes;
    lattice->row = ub_divide_up(lattice->slots, lattice->width) * lattice->width;
    size_t stride = lattice->slots;
    size_t margin = 0;
    for (size_t j = 0; j < chains; j++) {
        const ub_layout at = estimate->source[j];
        stride /= at.states;
        lattice->mode[j] = (ub_mode){.states = at.states, .stride = stride, .first = at.first};
        margin = ub_max(margin, create_mode(arena, lattice, &lattice->mode[j]));
    }
    /* An odd number of cache lines spreads successive rows over all cache sets. */
    lattice->pitch = (ub_divide_up(lattice->row + margin, UB_LANES) | 1U) * UB_LANES;
    lattice->initial = ub_lattice_rows(arena, lattice, 1);
    lattice->digits = UB_NEW(arena, lattice->states * chains, uint8_t);
    for (size_t k = 1; lattice->digits != NULL && k < lattice->states; k++) {
        bool carry = true;
        for (size_t j = chains; j-- > 0;) {
            const size_t digit = (size_t)lattice->digits[(k - 1) * chains + j] + carry;
            carry = digit == lattice->mode[j].states;
            lattice->digits[k * chains + j] = carry ? 0 : (uint8_t)digit;
        }
    }
}

float *ub_lattice_rows(ub_arena *arena, const ub_lattice *lattice, size_t count) {
    const size_t lead = ub_divide_up(lattice->pitch - lattice->row, UB_LANES) * UB_LANES;
    float *rows = UB_NEW(arena, lead + count * lattice->pitch, float);
    return rows != NULL ? rows + lead : NULL;
}

/* The state of the slot that an entry of a matrix makes, and of the slot that it reads. False if a
 * band reads another joint state of the other chains. */
static bool states_of_entry(const ub_lattice *lattice, const ub_mode *mode, size_t entry,
                            size_t *read, size_t *made) {
    const size_t states = ub_max(mode->states, 1);
    if (mode->period == 0) {
        *read = entry / states;
        *made = entry % states;
        return true;
    }
    const size_t vector = entry / lattice->width;
    const size_t slot = vector / (2 * states - 1) * lattice->width + entry % lattice->width;
    *made = slot / mode->stride % states;
    *read = *made + vector % (2 * states - 1) - (states - 1);
    return *read < states;
}

static float bits_of(double probability) {
    return probability > 0 ? (float)log2(probability) : UB_IMPOSSIBLE;
}

static void set_mode(const ub_lattice *lattice, const ub_mode *mode, const unbraid_chain *chain,
                     bool logarithms) {
    const size_t states = mode->states;
    for (size_t k = 0; k < states; k++) {
        (mode->from + UB_SEGMENT_START * (ptrdiff_t)states)[k] = bits_of(chain->initial[k]);
    }
    for (size_t i = 0; i < states * states; i++) {
        mode->from[i] = mode->to[i % states * states + i / states] = bits_of(chain->transitions[i]);
    }
    for (size_t entry = 0; entry < matrix_floats(lattice, mode); entry++) {
        size_t read = 0;
        size_t made = 0;
        const bool inside = states_of_entry(lattice, mode, entry, &read, &made);
        if (logarithms) {
            mode->forward[entry] = inside ? mode->from[read * states + made] : UB_NO_STATE;
        } else {
            mode->forward[entry] = inside ? (float)chain->transitions[read * states + made] : 0;
            mode->backward[entry] = inside ? (float)chain->transitions[made * states + read] : 0;
        }
    }
}

void ub_lattice_set(const ub_lattice *lattice, const ub_estimate *estimate, bool logarithms) {
    for (size_t j = 0; j < lattice->chains; j++) {
        const unbraid_source source = ub_estimate_source(estimate, j);
        set_mode(lattice, &lattice->mode[j], &source.chain, logarithms);
    }
    for (size_t k = 0; k < lattice->states; k++) {
        double probability = 1;
        for (size_t j = 0; j < lattice->chains; j++) {
            probability *=
                estimate
                    ->initial[lattice->mode[j].first + lattice->digits[k * lattice->chains + j]];
        }
        for (size_t lane = 0; lane < lattice->lanes; lane++) {
            lattice->initial[k * lattice->lanes + lane] =
                logarithms ? bits_of(probability) : (float)probability;
        }
    }
}

void ub_lattice_pairs(const ub_lattice *lattice, const ub_estimate *estimate, const double *counts,
                      double *pairs) {
    for (size_t j = 0; j < lattice->chains; j++) {
        const ub_mode *mode = &lattice->mode[j];
        const size_t floats = mode->period > 0 ? 1 : lattice->width;
        for (size_t entry = 0; entry < matrix_floats(lattice, mode); entry++) {
            size_t from = 0;
            size_t to = 0;
            if (states_of_entry(lattice, mode, entry, &from, &to)) {
                const size_t pair = estimate->source[j].first_pair + from * mode->states + to;
                for (size_t i = 0; i < floats; i++) {
                    pairs[pair] += estimate->transitions[pair] *
                                   counts[mode->first_count + entry * floats + i];
                }
            }
        }
    }
}

static inline __attribute__((always_inline)) void
set_terms(size_t states, const ub_lattice *lattice, size_t j, size_t lanes, const int32_t *before,
          const int32_t *after, float *restrict terms) {
    const ub_mode *mode = &lattice->mode[j];
    const uint8_t *digits = lattice->digits + j;
    const ptrdiff_t chains = (ptrdiff_t)lattice->chains;
    for (size_t lane = 0; lane < lanes; lane++) {
        const ptrdiff_t from = before[lane] >= 0 ? digits[before[lane] * chains] : before[lane];
        const ptrdiff_t to = after[lane] >= 0 ? digits[after[lane] * chains] : after[lane];
        for (size_t k = 0; k < states; k++) {
            terms[(mode->first + k) * lattice->width + lane] =
                (mode->from + from * (ptrdiff_t)states)[k] + (mode->to + to * (ptrdiff_t)states)[k];
        }
    }
}

/* Constant sizes unroll the innermost loop. */
void ub_lattice_terms(const ub_lattice *lattice, size_t lanes, const int32_t *before,
                      const int32_t *after, float *terms) {
    for (size_t j = 0; j < lattice->chains; j++) {
        const size_t states = lattice->mode[j].states;
        if (states == 2) {
            set_terms(2, lattice, j, lanes, before, after, terms);
        } else if (states == 3) {
            set_terms(3, lattice, j, lanes, before, after, terms);
        } else if (states == 4) {
            set_terms(4, lattice, j, lanes, before, after, terms);
        } else {
            set_terms(states, lattice, j, lanes, before, after, terms);
        }
    }
}
