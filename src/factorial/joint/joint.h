/* What all E-steps on the joint states share: emissions going in, and sums coming out.
 *
 * Complete samples go through one table of emissions, as they come. The incomplete ones are taken
 * pattern by pattern, before and after, and their rows wait in between. */
#ifndef UB_JOINT_H
#define UB_JOINT_H

#include "base/sum.h"
#include "factorial/joint/emissions.h"

/* What a pass adds up over its tasks, as the parts of one array. */
typedef struct {
    double *bits;     /* 1: the log2 likelihood of the rows */
    double *choices;  /* first states, then transitions, as in ub_statistics */
    double *products; /* sources x channels: of their posterior means with the values */
    double *tally;    /* joint states x entries: see ub_emissions_drain */
} ub_joint_sums;

/* Tasks that one sum may have. It bounds what is kept between them, and still feeds every core. */
enum { UB_JOINT_TASKS = 64 };

typedef struct {
    const ub_observed *observed;
    ub_pool *pool;
    ub_product_chain product;
    ub_emissions emissions;
    ub_sum_tree *tree;
    size_t choices, size;  /* doubles in that part of a ub_joint_sums, and in all */
    double *batch, *total; /* such sums: of the latest tasks, and since ub_joint_begin */
    float *held_emissions; /* incomplete samples x states */
    float *held_posteriors;
    struct ub_joint_worker *workers;
} ub_joint;

/* It points into itself, and must stay where it is. Check the arena. */
void ub_joint_create(ub_arena *arena, ub_pool *pool, const ub_observed *observed,
                     const ub_estimate *estimate, ub_joint *joint);

/* Takes an estimate, zeroes the total, and gives the part of the log-likelihood that the rows leave
 * out. False if the noise covariance is not positive definite. */
bool ub_joint_begin(ub_joint *joint, const ub_estimate *estimate, bool logarithms, bool gains,
                    double *common);

/* A row of log2 emissions for each of up to UB_EMISSION_STEPS steps. `samples` (a vector per step)
 * has the extra sample in idle lanes. */
void ub_joint_emit(const ub_joint *joint, const int32_t *samples, size_t steps, float *points,
                   float *rows);

ub_joint_sums ub_joint_sums_over(const ub_joint *joint, double *values);

/* Takes in rows of posteriors for those steps, and spoils them and `samples`. `sums` and `sources`
 * may be NULL. The tally waits with the worker, in single precision, until ub_joint_drain. */
void ub_joint_collect(const ub_joint *joint, size_t worker, int32_t *samples, size_t steps,
                      const float *points, float *rows, const ub_joint_sums *sums, float *sources);
void ub_joint_drain(const ub_joint *joint, size_t worker, const ub_joint_sums *sums);

/* Adds the ub_joint_sums of up to UB_JOINT_TASKS tasks to the total. */
void ub_joint_add(const ub_joint *joint, size_t tasks, ub_summand task, void *context);

/* From the total and the held posteriors: fills a cleared `expected` but for its likelihood, and
 * the sources of incomplete samples. Either may be NULL. */
void ub_joint_finish(const ub_joint *joint, const ub_statistics *expected, float *sources);

#endif
