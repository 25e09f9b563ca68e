#include "convolutive/render.h"

/* A point's owner is told best by its nearest neighbours: those on the same harmonic. */
static const double PRIOR_HZ = 30;

ub_smoothing ub_cluster_smoothing(ub_grid grid, double rate) {
    return (ub_smoothing){
        .octaves = ub_octaves(grid, PRIOR_HZ / rate), .lingers = true, .floor = 1e-3F};
}

unbraid_status ub_layer_demix(ub_job *job, ub_arena *arena, const ub_layer *layer,
                              const ub_spectra *mixture, ub_spectra *outputs) {
    *outputs =
        ub_spectra_create(arena, mixture->grid, layer->demix.outputs, ub_bank_reach(&layer->remix));
    return arena->failed ? UB_NO_MEMORY(job->error)
                         : ub_bank_apply(job, &layer->demix, mixture, outputs);
}

unbraid_status ub_layer_image(ub_job *job, const ub_layer *layer, const ub_spectra *outputs,
                              size_t source, const ub_waves *image) {
    ub_arena arena = {0};
    const ub_spectra spectra = ub_spectra_create(&arena, outputs->grid, image->rows, 0);
    unbraid_status status = arena.failed
                                ? UB_NO_MEMORY(job->error)
                                : ub_bank_apply_one(job, &layer->remix, outputs, source, &spectra);
    if (status == UNBRAID_OK) {
        status = ub_synthesise(job, &spectra, image);
    }
    ub_release(&arena);
    return status;
}

unbraid_status ub_render_begin(ub_job *job, ub_arena *arena, const unbraid_model *model,
                               const ub_waves *mixture, ub_rendering *rendering) {
    const ub_layer *layer = &model->room->separation;
    *rendering = (ub_rendering){.job = job, .model = model};
    UB_TRY(ub_spectra_of(job, arena, mixture, layer->frame, ub_bank_reach(&layer->demix),
                         &rendering->mixture));
    if (!ub_room_masks(model)) {
        return ub_layer_demix(job, arena, layer, &rendering->mixture, &rendering->outputs);
    }
    ub_clusters *clusters = &rendering->clusters;
    rendering->outputs = ub_spectra_create(arena, rendering->mixture.grid, mixture->rows, 0);
    UB_TRY(ub_clusters_create(job, arena, &rendering->mixture, &layer->demix, false, clusters));
    clusters->smoothing = ub_cluster_smoothing(rendering->mixture.grid, model->rate);
    for (size_t round = 0; round < UB_CLUSTER_ROUNDS; round++) {
        UB_TRY(ub_clusters_step(clusters, &(ub_step){0}));
    }
    return ub_clusters_solve(clusters, &rendering->outputs);
}

unbraid_status ub_render_image(const ub_rendering *rendering, size_t source,
                               const ub_waves *image) {
    ub_job *job = rendering->job;
    if (!ub_room_masks(rendering->model)) {
        return ub_layer_image(job, &rendering->model->room->separation, &rendering->outputs, source,
                              image);
    }
    ub_arena arena = {0};
    const ub_spectra spectra = ub_spectra_create(&arena, rendering->outputs.grid, image->rows, 0);
    if (arena.failed) {
        return UB_NO_MEMORY(job->error);
    }
    ub_clusters_image(&rendering->clusters, &rendering->outputs, source, &spectra);
    const unbraid_status status = ub_synthesise(job, &spectra, image);
    ub_release(&arena);
    return status;
}

static unbraid_status render_early(const ub_rendering *rendering, size_t source, ub_arena *arena,
                                   const ub_waves *early) {
    ub_job *job = rendering->job;
    const ub_layer *layer = &rendering->model->room->echoes[source];
    const ub_waves image = ub_waves_create(arena, layer->demix.inputs, early->samples);
    if (arena->failed) {
        return UB_NO_MEMORY(job->error);
    }
    ub_spectra spectra;
    ub_spectra dry;
    UB_TRY(ub_render_image(rendering, source, &image));
    UB_TRY(ub_spectra_of(job, arena, &image, layer->frame, ub_bank_reach(&layer->demix), &spectra));
    UB_TRY(ub_layer_demix(job, arena, layer, &spectra, &dry));
    return ub_layer_image(job, layer, &dry, 0, early);
}

unbraid_status ub_render_sources(const ub_rendering *rendering, const ub_waves *sources) {
    for (size_t j = 0; j < sources->rows; j++) {
        const ub_waves row = ub_wave_row(sources, j);
        ub_arena arena = {0};
        const unbraid_status status = rendering->model->room->echoes != NULL
                                          ? render_early(rendering, j, &arena, &row)
                                          : ub_render_image(rendering, j, &row);
        ub_release(&arena);
        UB_TRY(status);
    }
    return UNBRAID_OK;
}
