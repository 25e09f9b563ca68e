/* The correction for white sensor noise. It leaves a covariance N_ij between sources, which biases
 * the gradient by c_i N_ij, with c_i the mean slope of source i's score (Stein's lemma). The
 * product of two scores measures N_ij, so each pair solves
 *
 *     [ h_ij  1     c_i  ] [E_ij]   [ psi_i y_j   ]
 *     [ 1     h_ji  c_j  ] [E_ji] = [ psi_j y_i   ]
 *     [ c_i   c_j   q_ij ] [N_ij]   [ psi_i psi_j ]
 *
 * Everything here follows a sweep for the gradient, curvature and noise, and ub_pairs_measure. */
#ifndef UB_NOISE_H
#define UB_NOISE_H

#include "solve/pairs.h"

typedef struct {
    const ub_pairs *pairs;
    const ub_sweep *sweep;
    const ub_unmixing *unmixing;
    /* n x n: the covariance, to any scale, that equal noise on all sensors has in the signal. It is
     * the first guess at the form of N, and the data decide how far to trust it. May be NULL. */
    const double *equal_noise;
    double *scratch;
} ub_noise;

/* Check the arena. */
ub_noise ub_noise_create(ub_arena *arena, const ub_pairs *pairs, const ub_sweep *sweep,
                         const ub_unmixing *unmixing, const double *equal_noise);

/* How far noise stands out, as a standard score. */
double ub_noise_test(const ub_noise *noise);

/* Fills `step` (n x n) with the corrected Newton step, and the pairs' doubt with what estimating
 * the noise costs. Such steps need not raise the likelihood. Returns the step's length in standard
 * errors. */
double ub_noise_step(const ub_noise *noise, double *step);

#endif
