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

/* `white` has the identity as its covariance. If the full form suits it, the unmixing (n x n)
 * becomes a start for that. Unless correlation is `evident`, the sources of that start must show
 * it. */
unbraid_status ub_test_full_form(ub_job *job, const ub_signal *white, bool evident,
                                 double *unmixing, ub_suitability *result);

#endif
