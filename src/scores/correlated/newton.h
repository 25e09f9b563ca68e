/* The curvature in the unmixing and the filters of a correlated group, where all parameters are
 * tied together. It is never formed, only multiplied by.
 *
 * A step holds E (n x n), the changes of the taps (n x lags), and that of the covariance of sensor
 * noise (n x n). To second order it changes the innovations by a matrix Theta times some features,
 * and costs the sum over states of tr(precision Theta gram Theta') / 2. The features are the
 * stacked lags up to the order; with noise, a second such stack follows. Covariances that are free
 * move along, S <- (I + E) S (I + E)', so that only differences between filters determine E. */
#ifndef UB_NEWTON_H
#define UB_NEWTON_H

#include "scores/correlated/innovations.h"

/* The precision of the prior on an entry of the noise's covariance, beside sources of variance 1:
 * two deviations are a signal to noise ratio of 4 dB. */
#define UB_NOISE_PRIOR 25.0

typedef struct {
    const ub_innovations *at;
    double samples;
    ub_parts held;
    bool unmixes, noise_moves;

    const double *grams; /* states x side x side */
    size_t side;
    bool noisy; /* the grams have the second stack */

    size_t size;
    double *gradient, *step; /* size each */
    double *diagonal;        /* size: of the curvature, in E and in the noise */
    double *factors;         /* n x lags x lags: of the curvature in each source's taps */
    double *vectors, *features, *gram;
} ub_newton;

/* Everything but the noise moves. Check the arena. */
ub_newton ub_newton_create(ub_arena *arena, const ub_innovations *at, double samples);

static inline double *ub_newton_taps(const ub_newton *newton, double *vector) {
    return vector + newton->at->n * newton->at->n;
}

static inline double *ub_newton_noise(const ub_newton *newton, double *vector) {
    return ub_newton_taps(newton, vector) + newton->at->n * newton->at->lags;
}

/* Borrows the grams, and renews the preconditioner. */
void ub_newton_measure(ub_newton *newton, const double *grams, size_t side, bool noisy);

/* Turns a gradient in Theta (n x features) into one in a step's coordinates. */
void ub_newton_pull_back(const ub_newton *newton, const double *theta, double *gradient);

/* Fills the step from the gradient, by conjugate gradients, until less than about this share of its
 * gain is left. Returns step'gradient, which is twice that gain. */
double ub_newton_solve(const ub_newton *newton, double tolerance);

/* Fills `leakage` (n x n) as ub_measure_leakage does. Uses up the gradient and the step. */
void ub_newton_leakage(const ub_newton *newton, double *leakage);

#endif
