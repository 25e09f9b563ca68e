/* An unconstrained vector autoregression of the signal. If its sources are autoregressive, with
 * innovations that may be correlated, it has their order, and every one of its matrices has the
 * rows of the unmixing as its left eigenvectors. */
#ifndef UB_AUTOREGRESSION_H
#define UB_AUTOREGRESSION_H

#include "unmix/driver.h"

/* Whether one more lag than `order` explains only chance. That takes one small regression to see.
 */
unbraid_status ub_order_suffices(const ub_problem *problem, size_t order, bool *suffices);

/* Finds the likeliest of several sets of eigenvectors and `other` (n x n), in the arena. `lacking`
 * is the share of the regression's own gain in BIC over `other` that the best start lacks, or 1 if
 * there is little gain. */
unbraid_status ub_start_by_eigenvectors(const ub_problem *problem, size_t order,
                                        const double *other, ub_arena *arena, ub_starts *starts,
                                        double *lacking);

#endif
