/* E-steps whose cost is linear in the number of sources. Each source in turn is inferred from what
 * the others leave of the data, its partial residual: one chain in Gaussian noise. Its posterior is
 * then kept whole (structured mean field), cut to its best path (Viterbi), or drawn from (Gibbs).
 */
#ifndef UB_MEAN_FIELD_H
#define UB_MEAN_FIELD_H

#include "base/isa.h"
#include "base/sum.h"
#include "chain/timeline.h"
#include "factorial/constraints.h"

/* One source's partial residual, over part of a timeline. */
typedef struct {
    size_t width;
    const float *values;     /* the source plus noise */
    const float *precisions; /* of that noise, or NULL where it is always `precision` */
    float precision;
    float *rows; /* one per state: log2 emissions, then posteriors */
    size_t stride;
} ub_partial_residual;

/* Posterior sums of a state. At a sample, d is the partial residual less the state's mean, and w is
 * 1 over its variance. */
typedef struct {
    double count, bits; /* 1, and the log2 emission */
    double w, wd, ww, wwdd;
} ub_partial_sums;

typedef struct {
    /* Emissions are relative to the noise's density at 0. */
    void (*emit)(ub_partial_residual partial, const unbraid_source *source);
    ub_partial_sums (*measure)(ub_partial_residual partial, const unbraid_source *source,
                               size_t state);

    /* The posterior means and variances. Returns the sum of precision x (value - mean)^2. */
    double (*settle)(ub_partial_residual partial, const unbraid_source *source, float *means,
                     float *variances);
} ub_mean_field_kernels;

UB_DECLARE_KERNELS(ub_mean_field_kernels)

/* Rows lie on the timeline. */
typedef struct {
    const ub_observed *observed;
    ub_job *job; /* optional: once it is interrupted, sweeps find no likelihood */
    ub_pool *pool;
    unbraid_error *error;
    uint64_t seed;
    size_t draws; /* paths drawn so far */
    ub_timeline timeline;
    size_t width;
    float *values, *residual; /* a row per channel */
    float *sources;           /* a row per source, and one of ones */
    float *partial, *precisions, *means, *variances;
    float *rows;
    uint8_t *path;
    /* For the complete samples, then for each pattern. */
    double *weights; /* sources x channels: they turn the residual into each source's error */
    double *source_precisions; /* sources: the precision of each one's partial residual */
    double *variance_sums;     /* sources: the sum of its posterior variances */

    ub_sum_tree *tree;  /* over the timeline's blocks */
    float *floats;      /* scratch, for each worker */
    double *doubles;    /* scratch */
    ub_statistics part; /* scratch */
} ub_mean_field;

typedef struct {
    unbraid_algorithm algorithm; /* mean field, Viterbi or Gibbs */
    double heat;                 /* extra noise, as a share of each source's variance */
    const ub_constraints
        *constraints; /* if given, the states' means and variances are refitted too */
    ub_decoded decoded;
} ub_mean_field_request;

/* Check the arena. */
ub_mean_field ub_mean_field_create(ub_arena *arena, ub_pool *pool, const ub_observed *observed,
                                   const ub_estimate *estimate, uint64_t seed,
                                   unbraid_error *error);

/* The number of floats of a row that a block covers, and the first of them. */
static inline size_t ub_mean_field_block(const ub_mean_field *field, size_t index, size_t *first) {
    const ub_block block = ub_timeline_block(&field->timeline, index, 0);
    *first = block.first * UB_LANES;
    return block.steps * UB_LANES;
}

/* Takes the sources from their best linear estimate to near the bound's best peak. */
unbraid_status ub_mean_field_start(ub_mean_field *field, const ub_estimate *estimate,
                                   ub_statistics *expected);

/* Updates every source once. Unless they are drawn or heated, the likelihood in `expected` is a
 * lower bound, which no sweep lowers; NaN if the estimate has none. */
unbraid_status ub_mean_field_sweep(ub_mean_field *field, const ub_estimate *estimate,
                                   ub_mean_field_request request, ub_statistics *expected);

/* About how far the mean-field bound falls short, in nats a sample, because it takes the sources
 * to be uncorrelated given their states. It grows with the variances within states, which would
 * tilt any comparison of bounds. NaN when out of memory. */
double ub_mean_field_shortfall(const ub_estimate *estimate);

/* The steps of a sweep that concern the residual. */

/* Sets the sources to their best linear estimate. */
unbraid_status ub_residual_start(const ub_mean_field *field, const ub_estimate *estimate);

/* Finds the weights, the source_precisions and the residual. False if the noise has no precision.
 */
bool ub_residual_begin(const ub_mean_field *field, const ub_estimate *estimate);

/* Fills `partial` and `precisions`, and returns them, over the whole timeline. */
ub_partial_residual ub_residual_partial(const ub_mean_field *field, const ub_estimate *estimate,
                                        size_t source, double extra_noise);

/* Makes `means` and `variances` the source's. */
void ub_residual_replace(const ub_mean_field *field, const ub_estimate *estimate, size_t source);

/* Adds the sums of the noise and the sources, and the noise's log density. Spoils the residual. */
void ub_residual_expect(ub_mean_field *field, const ub_estimate *estimate, ub_statistics *expected);

/* Draws `path` from the chain's posterior, given the log2 emissions, which it spoils. */
void ub_mean_field_draw_path(ub_mean_field *field, const unbraid_chain *chain);

#endif
