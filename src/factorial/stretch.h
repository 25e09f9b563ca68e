/* Forward-backward or Viterbi over one stretch of time per lane. Each runs on from a guess before
 * its stretch and past its end, and leaves what it believed at both cuts, to be checked against its
 * neighbours. Long stretches keep only checkpoints of the forward pass. */
#ifndef UB_STRETCH_H
#define UB_STRETCH_H

#include "factorial/joint.h"

/* How a pass is cut up. */
typedef struct {
    size_t overlap; /* steps run before and after a stretch */
    size_t length;  /* of a stretch */
    size_t tasks;   /* of one stretch per lane each */
    size_t span;    /* steps between checkpoints */
    size_t spans;
} ub_cutting;

ub_cutting ub_cutting_for(const ub_lattice *lattice, const ub_observed *observed, size_t overlap);

/* At the first sample after a cut. */
typedef struct {
    float *predicted;
    float *posterior;       /* of forward-backward */
    int32_t path[UB_LANES]; /* of Viterbi */
} ub_cut;

typedef struct {
    const ub_joint *joint;
    ub_cutting cutting;
    size_t worker;
    /* What is wanted. With a path, nothing else is. */
    bool tally;
    ub_decoded decoded;

    /* Results, of which the sums grow until they are zeroed. */
    ub_cut entering, leaving;
    double bits;
    double *counts; /* see ub_lattice_pairs */
    double *starts; /* the states of all chains */

    ptrdiff_t origin; /* the first sample of lane 0 */
    int32_t *samples, *live, *ends;
    float *points, *rows, *checkpoints;
    float *predicted, *later, *scratch, *terms, *recent_counts;
    float total[UB_LANES];
    int32_t path[UB_LANES];
} ub_stretch;

/* Check the arena. */
ub_stretch ub_stretch_create(ub_arena *arena, const ub_joint *joint, ub_cutting cutting,
                             size_t worker);

void ub_stretch_run(ub_stretch *stretch, size_t task);

/* Whether a lane that left through a cut, and the one that entered there, agree so well that the
 * result is as if time had not been cut. */
bool ub_cuts_agree(const ub_lattice *lattice, bool viterbi, const ub_cut *leaving,
                   size_t leaving_lane, const ub_cut *entering, size_t entering_lane);

#endif
