/* Each source's part of a one-channel recording, over all of it. */
#ifndef UB_SHARES_H
#define UB_SHARES_H

#include "factorial/estimate.h"

/* Needs the decoded sources and posteriors. `shares` has one for each source. */
void ub_find_shares(const unbraid_model *model, const ub_observed *observed, ub_decoded decoded,
                    unbraid_share *shares);

#endif
