/* Between a coupling and the public model, and the parts that the user describes in an init. */
#ifndef UB_COUPLED_GIVEN_H
#define UB_COUPLED_GIVEN_H

#include "coupled/coupled.h"

/* The settings' init, or NULL. That of a fit which was interrupted before it had chosen its sizes
 * gives only its matrices, and counts as none here. */
const unbraid_model *ub_described(const unbraid_settings *settings);

/* Whether a model, which may be NULL, has every source's filter; or its covariances and chain. */
bool ub_gives_filters(const unbraid_model *model);
bool ub_gives_states(const unbraid_model *model);

/* The form that a model with covariances has. */
bool ub_is_full(const unbraid_model *model);

/* Copy those parts. The coupling has room for the states. */
void ub_take_filters(const unbraid_model *model, ub_coupling *coupling);
void ub_take_states(const unbraid_model *model, ub_coupling *coupling);

/* Fills a model's unmixing, sources and shared chain. Check its arena. */
void ub_write_coupling(const ub_coupling *coupling, unbraid_model *model);

/* For an init that describes the sources but has no matrix. Puts the rows of a blind fit in the
 * order of the described sources, and fills `scales` with their size and sign over those. */
unbraid_status ub_match_sources(const ub_coupling *described, bool filters, bool states,
                                ub_coupling *blind, double *scales, unbraid_error *error);

/* Fills fit.log_likelihood and fit.samples of a model of the signal, which that uses up. */
unbraid_status ub_coupled_likelihood(ub_job *job, ub_signal *signal, unbraid_model *model);

#endif
