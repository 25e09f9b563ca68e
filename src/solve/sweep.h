/* One pass over a signal, block by block: unmix, let a model score the block, and multiply the
 * scores with the sources. The sums are the same on any number of threads. */
#ifndef UB_SWEEP_H
#define UB_SWEEP_H

#include "prepare/signal.h"

/* The rows of one block. Each has `block.warmup` steps of history before it. */
typedef struct {
    size_t index;
    ub_block block;
    size_t worker;
    const float *sources; /* y = W x */
    size_t source_stride;
    float *scores; /* to fill, with their history: psi = -d log p / dy; NULL if not wanted */
    float *slopes; /* to fill: d psi / dy at the same sample; NULL if not wanted */
    size_t stride; /* of the scores and slopes */
    double *sums;  /* the model's own statistics, zeroed */
} ub_swept_block;

typedef void (*ub_scorer)(void *context, const ub_swept_block *rows);

enum {
    UB_SWEEP_GRADIENT = 1,  /* score_source */
    UB_SWEEP_CURVATURE = 2, /* slope_power and power */
    UB_SWEEP_NOISE = 4      /* score_score and slope_slope; needs the other two */
};

/* Results are sums over the samples: n x n, where the signal has n rows. */
typedef struct {
    ub_pool *pool;
    const ub_signal *signal;
    size_t warmup;
    size_t sum_count; /* the model's statistics; may be lowered for a pass */
    double *sums;
    double *score_source; /* psi_i y_j */
    double *scatter;      /* with the curvature: the squares of the blocks' own score_source */
    double *slope_power;  /* psi_i' y_j^2 */
    double *power;        /* n: y_i^2 */
    double *score_score;  /* psi_i psi_j, scaled up from the samples whose scores are complete */
    double *slope_slope;  /* psi_i' psi_j' */

    size_t stride;
    float *unmixing;
    float *rows;         /* per worker: sources, scores and slopes */
    float *single;       /* per worker: n x n */
    double *products;    /* per worker: a block's share of the four matrices */
    double *worker_sums; /* per worker: n powers, then the model's statistics */
    size_t worker_sum_count;
} ub_sweep;

/* Without `unmixes`, the signal's rows are the sources and only `sums` are made. Check the arena.
 */
ub_sweep ub_sweep_create(ub_arena *arena, ub_pool *pool, const ub_signal *signal, size_t warmup,
                         size_t sum_count, bool unmixes);

/* `unmixing` is n x n, or NULL for a sweep that does not unmix. */
void ub_sweep_run(const ub_sweep *sweep, const double *unmixing, unsigned wanted, ub_scorer scorer,
                  void *context);

#endif
