/* Checks of a fit that used time structure against the separation by densities alone. */
#ifndef UB_TRUST_H
#define UB_TRUST_H

#include "independent/stage.h"

/* If time structure is right, its outputs are the true sources, and at least as independent as
 * those that the densities found, less what those gain by fitting chance. */
unbraid_status ub_time_misleads(ub_job *job, const ub_opening *opening, const ub_draft *draft,
                                bool *misleads);

/* Where sources share a weak or empty band, filters see little but its noise, and can lose their
 * way altogether. Their outputs are then less independent than those of the densities, by more than
 * chance and noise explain. */
unbraid_status ub_filters_mislead(ub_job *job, const ub_opening *opening,
                                  const ub_estimator *estimator, bool *mislead);

#endif
