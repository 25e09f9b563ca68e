/* The coupled model's likelihood as the textbook has it, in double precision. */
#ifndef TESTS_COUPLED_PLAIN_H
#define TESTS_COUPLED_PLAIN_H

#include "unbraid.h"

enum { MOST_PLAIN_SOURCES = 40 };

/* The log density of sample t (of samples x channels) in a state, given the samples before it. */
double plain_emission(const unbraid_model *model, const double *values, size_t t, size_t state);

/* Of one segment, whose first `warmup` samples only serve as history. `misfits` (states, or NULL)
 * is taken off each state's log density. */
double plain_likelihood(const unbraid_model *model, const double *values, size_t samples,
                        size_t warmup, const double *misfits);

#endif
