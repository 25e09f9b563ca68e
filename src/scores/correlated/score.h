/* What the correlated score knows beyond the interface of all scores. */
#ifndef UB_CORRELATED_SCORE_H
#define UB_CORRELATED_SCORE_H

#include "scores/correlated/newton.h"
#include "scores/correlated/products.h"
#include "scores/groups.h"

/* Of the last pass that renewed the curvature, with as many lags as the warm-up allows. */
const ub_lag_products *ub_correlated_products(const ub_score *score);

/* The curvature at the present parameters. */
const ub_newton *ub_correlated_newton(const ub_score *score);

#endif
