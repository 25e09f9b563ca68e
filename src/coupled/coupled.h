/* The `coupled` model: autoregressive sources whose innovations switch with one shared chain. */
#ifndef UB_COUPLED_H
#define UB_COUPLED_H

#include "coupled/orders.h"
#include "solve/opening.h"

unbraid_status ub_coupled_fit(ub_job *job, const unbraid_data *data, unbraid_model **model);

/* States, posteriors and log-likelihood; the sources are a matrix product, and not made here. */
unbraid_status ub_coupled_decode(ub_job *job, const unbraid_model *model, const unbraid_data *data,
                                 const unbraid_outputs *outputs);

/* As under `independent`, a fit has two halves, and the choice of model can stop after the first.
 */

/* A model of the opening's subset. */
typedef struct {
    ub_arena arena;
    ub_coupling coupling;
    ub_freedom free;
    ub_orders orders; /* those that it may have */
    double *scales;   /* n: its sources over those of the settings' init; or NULL */
    double score;     /* the log-likelihood less BIC's penalty, in nats per sample */
} ub_coupled_draft;

/* Drafts one form. `start` is an unmixing that needs no start of that form's own, or NULL.
 * Release the draft's arena even on failure. */
unbraid_status ub_coupled_draft_form(ub_job *job, const ub_prepared *prepared,
                                     const ub_opening *opening, bool full, const double *start,
                                     ub_coupled_draft *draft);

/* Takes the status of the rival's drafting, and returns it. Releases the draft that it drops. */
unbraid_status ub_keep_better_draft(unbraid_status status, ub_coupled_draft *rival,
                                    ub_coupled_draft *best);

/* Fits the draft to the whole signal, which that uses up, and makes a model of the recording. */
unbraid_status ub_coupled_refine(ub_job *job, ub_prepared *prepared, const ub_opening *opening,
                                 ub_coupled_draft *draft, unbraid_model **model);

#endif
