/* E-steps that keep one joint state per sample, and revise each in turn given its neighbours: to
 * the likeliest (Viterbi-EM), by a draw (Gibbs-EM), or by a proposal that may be refused
 * (Metropolis), whose cost does not grow with the number of joint states. */
#ifndef UB_SWEEP_H
#define UB_SWEEP_H

#include "factorial/joint/joint.h"

typedef struct {
    ub_joint *joint;
    unbraid_algorithm algorithm;
    uint64_t seed;
    size_t sweeps;
    size_t tasks, length; /* a task has a block of this length per lane */
    int32_t *path;        /* samples: joint states */
    struct ub_sweep_worker *workers;
} ub_sweeper;

/* Check the arena. */
ub_sweeper ub_sweeper_create(ub_arena *arena, ub_joint *joint, const ub_estimate *estimate,
                             unbraid_algorithm algorithm, uint64_t seed);

/* One sweep, and the sums given the new path. The likelihood is that of the data with that path, or
 * NaN if the estimate has none. */
void ub_sweeper_run(ub_sweeper *sweeper, const ub_estimate *estimate, ub_statistics *expected);

#endif
