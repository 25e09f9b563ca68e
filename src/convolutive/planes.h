/* Positive values over time and frequency, frame after frame, and the variances that a source's
 * powers predict. Smoothing over bins is what ties the bins' separate problems together. */
#ifndef UB_PLANES_H
#define UB_PLANES_H

#include "convolutive/spectra.h"

typedef struct {
    ub_grid grid;
    size_t rows;
    ub_real *values; /* rows x frames x groups */
} ub_planes;

/* Zeros. Check the arena. */
ub_planes ub_planes_create(ub_arena *arena, ub_grid grid, size_t rows);

static inline ub_real *ub_plane_frame(const ub_planes *planes, size_t row, size_t frame) {
    return planes->values + (row * planes->grid.frames + frame) * planes->grid.groups;
}

/* One group's values in all frames. Storing multiplies each lane by its `scale`. */
void ub_plane_load(const ub_planes *planes, size_t row, size_t group, ub_real *series);
void ub_plane_store(const ub_planes *planes, size_t row, size_t group, const ub_real *series,
                    ub_real scale);

typedef struct {
    size_t
        octaves;  /* a triangle that reaches 2^octaves bins to either side: 0 leaves a bin alone */
    bool lingers; /* the average takes in the frames before and after */
    float floor;  /* added to the result */
} ub_smoothing;

typedef struct {
    /* `frames` are the powers before, at and after one frame. `scratch` holds 6 x groups, and
     * starts as zeros. */
    void (*smooth)(ub_smoothing smoothing, size_t groups, const ub_real *const frames[3],
                   ub_real *scratch, ub_real *variances);
} ub_plane_kernels;

UB_DECLARE_KERNELS(ub_plane_kernels)

/* Smooths each row of `powers` into that of `variances`. */
unbraid_status ub_smooth_planes(ub_job *job, ub_smoothing smoothing, const ub_planes *powers,
                                const ub_planes *variances);

/* The octaves of a triangle that reaches about this far, in cycles per sample. */
size_t ub_octaves(ub_grid grid, double reach);

#endif
