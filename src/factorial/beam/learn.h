/* EM on the beam, for a whole model of one channel. Its mixing and mean stay as they are: on one
 * channel they trade with the sources' scales and offsets. */
#ifndef UB_LEARN_H
#define UB_LEARN_H

#include "base/loop.h"
#include "factorial/beam/trellis.h"

typedef struct {
    const ub_observed *observed;
    const unbraid_source *held; /* sources: the arrays that are there stay as they are, and so
                                 * does a state whose filter is held at 1 */
    bool hold_noise;
} ub_beam_constraints;

/* A quick look at the sources (samples x sources), over the samples that learning sees; the others
 * are left 0. UNBRAID_CANCELLED if the job is interrupted. */
unbraid_status ub_beam_preview(ub_job *job, const ub_observed *observed, const unbraid_model *model,
                               float *sources);

/* Improves the model in place, and sets its log-likelihood, NaN if the job was interrupted. */
unbraid_status ub_beam_learn(ub_job *job, const ub_beam_constraints *constraints,
                             unbraid_model *model, ub_trace *trace);

#endif
