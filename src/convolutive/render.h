/* A fitted room at work on a stretch of sound that is held in memory. */
#ifndef UB_RENDER_H
#define UB_RENDER_H

#include "convolutive/clusters.h"
#include "convolutive/room.h"

/* From equal priors, the clusters' posteriors have settled after this many rounds. Each round, and
 * the last assignment, reaches one frame further. */
enum { UB_CLUSTER_ROUNDS = 4 };

/* It must stay where it is. */
typedef struct {
    ub_job *job;
    const unbraid_model *model;
    ub_spectra mixture, outputs;
    ub_clusters clusters;
} ub_rendering;

/* `mixture` has the microphones that are used. */
unbraid_status ub_render_begin(ub_job *job, ub_arena *arena, const unbraid_model *model,
                               const ub_waves *mixture, ub_rendering *rendering);

/* One source as the first microphones hear it, as many as `image` has. */
unbraid_status ub_render_image(const ub_rendering *rendering, size_t source, const ub_waves *image);

/* All sources at the first microphone, without late echoes if the model says so. */
unbraid_status ub_render_sources(const ub_rendering *rendering, const ub_waves *sources);

/* The same two steps for a layer of filters. */
unbraid_status ub_layer_demix(ub_job *job, ub_arena *arena, const ub_layer *layer,
                              const ub_spectra *mixture, ub_spectra *outputs);
unbraid_status ub_layer_image(ub_job *job, const ub_layer *layer, const ub_spectra *outputs,
                              size_t source, const ub_waves *image);

/* How the clusters' posteriors become priors, in frames of this grid and at this rate. */
ub_smoothing ub_cluster_smoothing(ub_grid grid, double rate);

static inline ub_waves ub_wave_row(const ub_waves *waves, size_t row) {
    return (ub_waves){1, waves->samples, waves->values + row * waves->samples};
}

#endif
