/* States, posteriors and the exact likelihood of a model that has an unmixing. */
#ifndef UB_DECODE_H
#define UB_DECODE_H

#include "prepare/signal.h"

/* Fills one chain's log2 emissions on a block of the sources, a row per state. */
typedef void (*ub_emit)(void *context, const ub_signal *sources, size_t chain, ub_block block,
                        size_t worker, float *emissions, size_t stride);

typedef struct {
    const unbraid_model *model;
    ub_emit emit;
    void *context;
} ub_decoder;

/* The largest order. Each segment's first samples, that many, only serve as history. */
size_t ub_model_warmup(const unbraid_model *model);

/* Fills the states, posteriors and log-likelihood that `outputs` asks for. */
unbraid_status ub_decode(ub_job *job, const ub_decoder *decoder, const unbraid_data *data,
                         const unbraid_outputs *outputs);

/* For a model of a prepared signal, n x n: turns the signal into the sources, in place, and fills
 * the model's fit.log_likelihood and fit.samples. */
unbraid_status ub_decode_likelihood(ub_job *job, const ub_decoder *decoder, ub_signal *signal,
                                    unbraid_fit_info *fit);

#endif
