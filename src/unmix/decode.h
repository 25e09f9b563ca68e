/* States, posteriors and the exact likelihood of a model that has an unmixing. */
#ifndef UB_DECODE_H
#define UB_DECODE_H

#include "prepare/signal.h"

/* The largest order. Each segment's first samples, that many, only serve as history. */
size_t ub_model_warmup(const unbraid_model *model);

/* Fills the states, posteriors and log-likelihood that `outputs` asks for. */
unbraid_status ub_decode(ub_job *job, const unbraid_model *model, const unbraid_data *data,
                         const unbraid_outputs *outputs);

/* For a model of a prepared signal, n x n: turns the signal into the sources, in place, and fills
 * the model's fit.log_likelihood and fit.samples. */
unbraid_status ub_decode_likelihood(ub_job *job, ub_signal *signal, unbraid_model *model);

#endif
