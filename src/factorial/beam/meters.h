/* Fits by the beam: of an appliance on its own meter, and of a total of known appliances. */
#ifndef UB_METERS_H
#define UB_METERS_H

#include "base/loop.h"
#include "factorial/observed.h"
#include "model/model.h"

/* Whether a fit goes by the beam, and whether decoding does. Filters need it. It also takes a total
 * whose known sources are too many for exact inference to be `affordable`. Both refuse settings
 * that cannot be met. */
unbraid_status ub_beam_is_for_fit(const ub_job *job, bool affordable, bool *beam);
unbraid_status ub_beam_is_for_model(const ub_job *job, const unbraid_model *model, bool affordable,
                                    bool *beam);

/* Fits a total from the settings' init. Free the model even on failure. */
unbraid_status ub_fit_by_beam(ub_job *job, const ub_observed *observed, ub_notes *notes,
                              unbraid_model **model);

/* Gives each state of a fitted model's one source a filter and an onset, if the settings ask for
 * that or BIC prefers it. Either way, its states become as sharp as the readings show them. */
unbraid_status ub_try_filters(ub_job *job, const ub_observed *observed, ub_notes *notes,
                              unbraid_model *model);

#endif
