/* The `convolutive` model: sources that reach the microphones with delays and echoes.
 * docs/convolutive.md describes it. */
#ifndef UB_CONVOLUTIVE_H
#define UB_CONVOLUTIVE_H

#include "base/random.h"
#include "model/type.h"

/* UNBRAID_OK if the model takes a recording of this shape. */
unbraid_status ub_convolutive_takes(const unbraid_data *data, unbraid_error *error);

/* Whether the channels of such a recording differ in phase, as no matrix would make them. */
unbraid_status ub_hears_delays(ub_job *job, const unbraid_data *data, bool *delays);

unbraid_status ub_convolutive_fit(ub_job *job, const unbraid_data *data, unbraid_model **model);
unbraid_status ub_convolutive_apply(ub_job *job, const unbraid_model *model,
                                    const unbraid_data *data, const unbraid_outputs *outputs);
unbraid_status ub_convolutive_clean(ub_job *job, const unbraid_model *model,
                                    const unbraid_data *data, const bool *remove,
                                    unbraid_buffer cleaned);

/* See unbraid_model_margin. */
size_t ub_convolutive_margin(const unbraid_model *model);

/* Makes a room with talkers in it of a model from ub_model_create. */
unbraid_status ub_room_preset(unbraid_model *model, ub_random *random, unbraid_error *error);

unbraid_status ub_room_sample(ub_job *job, const unbraid_model *model, size_t samples,
                              const unbraid_draw *draw, double *moments);

extern const ub_own_fields ub_room_fields;

#endif
