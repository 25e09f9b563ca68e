/* The mean covariance within states, C, is matched by a sum of terms t_i b_i b_i', one for each
 * column and each channel, by least squares weighted with W = C^-1. With F_ij = (b_i' W b_j)^2 and
 * g_i = b_i' W b_i, the misfit is tr (I - W fit)^2 = channels - g' F^-1 g, and the loss a quarter
 * of it. */
#include "factorial/form.h"

#include <math.h>
#include <string.h>

#include "base/linalg.h"
#include "chain/chain.h"

static void covariance_within_states(const ub_estimate *estimate, double *covariance) {
    const size_t m = estimate->channels;
    const size_t n = estimate->sources;
    memcpy(covariance, estimate->noise, m * m * sizeof *covariance);
    for (size_t j = 0; j < n; j++) {
        const unbraid_source source = ub_estimate_source(estimate, j);
        double shares[UNBRAID_MAX_STATES];
        ub_chain_stationary(&source.chain, shares);
        ub_dgemm(UB_NT, m, m, 1, ub_dot(source.chain.states, shares, source.variances),
                 estimate->mixing + j, n + 1, estimate->mixing + j, n + 1, 1, covariance, m);
    }
}

/* `products` (side x side) holds b_i' W b_j. Isotropic noise ties the channels' terms into one. */
static double explained(size_t side, size_t terms, const double *products, double *system,
                        double *sides) {
    for (size_t i = 0; i < side; i++) {
        sides[ub_min(i, terms - 1)] += products[i * side + i];
        for (size_t j = 0; j < side; j++) {
            system[ub_min(i, terms - 1) * terms + ub_min(j, terms - 1)] +=
                pow(products[i * side + j], 2);
        }
    }
    for (size_t i = 0; i < terms; i++) {
        system[i * terms + i] = system[i * terms + i] * (1 + 1e-9) + 1e-300;
    }
    if (!ub_cholesky(terms, system)) {
        return 0;
    }
    memcpy(sides + terms, sides, terms * sizeof *sides);
    ub_cholesky_solve(terms, system, 1, sides + terms);
    return ub_dot(terms, sides, sides + terms);
}

double ub_form_loss(const ub_rules *rules, const ub_estimate *estimate) {
    const size_t m = estimate->channels;
    const size_t n = estimate->sources;
    const size_t side = n + m;
    const bool isotropic = rules->form == UNBRAID_FORM_ISOTROPIC;
    ub_arena arena = {0};
    double *weight = UB_NEW(&arena, m * m, double);
    double *vectors = UB_NEW(&arena, 2 * m * side, double);
    double *products = UB_NEW(&arena, 2 * side * (side + 1), double);
    double loss = arena.failed ? NAN : INFINITY;
    if (!arena.failed) {
        covariance_within_states(estimate, weight);
    }
    if (!arena.failed && ub_invert_symmetric(m, weight, NULL)) {
        for (size_t i = 0; i < m * n; i++) {
            vectors[i / n * side + i % n] =
                ub_free_parts_of(rules, i % n).variances ? estimate->mixing[i + i / n] : 0;
        }
        for (size_t c = 0; c < m; c++) {
            vectors[c * side + n + c] = isotropic ? rules->unit[0] / rules->unit[c] : 1;
        }
        ub_multiply(UB_NN, m, side, m, weight, vectors, vectors + m * side);
        ub_multiply(UB_TN, side, side, m, vectors, vectors + m * side, products);
        loss = fmax((double)m - explained(side, isotropic ? n + 1 : side, products,
                                          products + side * side, products + 2 * side * side),
                    0) /
               4;
    }
    ub_release(&arena);
    return loss;
}
