/* Decoding the chains of a model on one piece of a recording's sources, which may be all of it. */
#ifndef UB_DECODE_PIECE_H
#define UB_DECODE_PIECE_H

#include "prepare/scatter.h"
#include "prepare/signal.h"

/* The largest order. Each segment's first samples, that many, only serve as history. */
size_t ub_model_warmup(const unbraid_model *model);

/* All that the chains pass over a cut between two pieces. Arrays over states hold those of each
 * chain in turn. */
typedef struct {
    float *entering;  /* the probabilities of the state after the cut, given all before it */
    float *beyond;    /* the likelihood of all after the cut given that state, to any scale */
    float *scores;    /* log2: of the best path to each state before the cut */
    uint8_t *origins; /* where those paths were at the cut before this one */
    uint8_t *path;    /* chains: the best path's state before the cut */
} ub_cut;

typedef enum {
    UB_FIND_OUTPUTS, /* also finds what enters the next piece, unless it finds only states */
    UB_FIND_PATHS,   /* the scores and origins at the piece's end, and where the best path ends */
    UB_FIND_BEYOND   /* at the piece's start */
} ub_piece_goal;

typedef struct {
    const unbraid_model *model;
    const ub_signal *sources; /* held whole */
    const ub_cut *cuts;       /* the one before the piece and the one after it; or NULL */
    ub_piece_goal goal;
    ub_destination outputs;
    double *log_likelihood; /* or NULL. Given all before, and without the unmixing's volume */
} ub_piece;

unbraid_status ub_decode_piece(ub_job *job, const ub_piece *piece);

#endif
