/* A Newton step on the unmixing and the filters together, with the states' posteriors held.
 *
 * A step holds E (n x n), for W <- (I + E) W; the changes of the taps (n x lags); and, where sensor
 * noise is estimated, the change of its covariance (n x n). Full covariances that are free move
 * along, S <- (I + E) S (I + E)', so that only differences between filters determine E. */
#ifndef UB_NEWTON_H
#define UB_NEWTON_H

#include "coupled/evidence.h"
#include "solve/unmixing.h"

/* To second order, a step changes the innovations by a matrix Theta times some features, and costs
 * the sum over states of tr(precision Theta gram Theta') / 2. The features are the stacked lags up
 * to the order; with noise, a second such stack follows. */
typedef struct {
    const ub_coupling *coupling;
    const double *precisions; /* shaped as the covariances */
    ub_lag_products own;      /* the blocks of each source in the grams */
    const double *grams;      /* full form: states x side x side */
    size_t side;
    bool noisy;
} ub_quadratic;

typedef struct {
    size_t n, lags, size;
    ub_freedom free;
    double samples;
    ub_quadratic quadratic;
    double *gradient, *step; /* size each */
    ub_unmixing pairs;       /* its curvature is the diagonal of E's, per sample */
    double *factors;         /* n x lags x lags: of the curvature in each source's taps */
    double *noise_curvature; /* n x n: its diagonal, in the noise */
    double *vectors;         /* 3 x size, for conjugate gradients */
    double *features;        /* 3 x n x 2 lags n */
    double *scratch;         /* 2 n x n, and lags x lags */
} ub_newton;

/* `lags` exceeds the orders. Check the arena. */
ub_newton ub_newton_create(ub_arena *arena, const ub_coupling *coupling, size_t lags,
                           ub_freedom free, double samples);

static inline bool ub_covariances_follow(const ub_newton *newton, const ub_coupling *coupling) {
    return coupling->full && newton->free.states;
}

/* Fills the gradient of the log-likelihood and priors. `padded` is from ub_pad_scatter. */
void ub_newton_gradient(const ub_newton *newton, const ub_coupling *coupling,
                        const ub_evidence *evidence, const double *precisions, const double *padded,
                        const double *score_source);

/* Adds the gradient of the prior against correlated sources. */
void ub_newton_add_unmixing_prior(const ub_newton *newton, const ub_coupling *coupling);

/* Sets the curvature, which borrows all that `quadratic` points to. */
void ub_newton_measure(ub_newton *newton, ub_quadratic quadratic);

/* The quadratic of the likelihood. */
ub_quadratic ub_likelihood_quadratic(const ub_coupling *coupling, const ub_evidence *evidence,
                                     const double *precisions);

/* Multiplies by the inverse of the curvature's blocks: pairs in E under the diagonal form, which is
 * then all of it, and else single entries; and each source's taps. Zeroes what is not free. */
void ub_newton_precondition(const ub_newton *newton, double *vector);

/* Fills the step, and returns its length in standard errors. */
double ub_newton_solve(const ub_newton *newton);

/* Moves a coupling by `length` times the step. Leaves I + length E in `turn` (n x n). */
void ub_newton_move(const ub_newton *newton, double length, const ub_coupling *coupling,
                    double *turn);

#endif
