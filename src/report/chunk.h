/* A recording's sources and states, one chunk after another. Each is decoded with a margin on both
 * sides, so memory does not grow with the recording's length. */
#ifndef UB_CHUNK_H
#define UB_CHUNK_H

#include "report/study.h"

typedef struct {
    ub_job *job;
    const ub_study *study;
    size_t length, before, after; /* samples: of a chunk, and of its margins */
    size_t room;                  /* the most of all three together */
    unbraid_outputs decoded;      /* memory for what the caller did not give */

    size_t start, span;      /* the samples in hand, margins included */
    size_t first, count;     /* those that are measured */
    const char *sources;     /* span x sources */
    size_t value_bytes;      /* a float's or a double's */
    const int16_t *states;   /* span x chains, if asked for */
    size_t *segment_lengths; /* of the span's runs: see ub_marked_run_end */
    size_t runs;
} ub_chunk;

/* Holds no samples yet. Check the arena. */
ub_chunk ub_chunk_create(ub_arena *arena, ub_job *job, const ub_study *study, bool with_states);

/* Moves on, and marks the samples that turn out to have no sources as hidden. */
unbraid_status ub_chunk_advance(ub_chunk *chunk);

/* Copies `count` sources from number `first` on into rows. */
void ub_chunk_gather(const ub_chunk *chunk, size_t first, size_t count, double *rows,
                     size_t stride);

#endif
