/* The curvature under the full form, where correlated innovations tie all parameters together. It
 * is never formed, only multiplied by. */
#ifndef UB_CONJUGATE_H
#define UB_CONJUGATE_H

#include "coupled/newton.h"

/* The precision of the prior on an entry of the noise's covariance, beside sources of variance 1.
 */
#define UB_NOISE_PRIOR 25.0

/* Turns a gradient in Theta (n x features) into one in a step's coordinates. */
void ub_pull_back(const ub_newton *newton, const double *theta, double *gradient);

/* Solves curvature x solution = target by preconditioned conjugate gradients, until less than about
 * this share of the step's gain is left. */
void ub_conjugate_solve(const ub_newton *newton, const double *target, double tolerance,
                        double *solution);

/* Fills `leakages` (n x n): the variance of E_ij, as power of source j over that of source i, or
 * infinity where only chance tells the two apart. Uses up the gradient and the step. */
void ub_predict_leakage(const ub_newton *newton, double *leakages);

#endif
