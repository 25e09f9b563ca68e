/* Separation by non-Gaussianity alone: the symmetric fixed-point iteration of FastICA, with a
 * term for skewness. It has no model that could be wrong, so it starts the other fits, and is the
 * witness against them. */
#ifndef UB_FIXED_POINT_H
#define UB_FIXED_POINT_H

#include "base/loop.h"
#include "pass/provider.h"

typedef struct {
    bool differenced;   /* it separates the differences between samples */
    bool brief;         /* only a start is wanted, since it would creep along ridges */
    double *unmixing;   /* n x n: the start, then the result, with rows of length 1 */
    double *leakage;    /* n x n, or NULL if not wanted: see leakage.h */
    double *covariance; /* n x n: of what it separates */
    double contrast;    /* how far its outputs are from Gaussian, in all */
} ub_witness;

/* Starts from the identity. Check the arena. */
ub_witness ub_witness_create(ub_arena *arena, size_t n, bool differenced);

/* The signal is about white. `trace` may be NULL. */
unbraid_status ub_find_fixed_point(ub_job *job, const ub_signal *signal, ub_witness *witness,
                                   ub_trace *trace);

#endif
