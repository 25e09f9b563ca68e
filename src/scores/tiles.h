/* The score of sources that are Gaussian with a free variance in each time-frequency tile. This is
 * the likelihood of Pham's joint diagonalisation, taken on the coefficients instead of on tile
 * covariances, so that tiles can stay small however many sources there are. */
#ifndef UB_TILES_H
#define UB_TILES_H

#include "scores/score.h"

typedef struct {
    size_t window; /* steps in a frame: a power of two, from 2 UB_TILE_BAND up to a lane's steps */
    size_t frames; /* per lane, spread evenly over it */
    float least;   /* over unit variance: how far down a tile's power still counts */
} ub_tiling;

typedef struct {
    ub_score score;
    ub_signal coefficients; /* what its passes run over */
    float *least;           /* n: as in the tiling at first */
    ub_pairs pairs;
} ub_tiles;

/* Transforms the signal. The tiles live in the arena, and are NULL if that has failed. */
ub_tiles *ub_tiles_create(ub_arena *arena, ub_pool *pool, const ub_signal *signal,
                          ub_tiling tiling);

#endif
