/* What the E-step finds: sums over the live samples, with g a state's posterior, y the sources, v
 * their innovations, and phi = sum_k g_k S_k^-1 v the innovations' scores. */
#ifndef UB_EVIDENCE_H
#define UB_EVIDENCE_H

#include "coupled/coupling.h"

/* Which products of the stacked lags z = (y(t), ..., y(t - lags + 1)) are kept. */
typedef enum {
    UB_NO_PRODUCTS,
    UB_OWN_PRODUCTS, /* of each source with itself: states x n x lags x lags */
    UB_ALL_PRODUCTS  /* g z z', the sufficient statistics: states x (lags n) x (lags n) */
} ub_products;

/* The arrays lie end to end, in this order. */
typedef struct {
    size_t n, states, lags;
    ub_products kind;
    double *log_likelihood; /* without the unmixing's volume */
    double *occupancy;      /* states: g */
    double *counts;         /* states + states x states: first states, then transitions */
    double *scatter;        /* g v v', shaped as the covariances */
    double *tap_pull;       /* n x lags: phi_i(t) y_i(t - l) */
    double *slopes;         /* n: d phi_i / d v_i, under the diagonal form */
    double *sampled;        /* states: g over the blocks that the products come from */
    double *lag_sums;       /* states x (lags n): g z, with the sufficient statistics */
    double *products;
    double *end;
} ub_evidence;

/* The doubles that the arrays take. */
size_t ub_evidence_size(const ub_coupling *coupling, size_t lags, ub_products kind);
ub_evidence ub_evidence_at(const ub_coupling *coupling, size_t lags, ub_products kind,
                           double *sums);

/* Check the arena. */
ub_evidence ub_evidence_create(ub_arena *arena, const ub_coupling *coupling, size_t lags,
                               ub_products kind);

/* The products of one source's lags in one state: entry (l, m) of source j in state k is
 * first[k * state + j * source + l * row + m * column]. */
typedef struct {
    const double *first;
    size_t state, source, row, column;
} ub_lag_products;

ub_lag_products ub_own_products(const ub_evidence *evidence);

/* The same within matrices of `side` rows that are stacked as the statistics are. */
ub_lag_products ub_own_products_within(const double *matrices, size_t side, size_t n);

/* Fills `gram` (size x size) with the sum over states of source j's products, each times its
 * weight. */
void ub_weigh_products(ub_lag_products products, size_t j, size_t states, const double *weights,
                       size_t size, double *gram);

/* ---- The algebra of sufficient statistics ---- */

/* Row i of `result` (n x columns) = sum_l taps[i][l] times row l n + i of `stacked`. */
void ub_filter_stacked(const ub_coupling *coupling, const double *stacked, size_t stride,
                       size_t columns, double *result);

/* The same along rows: `result` (n x n) = `rows` (n x lags n) times the filters' transpose. */
void ub_filter_rows(const ub_coupling *coupling, const double *rows, size_t stride, double *result);

/* Fills the scatter from the statistics. `scratch` holds n x lags n. */
void ub_derive_scatter(const ub_evidence *evidence, const ub_coupling *coupling, double *scratch);

/* Fills tap_pull, and `score_source` as a sweep would. `scratch` holds 2 n x lags n. */
void ub_derive_scores(const ub_evidence *evidence, const ub_coupling *coupling,
                      const double *precisions, double *scratch, double *score_source);

/* Sets the statistics of `to` to those of `matrix` (n x n) times the sources of `from`, which may
 * be the same. `scratch` holds one state's. */
void ub_transform_statistics(const ub_evidence *from, const double *matrix, double *scratch,
                             const ub_evidence *to);

#endif
