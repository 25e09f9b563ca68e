/* One source of a Markov group on one block: its emissions, and given the states' posteriors, its
 * scores and statistics. */
#ifndef UB_SOURCE_PASS_H
#define UB_SOURCE_PASS_H

#include "chain/filter.h"
#include "chain/gaussians.h"
#include "scores/group.h"

/* A source in the kernels' form. */
typedef struct {
    ub_gaussians gaussians;
    size_t order, filters;
    float *taps; /* filters x (order + 1): 1, then minus the filter */
} ub_emitter;

/* Check the arena. */
ub_emitter ub_emitter_create(ub_arena *arena, const ub_source *source);

/* `shares` (states, or NULL) are a mixture's probabilities, to fold into the densities. */
void ub_emitter_set(ub_emitter *emitter, const ub_source *source, const double *shares);

/* Sums over the live samples, with g a state's posterior, d its innovation less its mean, and p its
 * precision. They point into one array. */
typedef struct {
    double *occupancy;   /* states: g */
    double *pull;        /* states: g p d */
    double *misfit;      /* states: g p d^2 */
    double *slope;       /* the derivative of the innovation's score */
    double *filter_pull; /* filters x order: g p d y(t - 1 - l) */
    /* The rest only on a pass for the curvature. */
    double *source_lags; /* warm-up + 1: see ub_autocorrelate */
    double *lag_counts;  /* states: g over the samples that the next two cover */
    double *lag_sums;    /* states x order: g y(t - 1 - l) */
    double *lag_grams; /* filters x order x order, lower triangles: g p y(t - 1 - l) y(t - 1 - m) */
} ub_source_sums;

size_t ub_source_sum_count(const ub_source *source, size_t warmup);
ub_source_sums ub_source_sums_at(const ub_source *source, size_t warmup, double *sums);

/* One worker's rows, for sources of up to `states` states. */
typedef struct {
    const ub_row_kernels *rows;
    const ub_gaussian_kernels *gaussians;
    float *innovations, *posteriors, *spare; /* UB_BLOCK_STRIDE apart; `spare` has two per state */
    float *scores;                           /* padded rows: their sum, then one per state */
    float *taper;
    size_t taper_steps;
    float *live; /* 1 or 0 for each sample of the block that has these ages */
    const float *live_ages;
} ub_source_scratch;

/* Check the arena. */
ub_source_scratch ub_source_scratch_create(ub_arena *arena, size_t states);

typedef struct {
    const ub_emitter *emitter;
    ub_source_scratch *scratch;
    ub_block block;
    const float *source;
    float *scores, *slopes, *powers; /* optional results, as in a pass */
    bool filter_pull, lag_grams;     /* whether to sum those */
    ub_source_sums sums;
} ub_source_task;

/* Leaves the innovations in the scratch rows, where the functions below take them from. */
void ub_source_innovate(const ub_source_task *task);

/* Fills log2 emissions, a row per state, or adds to them. */
void ub_source_emit(const ub_source_task *task, bool adds, float *emissions, size_t stride);

/* The scores and sums, from the posteriors in the scratch rows. */
void ub_source_weigh(const ub_source_task *task);

/* The same for a mixture, which finds its own posteriors. Returns its log-likelihood. */
double ub_source_mix(const ub_source_task *task);

#endif
