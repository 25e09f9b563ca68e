/* Computes any steps of a signal from the recording: matrix (x - mean), in double precision. */
#ifndef UB_PACKER_H
#define UB_PACKER_H

#include "base/job.h"
#include "chain/timeline.h"

typedef struct {
    const unbraid_data *data;
    ub_timeline timeline; /* only its segments count */
    size_t rows;
    double *mean;   /* channels */
    double *matrix; /* rows x channels. */
    double *used;   /* channels: 0 where its column is zero, and the channel may hold anything */
    ub_isa isa;
    size_t tile_steps;
    double *scratch; /* per worker */
    size_t scratch_size;
} ub_packer;

/* Copies the mean and the matrix, and borrows the recording and the segments. Check the arena. */
ub_packer *ub_packer_create(ub_arena *arena, const ub_pool *pool, const unbraid_data *data,
                            const ub_timeline *timeline, const double *mean, const double *matrix,
                            size_t rows);

/* Multiplies its matrix by another (rows x packer->rows), of no more rows. */
unbraid_status ub_packer_mix(ub_packer *packer, const double *matrix, size_t rows,
                             unbraid_error *error);

/* Some steps of lanes that may begin anywhere. */
typedef struct {
    ptrdiff_t firsts[UB_LANES]; /* packed places. Those before 0 hold zeros, like gaps */
    size_t steps;
} ub_lane_steps;

/* The lanes of a timeline from step `first` on, which is negative in their history. */
ub_lane_steps ub_lane_steps_of(const ub_timeline *timeline, ptrdiff_t first, size_t steps);

/* Fills the packer's rows, which lie `stride` floats apart. */
void ub_pack_lanes(const ub_packer *packer, size_t worker, const ub_lane_steps *lanes, float *rows,
                   size_t stride);

#endif
