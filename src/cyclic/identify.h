/* Finding a model's sources in an excerpt of any recording. */
#ifndef UB_IDENTIFY_H
#define UB_IDENTIFY_H

#include "cyclic/hearts.h"

/* Sets of_source[k] (sources) to the heart that is the model's source k, or NULL if that is not
 * to be found. */
unbraid_status ub_identify_hearts(ub_arena *arena, ub_pool *pool, const unbraid_model *model,
                                  const ub_excerpt *excerpt, ub_hearts *hearts,
                                  const ub_heart **of_source);

#endif
