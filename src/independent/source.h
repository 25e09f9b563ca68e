/* One source's model while it is fitted, and its pass over a block. */
#ifndef UB_SOURCE_H
#define UB_SOURCE_H

#include "chain/filter.h"
#include "chain/gaussians.h"
#include "chain/markov.h"
#include "chain/priors.h"

typedef struct {
    unbraid_source parameters;
    bool memoryless; /* all rows of the transitions equal `initial`, and stay so */
    /* The fit acts as if white noise of this variance were added to the source. That bounds the
     * likelihood of tones and silence, and keeps filters within single precision. */
    double dither;
    double typical_variance; /* where the prior on the variances lies */
} ub_source;

/* The number of distinct filters. */
static inline size_t ub_source_filters(const unbraid_source *source) {
    return source->shared_filter ? 1 : source->chain.states;
}

/* A source in the kernels' form. */
typedef struct {
    ub_markov markov;
    ub_gaussians gaussians;
    size_t order, filters;
    bool mixture; /* no chain is run: the peaks hold the states' probabilities */
    float minus[UNBRAID_MAX_STATES * UNBRAID_MAX_ORDER]; /* filters x order */
} ub_emitter;

/* `mixture` may be set for a memoryless source with one filter. */
void ub_emitter_set(ub_emitter *emitter, const unbraid_source *source, double dither, bool mixture);

/* Sums over the live samples, with g a state's posterior, d its innovation less its mean, and p its
 * precision. They point into one array. */
typedef struct {
    double *log_likelihood;
    double *occupancy;   /* states: g */
    double *pull;        /* states: g p d */
    double *misfit;      /* states: g p d^2 */
    double *slope;       /* the derivative of the innovation's score */
    double *counts;      /* states + states x states; not kept for a mixture */
    double *filter_pull; /* filters x order: g p d y(t - 1 - l) */
    /* The rest only on a pass for the curvature. */
    double *source_lags; /* warm-up + 1: see ub_autocorrelate */
    double *lag_counts;  /* states: g over the samples that the next two cover */
    double *lag_sums;    /* states x order: g y(t - 1 - l) */
    double *lag_grams; /* filters x order x order, lower triangles: g p y(t - 1 - l) y(t - 1 - m) */
} ub_source_sums;

size_t ub_source_sum_count(const unbraid_source *source, size_t warmup);
ub_source_sums ub_source_sums_at(const unbraid_source *source, size_t warmup, double *sums);

/* One worker's rows, for sources of up to `states` states. */
typedef struct {
    const ub_row_kernels *rows;
    const ub_gaussian_kernels *gaussians;
    const ub_markov_kernels *markov;
    float *innovations, *posteriors, *chain; /* UB_BLOCK_STRIDE apart */
    float *scores;                           /* padded rows: their sum, then one per state */
    float *taper;
    size_t taper_steps;
} ub_source_scratch;

/* Check the arena. */
ub_source_scratch ub_source_scratch_create(ub_arena *arena, size_t states);

/* Fills log2 emissions, one row per state. */
void ub_source_emit(const ub_emitter *emitter, const ub_source_scratch *scratch, size_t width,
                    const float *source, float *emissions, size_t stride);

typedef struct {
    ub_block block;
    ub_edges edges;
    const float *source;
    float *scores, *slopes; /* optional results, as in a sweep */
    bool resting;           /* skip the counts and filter_pull */
    bool filter_curvature;  /* gather lag_sums and lag_grams */
    ub_source_sums sums;
} ub_source_task;

void ub_source_pass(const ub_emitter *emitter, ub_source_scratch *scratch,
                    const ub_source_task *task);

#endif
