/* The sound that a fit sees: a bounded part of the recording, on the microphones that work. */
#ifndef UB_EXCERPT_H
#define UB_EXCERPT_H

#include "convolutive/room.h"
#include "model/model.h"

/* Sets the model's mean, and its room's microphones, spread and scale. */
unbraid_status ub_take_excerpt(ub_job *job, const unbraid_data *data, ub_arena *arena,
                               unbraid_model *model, ub_notes *notes, ub_waves *excerpt);

/* Leaves out dead and copied rows of centred `waves`, which has all channels. */
unbraid_status ub_choose_microphones(ub_job *job, const unbraid_data *data, unbraid_model *model,
                                     ub_notes *notes, ub_waves *waves);

#endif
