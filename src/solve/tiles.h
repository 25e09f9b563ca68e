/* Sources as Gaussian with a free variance in each time-frequency tile. This is the likelihood of
 * Pham's joint diagonalisation, taken on the coefficients instead of on tile covariances, so that
 * tiles can stay small however many sources there are. */
#ifndef UB_TILES_H
#define UB_TILES_H

#include "solve/pairs.h"

typedef struct {
    size_t window; /* steps in a frame: a power of two, from 2 UB_TILE_BAND up to a lane's steps */
    size_t frames; /* per lane, spread evenly over it */
    float least;   /* over unit variance: how far down a tile's power still counts */
} ub_tiling;

typedef struct {
    ub_signal coefficients;
    float *least; /* n: as in the tiling at first */
    ub_sweep sweep;
    ub_unmixing unmixing;
    ub_pairs pairs;
} ub_tiles;

/* Transforms the signal. The tiles live in the arena, and must stay where they are. */
unbraid_status ub_tiles_begin(ub_job *job, ub_arena *arena, const ub_signal *signal,
                              ub_tiling tiling, const double *unmixing, ub_tiles *tiles);

/* Sweeps with the unmixing moved by `step`, which may be NULL, for the gradient, the curvature and
 * whatever else is `wanted`. Returns the log-likelihood, up to a constant. */
double ub_tiles_try(ub_tiles *tiles, const double *step, unsigned wanted);

/* Keeps that unmixing, and measures its pairs. */
void ub_tiles_accept(const ub_tiles *tiles);

/* How much better than chance the tiles tell a pair apart: about 1 is not at all. */
double ub_tiles_diversity(const ub_tiles *tiles, size_t i, size_t j);

#endif
