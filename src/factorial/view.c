#include "factorial/view.h"

#include <math.h>
#include <string.h>

#include "base/linalg.h"

enum { MAX_RANK = UB_MAX_CHAINS, STATES_PER_TASK = 256 };

size_t ub_view_floats(const ub_lattice *lattice, size_t channels) {
    return lattice->row * ub_view_fields(ub_min(channels, lattice->chains));
}

ub_view ub_view_create(ub_arena *arena, const ub_lattice *lattice, const ub_observed *observed,
                       ub_isa isa) {
    const size_t m = observed->channels;
    const size_t n = lattice->chains;
    const size_t rank = ub_min(m, n);
    return (ub_view){
        .kernels = ub_view_kernels_for(isa),
        .lattice = lattice,
        .observed = observed,
        .precision = UB_NEW(arena, m * m, double),
        .basis = UB_NEW(arena, (rank + 1) * m, double),
        .projection = UB_NEW(arena, (rank + 1) * m, double),
        .loadings = UB_NEW(arena, rank * (n + 1), double),
        .table = UB_NEW(arena, lattice->states * ub_view_fields(rank), double),
        .projector = UB_NEW(arena, rank * (m + 1), float),
        .vectors = UB_NEW(arena, ub_view_floats(lattice, m), float),
        .gains = UB_NEW(arena, lattice->row * n * (1 + rank), float),
        .scratch = UB_NEW(arena, 4 * m * (m + n + 1) + (n + 3) * rank * (rank + 1), double),
    };
}

/* Gram-Schmidt on the mixing's columns, twice over for each, which makes it exact. */
static void find_directions(ub_view *view) {
    const size_t m = view->estimate->channels;
    const size_t n = view->estimate->sources;
    size_t present = m;
    for (size_t c = 0; view->missing != NULL && c < m; c++) {
        present -= view->missing[c];
    }
    view->rank = 0;
    for (size_t j = 0; j < n && view->rank < present; j++) {
        double *direction = view->basis + view->rank * m;
        double *weights = view->projection + view->rank * m;
        for (size_t c = 0; c < m; c++) {
            direction[c] = view->estimate->mixing[c * (n + 1) + j];
        }
        double removed = 0;
        for (size_t i = 0; i < 2 * view->rank; i++) {
            const double overlap = ub_dot(m, view->projection + i % view->rank * m, direction);
            ub_add_scaled(m, -overlap, view->basis + i % view->rank * m, direction);
            removed += overlap * overlap;
        }
        ub_multiply(UB_NN, 1, m, m, direction, view->precision, weights);
        const double square = ub_dot(m, direction, weights);
        if (square > 1e-20 * removed) {
            for (size_t c = 0; c < m; c++) {
                direction[c] /= sqrt(square);
                weights[c] /= sqrt(square);
            }
            view->rank++;
        }
    }
    view->remainder = view->rank < present;
    view->fields = ub_view_fields(view->rank);
}

/* Replaces a packed lower triangle, at least I, by the inverse of its Cholesky factor. Returns
 * log2 det of that inverse. LAPACK's overhead would dwarf the work at these sizes. */
static double invert_factor(size_t rank, double *triangle) {
    double log_det = 0;
    double product = 1;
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
        product *= row[i];
        if (product < 1e-100 || i + 1 == rank) {
            log_det += log2(product);
            product = 1;
        }
    }
    return log_det;
}

void ub_view_whitened_loadings(const ub_view *view, size_t state, double *loadings) {
    const size_t n = view->lattice->chains;
    const double *inverse = view->table + state * view->fields + 1 + view->rank;
    for (size_t a = 0; a < view->rank; inverse += ++a) {
        for (size_t j = 0; j < n; j++) {
            double sum = 0;
            for (size_t b = 0; b <= a; b++) {
                sum += inverse[b] * view->loadings[b * (n + 1) + j];
            }
            loadings[a * n + j] = sum;
        }
    }
}

/* Writes one of `count` values of a state into all its lanes. */
static void spread(const ub_lattice *lattice, size_t state, size_t count, const double *values,
                   float *vectors) {
    const size_t slot = state * lattice->lanes;
    const size_t element = slot & (lattice->width - 1);
    float *place = vectors + (slot - element) * count + element;
    for (size_t i = 0; i < count; i++, place += lattice->width) {
        for (size_t lane = 0; lane < lattice->lanes; lane++) {
            place[lane] = (float)values[i];
        }
    }
}

/* The posterior mean is m + V J' L^-1 (u - B m). */
static void set_gains(const ub_view *view, size_t state) {
    const ub_lattice *lattice = view->lattice;
    const size_t n = lattice->chains;
    const size_t rank = view->rank;
    const double *inverse = view->table + state * view->fields + 1 + rank;
    double loadings[MAX_RANK * UB_MAX_CHAINS];
    double gains[UB_MAX_CHAINS * (1 + MAX_RANK)];
    ub_view_whitened_loadings(view, state, loadings);
    for (size_t j = 0; j < n; j++) {
        const size_t k = lattice->mode[j].first + lattice->digits[state * n + j];
        gains[j * (1 + rank)] = view->estimate->means[k];
        for (size_t b = 0; b < rank; b++) {
            double sum = 0;
            for (size_t a = b; a < rank; a++) {
                sum += loadings[a * n + j] * inverse[a * (a + 1) / 2 + b];
            }
            gains[j * (1 + rank) + 1 + b] = view->estimate->variances[k] * sum;
        }
    }
    spread(lattice, state, n * (1 + rank), gains, view->gains);
}

static void set_state(const ub_view *view, size_t state) {
    const ub_lattice *lattice = view->lattice;
    const size_t n = lattice->chains;
    double means[UB_MAX_CHAINS];
    double variances[UB_MAX_CHAINS];
    for (size_t j = 0; j < n; j++) {
        const size_t k = lattice->mode[j].first + lattice->digits[state * n + j];
        means[j] = view->estimate->means[k];
        variances[j] = view->estimate->variances[k];
    }
    double *entry = view->table + state * view->fields;
    double *triangle = entry + 1 + view->rank;
    for (size_t a = 0; a < view->rank; a++) {
        const double *row = view->loadings + a * (n + 1);
        entry[1 + a] = 0;
        for (size_t j = 0; j < n; j++) {
            entry[1 + a] += row[j] * means[j];
        }
        for (size_t b = 0; b <= a; b++) {
            double sum = a == b;
            for (size_t j = 0; j < n; j++) {
                sum += row[j] * variances[j] * view->loadings[b * (n + 1) + j];
            }
            triangle[a * (a + 1) / 2 + b] = sum;
        }
    }
    entry[0] = invert_factor(view->rank, triangle);
    spread(lattice, state, view->fields, entry, view->vectors);
    if (view->has_gains) {
        set_gains(view, state);
    }
}

static void set_states(void *context, size_t index, size_t worker) {
    (void)worker;
    const ub_view *view = context;
    const size_t end = ub_min((index + 1) * STATES_PER_TASK, view->lattice->states);
    for (size_t state = index * STATES_PER_TASK; state < end; state++) {
        set_state(view, state);
    }
}

bool ub_view_set(ub_view *view, ub_pool *pool, const ub_estimate *estimate, const uint8_t *missing,
                 bool gains) {
    const ub_lattice *lattice = view->lattice;
    const size_t m = estimate->channels;
    const size_t n = estimate->sources;
    view->estimate = estimate;
    view->missing = missing;
    if (!ub_noise_precision(estimate, missing, view->precision, &view->log_density)) {
        return false;
    }
    find_directions(view);
    view->has_gains = gains || view->remainder;
    ub_multiply(UB_NN, view->rank, n + 1, m, view->projection, estimate->mixing, view->loadings);
    for (size_t a = 0; a < view->rank; a++) {
        ub_to_float(m, view->projection + a * m, view->projector + a * (m + 1));
        view->projector[a * (m + 1) + m] = (float)-view->loadings[a * (n + 1) + n];
    }
    ub_parallel(pool, ub_divide_up(lattice->states, STATES_PER_TASK), set_states, view);
    const double nothing[1 + MAX_RANK * (MAX_RANK + 3) / 2] = {UB_NO_STATE};
    for (size_t slot = lattice->slots; slot < lattice->row; slot++) {
        spread(lattice, slot, view->fields, nothing, view->vectors);
    }
    return true;
}

void ub_view_fold(const ub_view *view, const double *sums, double *tally) {
    const ub_lattice *lattice = view->lattice;
    for (size_t state = 0; state < lattice->states; state++) {
        const size_t slot = state * lattice->lanes;
        const size_t element = slot & (lattice->width - 1);
        const double *place = sums + (slot - element) * view->fields + element;
        for (size_t i = 0; i < view->fields; i++, place += lattice->width) {
            double sum = 0;
            for (size_t lane = 0; lane < lattice->lanes; lane++) {
                sum += place[lane];
            }
            tally[state * view->fields + i] = sum;
        }
    }
}
