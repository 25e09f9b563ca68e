/* What the two halves of a fit share. */
#ifndef UB_STAGE_H
#define UB_STAGE_H

#include "independent/estimator.h"
#include "independent/independent.h"
#include "independent/sizes.h"

/* Begins an estimator at the draft, on a signal, with what the settings leave free. */
unbraid_status ub_draft_begin(ub_job *job, const ub_signal *signal, const ub_draft *draft,
                              ub_estimator *estimator);

/* Improves the draft on a signal, and sets its score. */
unbraid_status ub_draft_ascend(ub_job *job, const ub_signal *signal, ub_loop loop, ub_draft *draft);

/* Chooses the draft's source models on a signal; see ub_choose_sizes. */
unbraid_status ub_draft_choose(ub_job *job, const ub_signal *signal, ub_size_search search,
                               const bool *kept, ub_draft *draft, double *gains);

/* Takes the settings' init as the draft's sources, where it describes them fully, and marks those
 * in `kept`. Unless the init has a matrix too, the rows of the unmixing are matched to them. */
unbraid_status ub_draft_adopt(ub_job *job, const ub_prepared *prepared, const ub_signal *subset,
                              ub_draft *draft, bool *kept);

/* Fills fit.log_likelihood and fit.samples of a model of the signal, which that uses up. */
unbraid_status ub_independent_likelihood(ub_job *job, ub_signal *signal, unbraid_model *model);

#endif
