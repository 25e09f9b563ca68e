/* Each bin is separated on its own, so its sources come in any order. This finds the orders that
 * agree, by the correlation over time of the sources' shares of the power (Sawada et al. 2011). */
#ifndef UB_ALIGN_H
#define UB_ALIGN_H

#include "convolutive/planes.h"

/* `levels` (groups x rows, or NULL) multiplies the powers. Reorders the rows of `powers` in each
 * bin, and the same in `companions` (groups x `stride`), whose first rows x `size` values belong to
 * the sources, `size` to each. */
typedef struct {
    const ub_planes *powers;
    const ub_real *levels;
    ub_complex *companions;
    size_t stride, size;
} ub_alignment;

unbraid_status ub_align(ub_job *job, ub_alignment problem);

#endif
