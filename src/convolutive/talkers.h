/* Which outputs of a separation are talkers, and when they speak. */
#ifndef UB_TALKERS_H
#define UB_TALKERS_H

#include "convolutive/room.h"

/* The root mean square of a simulated talker: well below full scale, with several of them too. */
#define UB_VOICE_LEVEL 0.03

/* Drops the rows that are only noise, or echoes of the others. One always stays. */
unbraid_status ub_keep_talkers(ub_job *job, double rate, ub_waves *sources);

/* Each source's mean power in each step of its chain. */
typedef struct {
    size_t steps;
    float *powers; /* steps x sources */
} ub_envelopes;

/* The samples in a step at this rate. */
size_t ub_chain_step(double rate);

/* Adds `count` samples from `first` on, which stand at `place` in the recording. */
void ub_envelopes_add(const ub_envelopes *envelopes, size_t step, const ub_waves *sources,
                      size_t first, size_t count, size_t place);

/* A chain of silence and speech, as a fit starts it. Check the arena. */
void ub_talker_create(ub_arena *arena, unbraid_source *source);

/* Learns the transitions of chains from ub_talker_create, given the room's levels. */
unbraid_status ub_learn_chains(ub_job *job, const ub_envelopes *envelopes, unbraid_model *model);

/* Fills the states and the posteriors that `outputs` asks for, for `samples` samples. */
unbraid_status ub_decode_talkers(ub_job *job, const ub_envelopes *envelopes,
                                 const unbraid_model *model, size_t samples,
                                 const unbraid_outputs *outputs);

#endif
