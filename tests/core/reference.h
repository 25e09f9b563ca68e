/* Plain double-precision, log-space algorithms for one segment of a hidden chain. Emissions and
 * posteriors are samples x states; logarithms are natural. */
#ifndef TESTS_REFERENCE_H
#define TESTS_REFERENCE_H

#include "base/memory.h"
#include "base/random.h"
#include "unbraid.h"

/* Each returns the log-likelihood, and adds the expected first state and transitions to `counts`.
 */
double enumerate_paths(const unbraid_chain *chain, const double *emissions, size_t samples,
                       double *posteriors, double *counts, double *best_path_score);
double reference_smooth(const unbraid_chain *chain, const double *emissions, size_t samples,
                        double *posteriors, double *counts);

/* The log-probability of the best path with the data, and of a given one. */
double reference_best_score(const unbraid_chain *chain, const double *emissions, size_t samples);
double path_score(const unbraid_chain *chain, const double *emissions, size_t samples,
                  const size_t *path);

/* Of a source's values, every `stride`; 0 for the first `warmup` samples. */
void reference_emissions(const unbraid_source *source, const double *values, size_t stride,
                         size_t samples, size_t warmup, double *emissions);

/* Leaves a state with probability about `mobility`. */
unbraid_chain random_chain(ub_arena *arena, ub_random *random, size_t states, double mobility);

/* Runs a test's body once for each instruction set that the processor has. */
void on_each_isa(void (*body)(void));

#endif
