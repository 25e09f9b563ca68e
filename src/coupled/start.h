/* The start of the full form. If sources are autoregressive, every matrix of an unconstrained
 * vector autoregression of their mixture has the rows of the unmixing as its left eigenvectors. */
#ifndef UB_COUPLED_START_H
#define UB_COUPLED_START_H

#include "coupled/orders.h"

/* Replaces the unmixing (n x n) by the likeliest of itself and several sets of eigenvectors, each
 * improved on one set of statistics. `metric` is the signal's covariance. */
unbraid_status ub_start_by_eigenvectors(ub_job *job, const ub_signal *signal, const double *metric,
                                        ub_orders range, double *unmixing);

#endif
