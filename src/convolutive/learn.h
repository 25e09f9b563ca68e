/* The schedules that learn a room's filters from an excerpt. */
#ifndef UB_LEARN_H
#define UB_LEARN_H

#include "base/loop.h"
#include "convolutive/room.h"

typedef struct {
    ub_job *job;
    double rate;
    ub_arena *keep;  /* for the filters */
    ub_trace *trace; /* of the last loop of the separation */
} ub_learner;

/* Finds `sources` sources, no more than the mixture has rows. With `count`, keeps only those that
 * are talkers. */
unbraid_status ub_learn_separation(const ub_learner *learner, const ub_waves *mixture,
                                   size_t sources, bool count, ub_layer *layer);

/* For more sources than that. */
unbraid_status ub_learn_clusters(const ub_learner *learner, const ub_waves *mixture, size_t sources,
                                 ub_layer *layer);

/* From one source at several microphones to its early sound at the first. */
unbraid_status ub_learn_echoes(const ub_learner *learner, const ub_waves *image, ub_layer *layer);

#endif
