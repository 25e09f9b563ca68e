/* White sensor noise under the full form. With covariance N among the sources, it adds N to the
 * statistics at every lag's own block and nowhere else, so in every state
 *
 *     mean of v_i(t) y_j(t - l) = taps[i][l] N_ij     for l = 1, 2, ...
 *
 * where clean sources give 0. Solving these by the generalised method of moments finds the
 * unmixing, the filters of the clean sources and N together. Without noise it is maximum
 * likelihood. */
#ifndef UB_DENOISE_H
#define UB_DENOISE_H

#include "coupled/orders.h"

typedef struct {
    /* The weighted squares of what the equations leave unexplained, over their degrees of freedom:
     * about 1 if the data are a noisy mixture of autoregressive sources. Infinite if unknown. */
    double misfit, freedoms;
    bool corrected;
    double test;      /* how far noise stands out, as a standard score */
    double *unmixing; /* n x n, the caller's: filled if it is corrected */
    double *leakages; /* n x n, the caller's, or NULL: see ub_predict_leakage */
} ub_denoised;

/* Corrects if noise shows and a solution leaves less than `most_misfit`; if that is infinite, even
 * if none shows. Else the misfit is that of the coupling as it is. */
unbraid_status ub_denoise(ub_job *job, const ub_signal *signal, const ub_coupling *coupling,
                          ub_orders range, double most_misfit, ub_denoised *result);

#endif
