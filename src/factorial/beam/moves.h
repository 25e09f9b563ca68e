/* A one-channel factorial model as the beam reads it: for each chain and each of its states, the
 * moves out of that state, likeliest first. */
#ifndef UB_MOVES_H
#define UB_MOVES_H

#include "base/memory.h"
#include "unbraid.h"

/* So many chains of the most states have fewer moves than 16 bits can number. */
enum { UB_BEAM_SOURCES = UNBRAID_MAX_BEAM_SOURCES };

/* After it the source is filter x its last value + mean + noise of this variance. */
typedef struct {
    double log_probability; /* -infinity ends a list */
    double filter, mean, variance;
    double log_deviation; /* of that noise, in the channel */
    uint64_t key;         /* a joint state is known by the exclusive or of its states' keys */
    uint8_t chain, state;
} ub_move;

typedef struct {
    size_t source; /* in the model */
    size_t states;
    size_t first; /* of its lists, each of states + 1 moves; the last is for a segment's start */
    double gain;  /* its entry of the mixing */
    bool never_negative;
} ub_beam_chain;

/* The chains with filters come first. Only their values are remembered. */
typedef struct {
    size_t chains, filtered;
    ub_beam_chain chain[UB_BEAM_SOURCES];
    ub_move *move;
    double mean, noise;
    double least_log_deviation; /* of the channel, in any joint state */
} ub_moves;

/* For a whole model of one channel, with at most UB_BEAM_SOURCES sources. Check the arena. */
ub_moves ub_moves_create(ub_arena *arena, const unbraid_model *model);

static inline const ub_move *ub_moves_from(const ub_moves *moves, size_t chain, size_t state) {
    return moves->move + moves->chain[chain].first + state * (moves->chain[chain].states + 1);
}

/* Whether a source takes its onset's value on going from one state to another. */
static inline bool ub_is_onset(const unbraid_source *source, size_t from, size_t to) {
    return source->onset_means != NULL && from != to;
}

#endif
