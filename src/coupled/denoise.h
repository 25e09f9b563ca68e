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
    double misfit;
    double test;      /* how far noise stands out, as a standard score */
    double *unmixing; /* n x n, the caller's: the corrected one, if the misfit is finite */
    double *leakages; /* n x n, the caller's, or NULL: see ub_predict_leakage */
} ub_denoised;

/* Unless `forced`, stops after a first test that shows no noise, with the misfit of the coupling.
 */
unbraid_status ub_denoise(ub_job *job, const ub_signal *signal, const ub_coupling *coupling,
                          ub_orders range, bool forced, ub_denoised *result);

#endif
