#include "scores/correlated/products.h"

#include <math.h>
#include <string.h>

#include "base/linalg.h"
#include "chain/priors.h"
#include "chain/timeline.h"

size_t ub_lag_products_size(size_t n, size_t states, size_t lags) {
    return states * (1 + lags * n * (1 + lags * n));
}

ub_lag_products ub_lag_products_at(size_t n, size_t states, size_t lags, double *memory) {
    return (ub_lag_products){n,      states,          lags * n,
                             memory, memory + states, memory + states * (1 + lags * n)};
}

ub_lag_products ub_lag_products_create(ub_arena *arena, size_t n, size_t states, size_t lags) {
    double *memory = UB_NEW(arena, ub_lag_products_size(n, states, lags), double);
    return memory != NULL ? ub_lag_products_at(n, states, lags, memory) : (ub_lag_products){0};
}

void ub_lag_products_assign(const ub_lag_products *to, const ub_lag_products *from) {
    memcpy(to->occupancy, from->occupancy,
           ub_lag_products_size(from->n, from->states, from->side / from->n) * sizeof(double));
}

/* So many stacked rows cost as much as a few passes. Two resonances take an order of 4, and a dozen
 * one of 24. */
size_t ub_affordable_order(size_t n) {
    return ub_min(ub_max(128 / n, 4), 24);
}

/* Some samples of a block, each with its posterior, and then the root of that. */
typedef struct {
    size_t count;
    uint32_t places[UB_TILE];
    float weights[UB_TILE];
} picks;

static void stack_lags(const ub_lag_products *products, const ub_lag_block *block,
                       const picks *picked, size_t width) {
    const size_t n = products->n;
    for (size_t row = 0; row < products->side; row++) {
        const float *from = ub_row(block->sources, row % n) - row / n * UB_LANES;
        float *restrict to = block->tile + row * UB_TILE_STRIDE;
        for (size_t t = 0; t < width; t++) {
            to[t] = from[picked->places[t]] * picked->weights[t];
        }
    }
    for (size_t i = 0; i < n; i++) {
        float *row = block->tile + i * UB_TILE_STRIDE;
        const ub_rows past = {row + n * UB_TILE_STRIDE, (ptrdiff_t)(n * UB_TILE_STRIDE),
                              block->orders[i]};
        ub_row_kernels_for(ub_best_isa())
            ->combine(past, block->minus + i * (products->side / n), row, width, row);
    }
}

static void add_picks(const ub_lag_products *products, const ub_lag_block *block, size_t state,
                      picks *picked) {
    const ub_row_kernels *kernels = ub_row_kernels_for(ub_best_isa());
    const size_t side = products->side;
    const size_t width = ub_divide_up(picked->count, UB_LANES) * UB_LANES;
    double *sums = products->products + state * side * side;
    for (size_t t = 0; t < width; t++) {
        picked->places[t] = t < picked->count ? picked->places[t] : 0;
        picked->weights[t] = t < picked->count ? sqrtf(picked->weights[t]) : 0;
    }
    picked->count = 0;
    stack_lags(products, block, picked, width);
    const ub_rows roots = ub_one_row(picked->weights);
    kernels->cross(roots, roots, width, products->occupancy + state, 0);
    kernels->cross(roots, (ub_rows){block->tile, UB_TILE_STRIDE, side}, width,
                   products->sums + state * side, 0);
    kernels->gram((ub_rows){block->tile, UB_TILE_STRIDE, side}, width, sums);
}

/* Many sources leave little doubt about the state, so each state takes only the samples that count
 * in it in single precision, and all states together cost about as much as one. */
void ub_lag_products_add(const ub_lag_products *products, const ub_lag_block *block) {
    picks picked = {0};
    for (size_t k = 0; k < products->states; k++) {
        const float *posterior = block->posteriors + k * UB_BLOCK_STRIDE;
        for (size_t t = 0; t < block->width; t++) {
            picked.places[picked.count] = (uint32_t)t;
            picked.weights[picked.count] = posterior[t];
            picked.count += posterior[t] > (float)UB_DITHER;
            if (picked.count == UB_TILE) {
                add_picks(products, block, k, &picked);
            }
        }
        if (picked.count > 0) {
            add_picks(products, block, k, &picked);
        }
    }
}

/* y(t) = v(t) - sum_l taps[l] y(t - l), in rows and then in columns. */
void ub_lag_products_conclude(const ub_lag_products *products, const size_t *orders,
                              const float *minus) {
    const size_t n = products->n;
    const size_t side = products->side;
    for (size_t k = 0; k < products->states; k++) {
        double *sums = products->sums + k * side;
        double *matrix = products->products + k * side * side;
        ub_mirror_lower(side, matrix);
        for (size_t i = 0; i < n; i++) {
            for (size_t l = 1; l <= orders[i]; l++) {
                const double tap = minus[i * (side / n) + l - 1];
                sums[i] -= tap * sums[l * n + i];
                ub_add_scaled(side, -tap, matrix + (l * n + i) * side, matrix + i * side);
                for (size_t row = 0; row < side; row++) {
                    matrix[row * side + i] -= tap * matrix[row * side + l * n + i];
                }
            }
        }
    }
}

void ub_filter_stacked(const ub_innovations *innovations, const double *stacked, size_t columns,
                       double *result) {
    const size_t n = innovations->n;
    memcpy(result, stacked, n * columns * sizeof *result);
    for (size_t i = 0; i < n; i++) {
        for (size_t l = 1; l <= innovations->orders[i]; l++) {
            ub_add_scaled(columns, innovations->taps[i * innovations->lags + l],
                          stacked + (l * n + i) * columns, result + i * columns);
        }
    }
}

bool ub_fit_covariances(const ub_lag_products *products, double *scratch,
                        ub_innovations *innovations) {
    const size_t n = products->n;
    const size_t side = products->side;
    for (size_t k = 0; k < products->states; k++) {
        ub_filter_stacked(innovations, products->products + k * side * side, side, scratch);
        for (size_t entry = 0; entry < n * n; entry++) {
            const size_t j = entry % n;
            double sum = 0;
            for (size_t l = 0; l <= innovations->orders[j]; l++) {
                sum += innovations->taps[j * innovations->lags + l] *
                       scratch[entry / n * side + l * n + j];
            }
            innovations->covariances[k * n * n + entry] = sum;
        }
    }
    ub_pad_scatter(innovations, products->occupancy, innovations->covariances);
    for (size_t k = 0; k < products->states; k++) {
        ub_scale(n * n, 1 / (products->occupancy[k] + UB_VARIANCE_PRIOR_SAMPLES),
                 innovations->covariances + k * n * n);
    }
    return ub_innovations_factor(innovations);
}

void ub_fit_taps(const ub_lag_products *products, size_t i, size_t least, size_t most,
                 ub_regression *regression, const ub_innovations *innovations) {
    const size_t n = products->n;
    const size_t side = products->side;
    const size_t width = regression->width;
    ub_regression_clear(regression);
    for (size_t k = 0; k < products->states; k++) {
        const double weight = 1 / innovations->covariances[(k * n + i) * n + i];
        const double *own = products->products + (k * side + i) * side + i;
        regression->samples += products->occupancy[k];
        regression->at_zero += weight * own[0];
        for (size_t l = 0; l < width; l++) {
            regression->target[l] += weight * own[(l + 1) * n];
            for (size_t m = 0; m < width; m++) {
                regression->gram[l * width + m] += weight * own[((l + 1) * side + m + 1) * n];
            }
        }
    }
    ub_regression_factor(regression);
    innovations->orders[i] = ub_regressions_choose(regression, 1, least, most, NULL);
    double *taps = innovations->taps + i * innovations->lags + 1;
    ub_regression_solve(regression, innovations->orders[i], taps);
    ub_scale(width, -1, taps);
}

void ub_lag_products_turn(const ub_lag_products *from, const double *matrix, double *scratch,
                          const ub_lag_products *to) {
    const size_t n = from->n;
    const size_t side = from->side;
    for (size_t k = 0; k < from->states; k++) {
        to->occupancy[k] = from->occupancy[k];
        ub_multiply(UB_NT, side * side / n, n, n, from->products + k * side * side, matrix,
                    scratch);
        for (size_t row = 0; row < side; row += n) {
            ub_multiply(UB_NN, n, side, n, matrix, scratch + row * side,
                        to->products + (k * side + row) * side);
        }
    }
}
