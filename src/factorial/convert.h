/* Between an estimate, in standardised channels, and a model, in the recording's units. */
#ifndef UB_FACTORIAL_CONVERT_H
#define UB_FACTORIAL_CONVERT_H

#include "factorial/constraints.h"

/* Copies the parts that a model has. Its sources may be fewer than the estimate's. */
void ub_estimate_import(const ub_estimate *estimate, const ub_observed *observed,
                        const unbraid_model *model);

/* A model in the recording's units, with a zero unmixing; NULL when out of memory. */
unbraid_model *ub_estimate_export(const ub_estimate *estimate, const ub_observed *observed);

/* Gives the exported model its unmixing and what was held. Sources that nothing pins down are
 * centred, and get their fixed scale, sign and order. */
unbraid_status ub_estimate_finish(const ub_estimate *estimate, ub_factorial_problem problem,
                                  unbraid_model *model, unbraid_error *error);

#endif
