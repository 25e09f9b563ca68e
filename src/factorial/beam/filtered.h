/* Fits by the beam: of an appliance on its own meter, and of a total of known appliances. */
#ifndef UB_FILTERED_H
#define UB_FILTERED_H

#include "base/loop.h"
#include "factorial/observed.h"

bool ub_has_filters(const unbraid_model *model);

static inline bool ub_beam_can_take(const unbraid_model *model) {
    return model->channels == 1 && model->sources <= UNBRAID_MAX_BEAM_SOURCES;
}

/* Whether the settings' init gives the mixing and some sources, and leaves the others blank. `rest`
 * tells whether there are blank ones that may hold and jump. */
bool ub_beam_can_start(const unbraid_settings *settings, bool *rest);

/* Fits from such an init. Free the model even on failure. */
unbraid_status ub_fit_by_beam(ub_job *job, const ub_observed *observed, ub_notes *notes,
                              unbraid_model **model);

/* Gives each state of a fitted model's one source a filter and an onset, if the settings ask for
 * that or BIC prefers it. Either way, its states become as sharp as the readings show them. */
unbraid_status ub_try_filters(ub_job *job, const ub_observed *observed, ub_notes *notes,
                              unbraid_model *model);

#endif
