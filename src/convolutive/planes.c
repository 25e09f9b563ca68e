#include "convolutive/planes.h"

#include <math.h>

enum { TASK_FRAMES = 32 };

ub_planes ub_planes_create(ub_arena *arena, ub_grid grid, size_t rows) {
    return (ub_planes){grid, rows, UB_NEW(arena, rows * grid.frames * grid.groups, ub_real)};
}

void ub_plane_load(const ub_planes *planes, size_t row, size_t group, ub_real *series) {
    const ub_real *values = ub_plane_frame(planes, row, 0) + group;
    for (size_t t = 0; t < planes->grid.frames; t++) {
        series[t] = values[t * planes->grid.groups];
    }
}

void ub_plane_store(const ub_planes *planes, size_t row, size_t group, const ub_real *series,
                    ub_real scale) {
    ub_real *values = ub_plane_frame(planes, row, 0) + group;
    for (size_t t = 0; t < planes->grid.frames; t++) {
        ub_real value = series[t];
        for (size_t lane = 0; lane < UB_LANES; lane++) {
            value.lane[lane] *= scale.lane[lane];
        }
        values[t * planes->grid.groups] = value;
    }
}

typedef struct {
    const ub_plane_kernels *kernels;
    ub_smoothing smoothing;
    const ub_planes *powers, *variances;
    ub_real *scratch; /* per worker: 6 x groups */
} smoother;

static void smooth_frames(void *context, size_t index, size_t worker) {
    const smoother *work = context;
    const ub_planes *powers = work->powers;
    const ub_grid grid = powers->grid;
    const size_t row = index % powers->rows;
    const size_t first = index / powers->rows * TASK_FRAMES;
    for (size_t t = first; t < ub_min(first + TASK_FRAMES, grid.frames); t++) {
        const ub_real *const frames[3] = {
            ub_plane_frame(powers, row, ub_max(t, 1) - 1), ub_plane_frame(powers, row, t),
            ub_plane_frame(powers, row, ub_min(t + 1, grid.frames - 1))};
        work->kernels->smooth(work->smoothing, grid.groups, frames,
                              work->scratch + worker * 6 * grid.groups,
                              ub_plane_frame(work->variances, row, t));
    }
}

unbraid_status ub_smooth_planes(ub_job *job, ub_smoothing smoothing, const ub_planes *powers,
                                const ub_planes *variances) {
    ub_arena arena = {0};
    smoother work = {ub_plane_kernels_for(ub_best_isa()), smoothing, powers, variances,
                     UB_NEW(&arena, ub_pool_size(job->pool) * 6 * powers->grid.groups, ub_real)};
    if (arena.failed) {
        return UB_NO_MEMORY(job->error);
    }
    ub_parallel(job->pool, powers->rows * ub_divide_up(powers->grid.frames, TASK_FRAMES),
                smooth_frames, &work);
    ub_release(&arena);
    return UNBRAID_OK;
}

size_t ub_octaves(ub_grid grid, double reach) {
    return (size_t)lround(log2(fmax(reach * (double)grid.length, 1)));
}
