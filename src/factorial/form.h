/* The form of the noise, for a fit that went source by source. Such a fit is at its best when full
 * noise takes all the variance that a source's states share, since the sources are then
 * uncorrelated given the data. So it keeps that form to the end, and the variance is handed back
 * afterwards. */
#ifndef UB_FORM_H
#define UB_FORM_H

#include "factorial/constraints.h"

/* Gives an estimate with full noise the form that BIC prefers, and its sources' variances what the
 * noise gave up. Sets the constraints' form. */
unbraid_status ub_simplify_noise(ub_constraints *constraints, const ub_estimate *estimate,
                                 size_t samples, unbraid_error *error);

#endif
