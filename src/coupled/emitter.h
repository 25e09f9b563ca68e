/* The coupled model in the kernels' form, and the densities that it gives a block. */
#ifndef UB_COUPLED_EMITTER_H
#define UB_COUPLED_EMITTER_H

#include "chain/markov.h"
#include "chain/rows.h"
#include "coupled/coupling.h"

/* Floats of a row that are worked on at a time, so that a few hundred rows stay in cache. */
enum { UB_TILE = 512, UB_TILE_STRIDE = UB_TILE + UB_LANES };

typedef struct {
    size_t n;
    bool full;
    const size_t *orders;
    const ub_row_kernels *kernels;
    ub_markov markov;
    float peaks[UNBRAID_MAX_STATES]; /* log2 of the density at zero */
    double log_dets[UNBRAID_MAX_STATES];
    double *precisions; /* shaped as the covariances */
    float *minus;       /* n x UB_TAPS: the taps from lag 1 on */
    /* Full form: a root of each precision, which loses half as many digits as that would. */
    float *whiteners;
    float *falls; /* states x n: the weight of each squared (and whitened) innovation */
    double *factor;
    float *tiles; /* per worker: 2 n rows */
} ub_shared_emitter;

/* For couplings of this one's form and number of states. Check the arena. */
ub_shared_emitter ub_shared_emitter_create(ub_arena *arena, const ub_coupling *coupling,
                                           size_t workers);

/* Borrows the orders. False if a covariance is not positive definite. */
bool ub_shared_emitter_set(ub_shared_emitter *emitter, const ub_coupling *coupling, bool dithered);

/* Fills n rows, UB_TILE_STRIDE apart, with the innovations of at most a tile. */
void ub_shared_innovate(const ub_shared_emitter *emitter, ub_rows sources, size_t width,
                        float *innovations);

/* Fills log2 emissions, one row per state. */
void ub_shared_emit(const ub_shared_emitter *emitter, size_t worker, ub_rows sources, size_t width,
                    float *emissions, size_t stride);

/* The same rows from `first` floats on. */
static inline ub_rows ub_rows_from(ub_rows rows, size_t first) {
    return (ub_rows){rows.first + first, rows.stride, rows.count};
}

#endif
