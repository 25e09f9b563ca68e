/* White sensor noise beside correlated innovations. With covariance N among the sources, it adds N
 * to the lags' products in each lag's own block and nowhere else, so in every state
 *
 *     mean of v_i(t) y_j(t - l) = taps[i][l] N_ij     for l = 1, 2, ...
 *
 * where clean sources give 0. Solving these by the generalised method of moments finds the
 * unmixing, the filters of the clean sources and N together. Without noise it is maximum
 * likelihood. What they leave unexplained tests the model. */
#ifndef UB_NOISE_MOMENTS_H
#define UB_NOISE_MOMENTS_H

#include "unmix/problem.h"

typedef struct {
    /* The weighted squares of what is unexplained, over their degrees of freedom: about 1 if the
     * data are a noisy mixture of autoregressive sources. Infinite if unknown. */
    double misfit, degrees;
    double noise_test; /* how far noise stands out, as a standard score */
    bool corrected;
    double *unmixing; /* n x n each, the caller's: the first is filled if it is corrected, */
    double *leakage;  /* and this too, or if `always_leakage` is set */
    bool always_leakage;
} ub_moment_fit;

/* For a fit of a correlated group. Corrects if noise shows, or the settings insist. */
unbraid_status ub_fit_moments(const ub_problem *problem, const ub_signal *signal,
                              const ub_linear_fit *fit, ub_moment_fit *result);

#endif
