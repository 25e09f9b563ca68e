/* `--model auto`: the choice between `independent` and `coupled`, by tests and likelihoods on the
 * opening's subset. */
#ifndef UB_CHOOSE_H
#define UB_CHOOSE_H

#include "base/job.h"

unbraid_status ub_choose_and_fit(ub_job *job, const unbraid_data *data, unbraid_model **model);

#endif
