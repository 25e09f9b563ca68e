/* The noise R is matched by a sum of terms t_i b_i b_i', one for each column and each channel, by
 * least squares weighted with W, the inverse of the covariance within typical states. With F_ij =
 * (b_i' W b_j)^2 and g_i = b_i' W R W b_i, the sizes are t = F^-1 g. The misfit is tr (W R)^2 - g'
 * t, and the likelihood loses a quarter of it a sample. */
#include "factorial/form.h"

#include <math.h>
#include <string.h>

#include "base/linalg.h"
#include "base/statistics.h"

/* A variance keeps at least this share of what it was, where least squares would take it all. */
static const double LEAST_SHARE = 1e-2;

typedef struct {
    const ub_estimate *estimate;
    size_t side;                /* sources + channels */
    double *weight;             /* channels x channels: W */
    double *vectors;            /* channels x side: the b_i */
    double *weighted, *scratch; /* the same size */
    double *products, *system;  /* side x side */
    double *sizes;              /* side: t */
} matching;

/* Finds the sizes under the constraints' form, and returns the loss. Isotropic noise ties the
 * channels' terms into one. */
static double match(const matching *work, const ub_constraints *constraints) {
    const ub_estimate *estimate = work->estimate;
    const size_t m = estimate->channels;
    const size_t n = estimate->sources;
    const size_t side = work->side;
    const bool isotropic = constraints->form == UNBRAID_FORM_ISOTROPIC;
    const size_t terms = isotropic ? n + 1 : side;
    for (size_t c = 0; c < m; c++) {
        for (size_t j = 0; j < n; j++) {
            work->vectors[c * side + j] =
                ub_free_parts_of(constraints, j).variances ? estimate->mixing[c * (n + 1) + j] : 0;
        }
        work->vectors[c * side + n + c] =
            isotropic ? constraints->unit[0] / constraints->unit[c] : 1;
    }
    ub_multiply(UB_NN, m, side, m, work->weight, work->vectors, work->weighted);
    ub_multiply(UB_TN, side, side, m, work->vectors, work->weighted, work->products);
    ub_multiply(UB_NN, m, side, m, estimate->noise, work->weighted, work->scratch);
    memset(work->system, 0, terms * terms * sizeof(double));
    memset(work->sizes, 0, terms * sizeof(double));
    for (size_t i = 0; i < side; i++) {
        const size_t row = ub_min(i, terms - 1);
        for (size_t c = 0; c < m; c++) {
            work->sizes[row] += work->weighted[c * side + i] * work->scratch[c * side + i];
        }
        for (size_t j = 0; j < side; j++) {
            work->system[row * terms + ub_min(j, terms - 1)] +=
                pow(work->products[i * side + j], 2);
        }
        /* Terms may repeat each other, and those of held sources are zero. */
        work->system[row * (terms + 1)] += 1e-9 * pow(work->products[i * side + i], 2) + 1e-300;
    }
    if (!ub_cholesky(terms, work->system)) {
        return INFINITY;
    }
    memcpy(work->products, work->sizes, terms * sizeof(double));
    ub_cholesky_solve(terms, work->system, 1, work->sizes);
    ub_multiply(UB_NN, m, m, m, work->weight, estimate->noise, work->scratch);
    double misfit = -ub_dot(terms, work->products, work->sizes);
    for (size_t a = 0; a < m; a++) {
        for (size_t b = 0; b < m; b++) {
            misfit += work->scratch[a * m + b] * work->scratch[b * m + a];
        }
    }
    return fmax(misfit, 0) / 4;
}

static void hand_back(const matching *work, const ub_constraints *constraints) {
    const ub_estimate *estimate = work->estimate;
    const size_t m = estimate->channels;
    const size_t n = estimate->sources;
    for (size_t j = 0; j < n; j++) {
        const unbraid_source source = ub_estimate_source(estimate, j);
        for (size_t k = 0; k < source.chain.states; k++) {
            source.variances[k] += fmax(work->sizes[j], (LEAST_SHARE - 1) * source.variances[k]);
        }
    }
    /* White noise is no stronger than the weakest direction, whose variance is above 1 / tr W. */
    double trace = 0;
    for (size_t c = 0; c < m; c++) {
        trace += work->weight[c * (m + 1)] * pow(work->vectors[c * work->side + n + c], 2);
    }
    memset(estimate->noise, 0, m * m * sizeof(double));
    for (size_t c = 0; c < m; c++) {
        const double size = work->sizes[n + (constraints->form == UNBRAID_FORM_ISOTROPIC ? 0 : c)];
        estimate->noise[c * (m + 1)] =
            fmax(size, LEAST_SHARE / trace) * pow(work->vectors[c * work->side + n + c], 2);
    }
}

unbraid_status ub_simplify_noise(ub_constraints *constraints, const ub_estimate *estimate,
                                 size_t samples, unbraid_error *error) {
    const size_t m = estimate->channels;
    const size_t side = estimate->sources + m;
    ub_arena arena = {0};
    const matching work = {.estimate = estimate,
                           .side = side,
                           .weight = UB_NEW(&arena, m * m, double),
                           .vectors = UB_NEW(&arena, m * side, double),
                           .weighted = UB_NEW(&arena, m * side, double),
                           .scratch = UB_NEW(&arena, m * side, double),
                           .products = UB_NEW(&arena, side * side, double),
                           .system = UB_NEW(&arena, side * side, double),
                           .sizes = UB_NEW(&arena, side, double)};
    if (!arena.failed) {
        ub_estimate_within(estimate, work.weight);
    }
    const bool ready = !arena.failed && ub_invert_symmetric(m, work.weight, NULL);
    ub_constraints tried = *constraints;
    double least = INFINITY;
    for (tried.form = UNBRAID_FORM_FULL; ready && tried.form <= UNBRAID_FORM_ISOTROPIC;
         tried.form++) {
        const double loss = tried.form == UNBRAID_FORM_FULL ? 0 : match(&work, &tried);
        const double cost = (double)samples * loss +
                            ub_bic_penalty(ub_free_parameters(&tried, estimate), (double)samples);
        constraints->form = cost < least ? tried.form : constraints->form;
        least = fmin(cost, least);
    }
    if (ready && constraints->form != UNBRAID_FORM_FULL) {
        match(&work, constraints);
        hand_back(&work, constraints);
    }
    const bool failed = arena.failed;
    ub_release(&arena);
    return failed ? UB_NO_MEMORY(error) : UNBRAID_OK;
}
