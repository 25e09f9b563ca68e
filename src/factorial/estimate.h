/* The model's parameters in standardised channels, and what an E-step finds for them. Each is one
 * array with named parts, so that it can be copied, averaged and stepped along as a vector. */
#ifndef UB_ESTIMATE_H
#define UB_ESTIMATE_H

#include "factorial/observed.h"

#include "model/source.h"

/* Where a source's entries lie in the arrays over all states, and over all pairs of states. */
typedef struct {
    size_t states, first, first_pair;
} ub_layout;

typedef struct {
    size_t channels, sources;
    size_t states, pairs; /* over all sources */
    const ub_layout *source;
    size_t size;
    double *values;
    double *mixing; /* channels x (sources + 1): the mean is the column of a constant source */
    double *noise;  /* channels x channels */
    double *means, *variances, *initial; /* states */
    double *transitions;                 /* pairs, straight after `initial` */
} ub_estimate;

/* All zero. Check the arena, here and for the other functions that take one. */
ub_estimate ub_estimate_create(ub_arena *arena, size_t channels, size_t sources,
                               const size_t *states);
ub_estimate ub_estimate_clone(ub_arena *arena, const ub_estimate *estimate);

/* The same parts in another vector, such as a step or a gradient. */
ub_estimate ub_estimate_over(const ub_estimate *like, const double *values);

/* Between estimates of the same sizes. */
void ub_estimate_assign(const ub_estimate *to, const ub_estimate *from);

/* A source's arrays, borrowed. */
unbraid_source ub_estimate_source(const ub_estimate *estimate, size_t index);

void ub_scale_column(const ub_estimate *estimate, size_t j, double factor);

/* The channels' covariance within typical states: channels x channels. Sources enter by the
 * geometric mean of their variances, since narrow states hold most of the information. */
void ub_estimate_within(const ub_estimate *estimate, double *covariance);

/* The best linear estimate of the sources, unmixing (x - E x) + E s: sources x channels. */
unbraid_status ub_estimate_linear(const ub_estimate *estimate, double *unmixing,
                                  unbraid_error *error);

/* The inverse of the noise covariance among the channels that are present, 0 elsewhere; and the
 * log density of zero noise there. False unless it is positive definite. */
bool ub_noise_precision(const ub_estimate *estimate, const uint8_t *missing, double *precision,
                        double *log_density);

/* Per-sample results of an E-step. Ask for any by giving it memory. */
typedef struct {
    float *sources;    /* samples x sources: posterior means */
    float *posteriors; /* samples x the states of all sources */
    uint8_t *path;     /* samples x sources */
} ub_decoded;

/* Posterior sums over the samples, of the noise e and of s, the sources and a final 1. */
typedef struct {
    double log_likelihood; /* or what stands in for it: a lower bound, or that of one path */
    size_t size;
    double *values;
    double *noise;                     /* e e': channels x channels */
    double *cross;                     /* e s': channels x (sources + 1) */
    double *second;                    /* s s': (sources + 1) squared */
    double *counts, *firsts, *squares; /* states: 1, s - mean, and its square */
    double *starts;                    /* states: at the first sample of a segment */
    double *pairs;                     /* pairs: transitions, straight after `starts` */
} ub_statistics;

ub_statistics ub_statistics_create(ub_arena *arena, const ub_estimate *estimate);
void ub_statistics_clear(ub_statistics *expected);

/* The log-probability of a path that takes each choice so many times. */
double ub_path_log_probability(size_t choices, const double *counts, const double *probabilities);

/* Extends `noise` and `cross` of `count` samples from the channels that are present to all, by
 * regression. `precision` is from ub_noise_precision; `scratch` holds 2 x channels x (channels +
 * sources + 1). */
void ub_statistics_impute(const ub_estimate *estimate, const double *precision, double count,
                          double *scratch, const ub_statistics *expected);

#endif
