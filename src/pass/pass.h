/* One pass over a signal, block by block: unmix, let a score work on the block, and multiply its
 * scores with the sources. It takes plain parameters and returns sums. */
#ifndef UB_PASS_H
#define UB_PASS_H

#include "base/sum.h"
#include "pass/provider.h"

/* One block in one worker's hands. Each row has `block.warmup` steps of history before it. */
typedef struct {
    size_t index, worker;
    ub_block block;
    ub_rows sources; /* y = W x */
    float *scores;   /* to fill, with their history: psi = -d log p / dy; NULL if not wanted */
    float *slopes;   /* to fill: d psi / dy at the same sample; NULL if not wanted */
    /* With the slopes, to fill: what those weigh. That is y^2, or its innovation's square if it has
     * a filter, since sources that share their jumps are quiet together only in those. */
    float *powers;
    size_t stride;      /* of these three */
    double *statistics; /* the score's own sums, zeroed */
} ub_pass_block;

/* Fills the powers, if they are wanted, for sources that have no filters. */
void ub_square_sources(const ub_pass_block *rows);

/* What a pass sums, beside the statistics. The last two need the first two. */
enum { UB_SUM_GRADIENT = 1, UB_SUM_CURVATURE = 2, UB_SUM_NOISE = 4, UB_SUM_SCATTER = 8 };

/* Sums over the samples, n x n for n sources. Those that were not wanted are NULL. */
typedef struct {
    double *statistics;
    double *score_source; /* gradient: psi_i y_j */
    double *slope_power;  /* curvature: psi_i' times j's power */
    double *weighed;      /* n: that power */
    double *power;        /* n: y_i^2 */
    double *score_score;  /* noise: psi_i psi_j */
    double *slope_slope;  /* psi_i' psi_j' */
    double *scatter;      /* scatter: the variance of score_source, as the data show it */
    double *co_scatter;   /* the covariance of its entries ij and ji */
} ub_pass_sums;

typedef struct {
    const double *unmixing; /* n x n, or NULL if the rows are the sources */
    unsigned wanted;        /* UB_SUM_ flags; none without an unmixing */
    size_t statistics;      /* their number */
    void (*score_block)(void *context, const ub_pass_block *rows);
    void *context;
} ub_pass_request;

typedef struct {
    ub_pool *pool;
    ub_provider provider;
    size_t warmup;
    size_t statistics; /* the most that a request will have */
    bool unmixes;
} ub_pass_plan;

typedef struct ub_pass ub_pass;

/* Check the arena. */
ub_pass *ub_pass_create(ub_arena *arena, ub_pass_plan plan);

/* The sums last until the next pass, and are the same on any number of threads. */
ub_pass_sums ub_pass_run(ub_pass *pass, const ub_pass_request *request);

/* The inner products of the rows themselves (n x n), in a pass that unmixes. They last as sums do.
 */
const double *ub_pass_products(ub_pass *pass);

/* After a pass for the scatter: see ub_scatter_slow_covariance. */
double ub_pass_slow_covariance(const ub_pass *pass, size_t i, size_t j);

#endif
