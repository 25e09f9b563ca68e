/* A model's sources and states, drawn a chunk of time after another. Each chain has a random stream
 * of its own, so neither threads nor the chunks' lengths change anything. */
#ifndef UB_SOURCE_DRAW_H
#define UB_SOURCE_DRAW_H

#include "base/job.h"
#include "base/memory.h"
#include "base/random.h"

/* The seed's streams from this one on are free for other uses. */
#define UB_SOURCE_STREAMS (UNBRAID_MAX_SOURCES + 1)

typedef struct {
    const unbraid_model *model;
    const ub_random_kernels *kernels;
    size_t count;    /* samples in the current chunk */
    size_t stride;   /* between the rows of the next two */
    double *sources; /* sources x stride. Each row's latest values lie before it */
    int16_t *states; /* chains x stride */

    struct ub_walker *walkers; /* sources, then the shared chain */
    double *factors;           /* `coupled`: the Cholesky factor of each state's covariance */
    double *white;             /* `coupled`: workers x sources */
} ub_source_draw;

/* For chunks of up to `capacity` samples of a checked model. */
unbraid_status ub_source_draw_begin(ub_source_draw *self, const unbraid_model *model,
                                    size_t capacity, ub_arena *arena, ub_job *job);

/* Fails if a filter is unstable. */
unbraid_status ub_source_draw_next(ub_source_draw *self, size_t count, ub_job *job);

#endif
