/* The M-step on sufficient statistics, which needs no pass over the data. */
#ifndef UB_MAXIMISE_H
#define UB_MAXIMISE_H

#include "coupled/newton.h"

typedef struct {
    ub_newton newton;
    double *precisions, *padded; /* shaped as the covariances */
    double *score_source, *turn; /* n x n */
    int *pivots;
    /* Only for sufficient statistics: */
    ub_coupling trial;
    ub_evidence statistics[2];
    double *scratch;
} ub_maximiser;

/* Without `sufficient`, only ub_maximiser_aim may be used. Check the arena. */
ub_maximiser ub_maximiser_create(ub_arena *arena, const ub_coupling *coupling, size_t lags,
                                 ub_freedom free, double samples, bool sufficient);

/* Fills the padded scatter, the gradient and the curvature. The sums of psi_i y_j are in
 * `score_source`, or else, if that is NULL, they and the rest are derived from the statistics. */
bool ub_maximiser_aim(ub_maximiser *maximiser, const ub_coupling *coupling,
                      const ub_evidence *evidence, const double *score_source);

typedef struct {
    double objective; /* the expected log-likelihood and priors, without the chain's part */
    double movement;  /* of the first step, in standard errors */
} ub_maximum;

/* Takes up to `steps` Newton steps, each followed by the best covariances. The statistics are those
 * of the coupling's sources on entry; those of the result are left in statistics[0]. */
ub_maximum ub_maximise(ub_maximiser *maximiser, const ub_evidence *statistics, size_t steps,
                       ub_coupling *coupling);

#endif
