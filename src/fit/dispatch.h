/* The model for a fit that names none: `convolutive` for sound from a room, else a matrix. */
#ifndef UB_DISPATCH_H
#define UB_DISPATCH_H

#include "base/job.h"

/* Whether the choice hangs on the sound: it is audio that the convolutive model could take, and no
 * setting belongs to another model. */
bool ub_may_be_room(const unbraid_settings *settings, const unbraid_data *data);

unbraid_status ub_dispatch_fit(ub_job *job, const unbraid_data *data, unbraid_model **model);

#endif
