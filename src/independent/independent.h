/* The `independent` model: each source has its own hidden chain and filter. */
#ifndef UB_INDEPENDENT_H
#define UB_INDEPENDENT_H

#include "independent/source.h"
#include "solve/opening.h"

unbraid_status ub_independent_fit(ub_job *job, const unbraid_data *data, unbraid_model **model);

/* States, posteriors and log-likelihood; the sources are a matrix product, and not made here. */
unbraid_status ub_independent_decode(ub_job *job, const unbraid_model *model,
                                     const unbraid_data *data, const unbraid_outputs *outputs);

/* A fit has two halves, so that the choice of model can stop after the cheap one. */

/* A model of the opening's subset. */
typedef struct {
    ub_arena arena;
    double *unmixing; /* n x n */
    ub_source *sources;
    bool timeless; /* the unmixing rests on the densities alone */
    double score;  /* the log-likelihood less BIC's penalty, in nats per sample */
} ub_draft;

/* Release the draft's arena even on failure. */
unbraid_status ub_independent_draft(ub_job *job, ub_prepared *prepared, const ub_opening *opening,
                                    ub_draft *draft);

/* Fits the draft to the whole signal, which that uses up, and makes a model of the recording. */
unbraid_status ub_independent_refine(ub_job *job, ub_prepared *prepared, const ub_opening *opening,
                                     ub_draft *draft, unbraid_model **model);

#endif
