/* The number of sources. */
#ifndef UB_COUNT_H
#define UB_COUNT_H

#include "prepare/prepare.h"

/* Drops the weakest principal directions of a white, prepared signal if they hold only noise: they
 * lie below a gap in the spectrum, are Gaussian and white, and tell nothing of the sources in the
 * other directions. A source that had a share in them would stay mixed into those. */
unbraid_status ub_drop_noise(ub_job *job, ub_prepared *prepared);

#endif
