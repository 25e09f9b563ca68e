/* Exact inference on the joint states. Time is cut into overlapping blocks for lanes and threads;
 * wherever two of them disagree at their cut, the pass is run again with a longer overlap. */
#ifndef UB_EXACT_H
#define UB_EXACT_H

#include "factorial/joint/overlap.h"

typedef struct {
    ub_joint *joint;
    ub_job *job; /* optional: reports progress, and may cancel a pass */
    unbraid_error *error;
    ub_arena arena; /* release it at the end */
    size_t overlap; /* the least that has sufficed so far */
    ub_overlapping_block *blocks;
    struct ub_seam *seams;
} ub_exact;

/* Finds the likelihood, NaN if the estimate has none; the sums unless `expected->values` is NULL;
 * and what `decoded` asks for. A path must be asked for alone, from an ub_exact of its own. */
unbraid_status ub_exact_pass(ub_exact *exact, const ub_estimate *estimate, ub_statistics *expected,
                             ub_decoded decoded);

#endif
