/* Cheap, deterministic separations that put a fit near its best optimum. They take a signal of n
 * rows that is about white, and improve an n x n unmixing in place. */
#ifndef UB_START_H
#define UB_START_H

#include "prepare/signal.h"

/* How many samples the starts should see. */
size_t ub_start_samples(size_t rows);

/* By non-Gaussianity alone: the symmetric fixed-point iteration of FastICA. */
unbraid_status ub_start_by_densities(ub_job *job, const ub_signal *signal, double *unmixing);

/* By how power varies over time and frequency. `diversity` (n x n) receives how much better than
 * chance that tells each pair apart: 1 is not at all. */
unbraid_status ub_start_by_tiles(ub_job *job, const ub_signal *signal, double *unmixing,
                                 double *diversity);

/* Carries on from ub_start_by_densities: tiles separate the sources that have time structure, and
 * densities those that the tiles cannot tell apart. */
unbraid_status ub_start_by_time(ub_job *job, const ub_signal *signal, double *unmixing);

/* A random rotation, for further starts. */
void ub_start_at_random(uint64_t seed, uint64_t stream, size_t n, double *unmixing);

#endif
