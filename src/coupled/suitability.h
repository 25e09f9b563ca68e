/* Asymmetric lagged covariances come from correlated innovations, or from data that are no mixture
 * of autoregressive sources at all, such as EEG. These tests tell the two apart. */
#ifndef UB_SUITABILITY_H
#define UB_SUITABILITY_H

#include "coupled/orders.h"

typedef struct {
    bool suits;
    /* What the full form leaves unexplained, over what chance would; NaN if there are too many
     * sources or too few samples to tell. */
    double misfit;
    double limit; /* the misfit that would have passed */
} ub_suitability;

/* Whether a full coupling's diagonal filters, with sensor noise if need be, explain all that the
 * past does, and tell its sources apart. Noise also makes innovations correlate. So unless true
 * correlation is `evident`, the coupling's sources must show it, or show that there is no noise. */
unbraid_status ub_confirm_full_form(ub_job *job, const ub_signal *signal, ub_coupling *coupling,
                                    ub_orders range, bool evident, ub_suitability *result);

/* The same from a quick fit, after a quicker test. `white` has the identity as its covariance. If
 * the full form suits it, the unmixing (n x n) becomes a start for that. */
unbraid_status ub_test_full_form(ub_job *job, const ub_signal *white, bool evident,
                                 double *unmixing, ub_suitability *result);

#endif
