/* What all E-steps on the joint states share: emissions going in, and sums coming out.
 *
 * Complete samples go through one view, as they come. The incomplete ones are taken pattern by
 * pattern, before and after, and their rows wait in between. */
#ifndef UB_JOINT_H
#define UB_JOINT_H

#include "factorial/view.h"

/* Per-sample results of an E-step. Ask for any by giving it memory. */
typedef struct {
    float *sources;    /* samples x sources: posterior means */
    float *posteriors; /* samples x the states of all sources */
    uint8_t *path;     /* samples x sources */
} ub_decoded;

/* A worker's sums under one view. */
typedef struct {
    float *sums;      /* see ub_view_floats */
    double *products; /* sources x channels */
    float *sources;   /* scratch */
} ub_collector;

typedef struct {
    const ub_observed *observed;
    ub_pool *pool;
    ub_lattice lattice;
    ub_view view;
    ub_collector *collectors; /* workers */
    double *sums, *products;  /* totals of the collectors */
    double *tally;            /* states x fields */
    float *held_emissions;    /* incomplete samples x states */
    float *held_posteriors;
    struct ub_pattern_worker *pattern_workers;
} ub_joint;

/* It points into itself, and must stay where it is. Check the arena. */
void ub_joint_create(ub_arena *arena, ub_pool *pool, const ub_observed *observed,
                     const ub_estimate *estimate, bool information, ub_joint *joint);

/* Takes an estimate, and gives the part of the log-likelihood that the rows leave out. False if the
 * noise covariance is not positive definite. */
bool ub_joint_begin(ub_joint *joint, const ub_estimate *estimate, bool logarithms, bool gains,
                    double *common);

/* A row of log2 emissions for each of up to UB_VIEW_STEPS steps. `samples` (a vector per step) has
 * the extra sample in idle lanes. */
void ub_joint_emit(const ub_joint *joint, const int32_t *samples, size_t steps, float *points,
                   float *rows);

/* Takes in rows of posteriors for those steps, and spoils them and `samples`. */
void ub_joint_collect(const ub_joint *joint, size_t worker, int32_t *samples, size_t steps,
                      const float *points, float *rows, bool tally, float *sources);

/* Adds a worker's sums to the totals. Call it in a fixed order. */
void ub_joint_commit(const ub_joint *joint, size_t worker);

/* Zeroes the totals and the tally. */
void ub_joint_reset(const ub_joint *joint);

/* From the tally, the products and the held posteriors: fills a cleared `expected` as
 * ub_view_expect does, and the sources of incomplete samples. Either may be NULL. */
void ub_joint_finish(ub_joint *joint, const ub_expected *expected, float *sources);

#endif
