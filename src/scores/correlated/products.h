/* The sufficient statistics of a correlated group: sums of g, g z and g z z' for each state's
 * posterior g, where z stacks the lags (y(t), ..., y(t - lags + 1)). Row l n + i is source i at lag
 * l. */
#ifndef UB_PRODUCTS_H
#define UB_PRODUCTS_H

#include "chain/regression.h"
#include "chain/rows.h"
#include "scores/correlated/innovations.h"

/* Floats of a row that are worked on at a time, so that a few hundred rows stay in cache. */
enum { UB_TILE = 512, UB_TILE_STRIDE = UB_TILE + UB_LANES };

/* The arrays lie end to end. */
typedef struct {
    size_t n, states, side; /* side = lags n */
    double *occupancy;      /* states */
    double *sums;           /* states x side */
    double *products;       /* states x side x side */
} ub_lag_products;

size_t ub_lag_products_size(size_t n, size_t states, size_t lags);
ub_lag_products ub_lag_products_at(size_t n, size_t states, size_t lags, double *memory);

/* All zero. Check the arena. */
ub_lag_products ub_lag_products_create(ub_arena *arena, size_t n, size_t states, size_t lags);

void ub_lag_products_assign(const ub_lag_products *to, const ub_lag_products *from);

/* The highest order whose products are cheap for this many sources. */
size_t ub_affordable_order(size_t n);

/* ---- In a pass ---- */

typedef struct {
    ub_rows sources;
    const float *posteriors; /* UB_BLOCK_STRIDE apart */
    size_t width;
    const size_t *orders; /* n */
    const float *minus;   /* n x lags: the taps from lag 1 on */
    float *tile;          /* side x UB_TILE_STRIDE */
} ub_lag_block;

/* The innovations stand in for lag 0: as a difference of large sums they would lose their digits.
 */
void ub_lag_products_add(const ub_lag_products *products, const ub_lag_block *block);

/* After the pass, puts the sources back in their place, and fills the upper triangles. */
void ub_lag_products_conclude(const ub_lag_products *products, const size_t *orders,
                              const float *minus);

/* ---- Their algebra ---- */

/* Row i of `result` (n x columns) = sum_l taps[i][l] times row l n + i of `stacked`. */
void ub_filter_stacked(const ub_innovations *innovations, const double *stacked, size_t columns,
                       double *result);

/* Sets the covariances to their best, and factors them. `scratch` holds n x side. */
bool ub_fit_covariances(const ub_lag_products *products, double *scratch,
                        ub_innovations *innovations);

/* Sets source i's taps by regression, with each state weighted by the source's precision there. BIC
 * chooses an order from `least` to `most`. `regression` is as wide as the products' past. */
void ub_fit_taps(const ub_lag_products *products, size_t i, size_t least, size_t most,
                 ub_regression *regression, const ub_innovations *innovations);

/* Sets the products of `to` to those of `matrix` (n x n) times the sources of `from`, which may be
 * the same. `scratch` holds side x side. */
void ub_lag_products_turn(const ub_lag_products *from, const double *matrix, double *scratch,
                          const ub_lag_products *to);

#endif
