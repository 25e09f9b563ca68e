/* Making models. A model owns an arena, and all its arrays live there. */
#ifndef UB_MODEL_H
#define UB_MODEL_H

#include "base/memory.h"
#include "base/status.h"

/* Allocations for a model. Check its `failed` once the model is built. */
ub_arena *ub_model_arena(unbraid_model *model);

/* A model with no arrays at all, or NULL when out of memory. */
unbraid_model *ub_model_empty(unbraid_kind kind);

/* A model with zeroed mean, mixing, unmixing and source list, or NULL when out of memory. */
unbraid_model *ub_model_create(unbraid_kind kind, size_t channels, size_t sources);

/* Zeroed arrays of these sizes. Check the arena. */
void ub_chain_allocate(ub_arena *arena, unbraid_chain *chain, size_t states);
void ub_source_allocate(ub_arena *arena, unbraid_source *source, size_t states, size_t order);

/* Deep copies, also of partial ones. Check the arena. */
unbraid_chain ub_chain_copy(ub_arena *arena, const unbraid_chain *chain);
unbraid_source ub_source_copy(ub_arena *arena, const unbraid_source *source);

/* Sentences on what a fit chose, gathered before there is a model to hold them. */
enum { UB_MAX_NOTES = 16, UB_NOTE_BYTES = 320 };
typedef struct {
    size_t count;
    char text[UB_MAX_NOTES][UB_NOTE_BYTES];
} ub_notes;

void ub_note(ub_notes *notes, const char *format, ...) UB_PRINTF(2, 3);

/* Copies into the model. Check its arena. */
void ub_model_set_notes(unbraid_model *model, const ub_notes *notes);
void ub_model_set_names(unbraid_model *model, const char *const *channel_names);

#endif
