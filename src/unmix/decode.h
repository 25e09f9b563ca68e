/* States, posteriors and the exact likelihood of a model that has an unmixing.
 *
 * A recording that the job's allowance cannot hold is decoded in pieces, with the same results. A
 * sweep forwards finds where the best path crosses each cut, and one backwards finds the likelihood
 * of all that follows it. Each piece can then be decoded by itself. */
#ifndef UB_DECODE_H
#define UB_DECODE_H

#include "unmix/decode_piece.h"

/* Fills the states, posteriors and log-likelihood that `outputs` asks for. */
unbraid_status ub_decode(ub_job *job, const unbraid_model *model, const unbraid_data *data,
                         const unbraid_outputs *outputs);

/* For a model of a prepared signal, n x n: fills the model's fit.log_likelihood and fit.samples,
 * and spoils the signal. */
unbraid_status ub_decode_likelihood(ub_job *job, ub_signal *signal, unbraid_model *model);

/* For a caller that cannot hold the outputs either. It lasts from job to job. */
typedef struct {
    ub_arena arena;
    const unbraid_model *model;
    ub_timeline timeline;  /* of the recording, without the ages */
    uint8_t *missing;      /* samples */
    size_t length, pieces; /* the packed places in a piece, and their number */
    ub_signal sources;     /* of one piece */
    ub_cut *cuts;          /* pieces + 1, or NULL if there is only one */
    bool knows_paths, knows_beyond;
    size_t entered; /* the last piece whose `entering` is known */
} ub_decoder;

/* The caller will keep `kept` bytes for each packed place of a piece. Close it even on failure. */
unbraid_status ub_decoder_open(ub_job *job, const unbraid_model *model, const unbraid_data *data,
                               size_t kept, ub_decoder *decoder);
void ub_decoder_close(ub_decoder *decoder);

/* Fills the outputs of any piece. The recording must be the one that it was opened on. */
unbraid_status ub_decoder_run(ub_job *job, const unbraid_data *data, ub_decoder *decoder,
                              size_t index, ub_destination outputs);

#endif
