/* Forward-backward or Viterbi over one block of time per lane. Blocks overlap: each runs on from a
 * guess before its start and past its end, and leaves what it believed at both cuts, to be checked
 * against its neighbours. Long blocks keep only checkpoints of the forward pass. */
#ifndef UB_OVERLAP_H
#define UB_OVERLAP_H

#include "factorial/joint/joint.h"

/* How a pass is cut up. */
typedef struct {
    size_t overlap; /* steps run before and after a block */
    size_t length;  /* of a block */
    size_t tasks;   /* of one block per lane each */
    size_t span;    /* steps between checkpoints */
    size_t spans;
} ub_partition;

ub_partition ub_partition_for(const ub_product_chain *product, const ub_observed *observed,
                              size_t overlap);

/* At the first sample after a cut. */
typedef struct {
    float *predicted;
    float *posterior;       /* of forward-backward */
    int32_t path[UB_LANES]; /* of Viterbi */
} ub_cut;

typedef struct {
    const ub_joint *joint;
    ub_partition partition;
    size_t worker;
    /* Set for each task. With a path, nothing else is wanted. */
    bool tally;
    ub_decoded decoded;
    ub_joint_sums sums;
    ub_cut *entering, *leaving;

    double *counts;   /* see ub_product_pairs */
    ptrdiff_t origin; /* the first sample of lane 0 */
    int32_t *samples, *live, *ends;
    float *points, *rows, *checkpoints;
    float *predicted, *later, *scratch, *terms, *recent_counts;
    float total[UB_LANES];
    int32_t path[UB_LANES];
} ub_overlapping_block;

/* Check the arena. */
ub_overlapping_block ub_overlapping_block_create(ub_arena *arena, const ub_joint *joint,
                                                 ub_partition partition, size_t worker);

void ub_overlapping_block_run(ub_overlapping_block *block, size_t task);

/* Whether a lane that left through a cut, and the one that entered there, agree so well that the
 * result is as if time had not been cut. */
bool ub_cuts_agree(const ub_product_chain *product, bool viterbi, const ub_cut *leaving,
                   size_t leaving_lane, const ub_cut *entering, size_t entering_lane);

#endif
