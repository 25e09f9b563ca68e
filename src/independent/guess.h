/* First guesses at a source's states, from clusters of its innovations. */
#ifndef UB_GUESS_H
#define UB_GUESS_H

#include "chain/priors.h"
#include "independent/source.h"

enum { UB_GUESS_SAMPLES = 1024 };

/* States that differ in variance, or in mean. */
typedef enum { UB_SCALES, UB_LEVELS } ub_family;

typedef struct {
    ub_family family;
    size_t count;
    double
        values[UB_GUESS_SAMPLES]; /* sorted: innovations, or the logarithm of their local power */
    double mean, variance;        /* of the innovations */
} ub_guess_sample;

/* Local power is taken over more steps if it `persists`. */
void ub_guess_draw(const ub_timeline *timeline, const float *innovations, size_t warmup,
                   ub_family family, bool persists, double mean, double variance,
                   ub_guess_sample *sample);

/* Fills the means, variances and chain of a source whose sizes and `memoryless` are set. */
void ub_guess_states(const ub_guess_sample *sample, const ub_source *source);

#endif
