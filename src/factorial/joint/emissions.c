#include "factorial/joint/emissions.h"

#include <math.h>
#include <string.h>

#include "base/linalg.h"

enum { MAX_RANK = UB_MAX_CHAINS, STATES_PER_TASK = 256 };

size_t ub_emissions_floats(const ub_product_chain *product, size_t channels) {
    return product->row * ub_emission_entries(ub_min(channels, product->chains));
}

ub_emissions ub_emissions_create(ub_arena *arena, const ub_product_chain *product,
                                 const ub_observed *observed, ub_isa isa) {
    const size_t m = observed->channels;
    const size_t n = product->chains;
    const size_t rank = ub_min(m, n);
    return (ub_emissions){
        .kernels = ub_emissions_kernels_for(isa),
        .product = product,
        .observed = observed,
        .precision = UB_NEW(arena, m * m, double),
        .basis = UB_NEW(arena, (rank + 1) * m, double),
        .projection = UB_NEW(arena, (rank + 1) * m, double),
        .loadings = UB_NEW(arena, rank * (n + 1), double),
        .table = UB_NEW(arena, product->states * ub_emission_entries(rank), double),
        .projector = UB_NEW(arena, rank * (m + 1), float),
        .vectors = UB_NEW(arena, ub_emissions_floats(product, m), float),
        .gains = UB_NEW(arena, product->row * n * (1 + rank), float),
        .scratch = UB_NEW(arena, 4 * m * (m + n + 1) + rank * (rank + n + 1), double),
    };
}

/* Gram-Schmidt on the mixing's columns, twice over for each, which makes it exact. */
static void find_directions(ub_emissions *emissions) {
    const size_t m = emissions->estimate->channels;
    const size_t n = emissions->estimate->sources;
    size_t present = m;
    for (size_t c = 0; emissions->missing != NULL && c < m; c++) {
        present -= emissions->missing[c];
    }
    emissions->rank = 0;
    for (size_t j = 0; j < n && emissions->rank < present; j++) {
        double *direction = emissions->basis + emissions->rank * m;
        double *weights = emissions->projection + emissions->rank * m;
        for (size_t c = 0; c < m; c++) {
            direction[c] = emissions->estimate->mixing[c * (n + 1) + j];
        }
        double removed = 0;
        for (size_t i = 0; i < 2 * emissions->rank; i++) {
            const double overlap =
                ub_dot(m, emissions->projection + i % emissions->rank * m, direction);
            ub_add_scaled(m, -overlap, emissions->basis + i % emissions->rank * m, direction);
            removed += overlap * overlap;
        }
        ub_multiply(UB_NN, 1, m, m, direction, emissions->precision, weights);
        const double square = ub_dot(m, direction, weights);
        if (square > 1e-20 * removed) {
            for (size_t c = 0; c < m; c++) {
                direction[c] /= sqrt(square);
                weights[c] /= sqrt(square);
            }
            emissions->rank++;
        }
    }
    emissions->remainder = emissions->rank < present;
    emissions->entries = ub_emission_entries(emissions->rank);
}

/* Replaces a packed lower triangle, at least I, by the inverse of its Cholesky factor. Returns
 * log2 det of that inverse. LAPACK's overhead would dwarf the work at these sizes. */
static double invert_factor(size_t rank, double *triangle) {
    double log_det = 0;
    double determinant = 1;
    for (size_t i = 0; i < rank; i++) {
        double *row = triangle + i * (i + 1) / 2;
        double factor[MAX_RANK];
        double pivot = row[i];
        for (size_t j = 0; j < i; j++) {
            factor[j] = 0;
            for (size_t k = 0; k <= j; k++) {
                factor[j] += triangle[j * (j + 1) / 2 + k] * row[k];
            }
            pivot -= factor[j] * factor[j];
        }
        row[i] = 1 / sqrt(pivot > 1 ? pivot : 1);
        for (size_t k = 0; k < i; k++) {
            double sum = 0;
            for (size_t j = k; j < i; j++) {
                sum += factor[j] * triangle[j * (j + 1) / 2 + k];
            }
            row[k] = -sum * row[i];
        }
        determinant *= row[i];
        if (determinant < 1e-100 || i + 1 == rank) {
            log_det += log2(determinant);
            determinant = 1;
        }
    }
    return log_det;
}

void ub_emissions_whitened_loadings(const ub_emissions *emissions, size_t state, double *loadings) {
    const size_t n = emissions->product->chains;
    const double *inverse = emissions->table + state * emissions->entries + 1 + emissions->rank;
    for (size_t a = 0; a < emissions->rank; inverse += ++a) {
        for (size_t j = 0; j < n; j++) {
            double sum = 0;
            for (size_t b = 0; b <= a; b++) {
                sum += inverse[b] * emissions->loadings[b * (n + 1) + j];
            }
            loadings[a * n + j] = sum;
        }
    }
}

/* Writes one of `count` values of a state into all its lanes. */
static void spread(const ub_product_chain *product, size_t state, size_t count,
                   const double *values, float *vectors) {
    const size_t slot = state * product->lanes;
    const size_t element = slot & (product->width - 1);
    float *place = vectors + (slot - element) * count + element;
    for (size_t i = 0; i < count; i++, place += product->width) {
        for (size_t lane = 0; lane < product->lanes; lane++) {
            place[lane] = (float)values[i];
        }
    }
}

/* The posterior mean is m + V J' L^-1 (u - B m). */
static void set_gains(const ub_emissions *emissions, size_t state) {
    const ub_product_chain *product = emissions->product;
    const size_t n = product->chains;
    const size_t rank = emissions->rank;
    const double *inverse = emissions->table + state * emissions->entries + 1 + rank;
    double loadings[MAX_RANK * UB_MAX_CHAINS];
    double gains[UB_MAX_CHAINS * (1 + MAX_RANK)];
    ub_emissions_whitened_loadings(emissions, state, loadings);
    for (size_t j = 0; j < n; j++) {
        const size_t k = product->factor[j].first + product->digits[state * n + j];
        gains[j * (1 + rank)] = emissions->estimate->means[k];
        for (size_t b = 0; b < rank; b++) {
            double sum = 0;
            for (size_t a = b; a < rank; a++) {
                sum += loadings[a * n + j] * inverse[a * (a + 1) / 2 + b];
            }
            gains[j * (1 + rank) + 1 + b] = emissions->estimate->variances[k] * sum;
        }
    }
    spread(product, state, n * (1 + rank), gains, emissions->gains);
}

static void set_state(const ub_emissions *emissions, size_t state) {
    const ub_product_chain *product = emissions->product;
    const size_t n = product->chains;
    double means[UB_MAX_CHAINS];
    double variances[UB_MAX_CHAINS];
    for (size_t j = 0; j < n; j++) {
        const size_t k = product->factor[j].first + product->digits[state * n + j];
        means[j] = emissions->estimate->means[k];
        variances[j] = emissions->estimate->variances[k];
    }
    double *entry = emissions->table + state * emissions->entries;
    double *triangle = entry + 1 + emissions->rank;
    for (size_t a = 0; a < emissions->rank; a++) {
        const double *row = emissions->loadings + a * (n + 1);
        entry[1 + a] = 0;
        for (size_t j = 0; j < n; j++) {
            entry[1 + a] += row[j] * means[j];
        }
        for (size_t b = 0; b <= a; b++) {
            double sum = a == b;
            for (size_t j = 0; j < n; j++) {
                sum += row[j] * variances[j] * emissions->loadings[b * (n + 1) + j];
            }
            triangle[a * (a + 1) / 2 + b] = sum;
        }
    }
    entry[0] = invert_factor(emissions->rank, triangle);
    spread(product, state, emissions->entries, entry, emissions->vectors);
    if (emissions->has_gains) {
        set_gains(emissions, state);
    }
}

static void set_states(void *context, size_t index, size_t worker) {
    (void)worker;
    const ub_emissions *emissions = context;
    const size_t end = ub_min((index + 1) * STATES_PER_TASK, emissions->product->states);
    for (size_t state = index * STATES_PER_TASK; state < end; state++) {
        set_state(emissions, state);
    }
}

bool ub_emissions_set(ub_emissions *emissions, ub_pool *pool, const ub_estimate *estimate,
                      const uint8_t *missing, bool gains) {
    const ub_product_chain *product = emissions->product;
    const size_t m = estimate->channels;
    const size_t n = estimate->sources;
    emissions->estimate = estimate;
    emissions->missing = missing;
    if (!ub_noise_precision(estimate, missing, emissions->precision, &emissions->log_density)) {
        return false;
    }
    find_directions(emissions);
    emissions->has_gains = gains || emissions->remainder;
    ub_multiply(UB_NN, emissions->rank, n + 1, m, emissions->projection, estimate->mixing,
                emissions->loadings);
    for (size_t a = 0; a < emissions->rank; a++) {
        ub_to_float(m, emissions->projection + a * m, emissions->projector + a * (m + 1));
        emissions->projector[a * (m + 1) + m] = (float)-emissions->loadings[a * (n + 1) + n];
    }
    ub_parallel(pool, ub_divide_up(product->states, STATES_PER_TASK), set_states, emissions);
    const double nothing[1 + MAX_RANK * (MAX_RANK + 3) / 2] = {UB_NO_STATE};
    for (size_t slot = product->slots; slot < product->row; slot++) {
        spread(product, slot, emissions->entries, nothing, emissions->vectors);
    }
    return true;
}

void ub_emissions_drain(const ub_emissions *emissions, float *sums, double *tally) {
    const ub_product_chain *product = emissions->product;
    for (size_t state = 0; state < product->states; state++) {
        const size_t slot = state * product->lanes;
        const size_t element = slot & (product->width - 1);
        const float *place = sums + (slot - element) * emissions->entries + element;
        for (size_t i = 0; i < emissions->entries; i++, place += product->width) {
            double sum = 0;
            for (size_t lane = 0; lane < product->lanes; lane++) {
                sum += place[lane];
            }
            tally[state * emissions->entries + i] += sum;
        }
    }
    memset(sums, 0, product->row * emissions->entries * sizeof *sums);
}
