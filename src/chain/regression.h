/* A weighted regression of a source on its own lags. One Cholesky factor gives the best filter of
 * every order up to its width. */
#ifndef UB_REGRESSION_H
#define UB_REGRESSION_H

#include "base/memory.h"

/* With a filter a, the misfit is at_zero - 2 a'target + a'gram a. */
typedef struct {
    size_t width;
    double samples, at_zero;
    double *gram, *target;
    double *factor, *parts; /* gram = factor factor', and parts = factor^-1 target */
} ub_regression;

/* Factors a gram whose sums were made in single precision. It gets the least ridge that makes it
 * positive definite. */
void ub_factor_gram(size_t size, double *gram, double *factor);

/* All zero. Check the arena. */
ub_regression ub_regression_create(ub_arena *arena, size_t width);

void ub_regression_clear(ub_regression *regression);
void ub_regression_add(const ub_regression *term, ub_regression *sum);

/* Once the sums are filled in. */
void ub_regression_factor(const ub_regression *regression);

double ub_regression_misfit(const ub_regression *regression, const double *filter);

/* The order, from `least` to `most`, at which these regressions together have the best BIC once
 * each one's variance follows. `bic` may be NULL; it compares only on the same samples and weights.
 */
size_t ub_regressions_choose(const ub_regression *regressions, size_t count, size_t least,
                             size_t most, double *bic);

/* Fills the best filter (width) of an order, with zeros past the order. */
void ub_regression_solve(const ub_regression *regression, size_t order, double *filter);

/* The information, as a chi-squared value, that chance alone gives the difference between two
 * filters of this order: a fit picks the rotation that makes them differ most. Its mean is about
 * twice the order. */
static inline double ub_chance_difference(size_t order) {
    return 8 + 4 * (double)order;
}

#endif
