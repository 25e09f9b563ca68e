/* What every fit of an unmixing begins with: a subset of the signal, a first separation, the number
 * of sources, and whether there is time structure that can be trusted. */
#ifndef UB_OPENING_H
#define UB_OPENING_H

#include "prepare/prepare.h"
#include "solve/asymmetry.h"
#include "solve/noise.h"

typedef struct {
    ub_arena arena;
    ub_signal subset;
    double *unmixing; /* n x n: by densities alone, or the identity if a model was given */
    ub_sensors sensors;
    bool has_time_structure;
    double asymmetry; /* see ub_measure_asymmetry */
} ub_opening;

/* Unless the number of sources is given, drops the directions of the prepared signal that hold only
 * weak, white Gaussian noise. Free the opening even on failure. */
unbraid_status ub_open(ub_job *job, ub_prepared *prepared, ub_opening *opening);
void ub_opening_free(ub_opening *opening);

static inline bool ub_is_asymmetric(const ub_opening *opening) {
    return opening->asymmetry > UB_PLAIN_ASYMMETRY;
}

#endif
