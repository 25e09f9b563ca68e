/* Mixtures with known sources, and fits of them. */
#ifndef TESTS_MIXTURES_H
#define TESTS_MIXTURES_H

#include "base/memory.h"
#include "base/random.h"
#include "unbraid.h"

typedef struct {
    ub_arena arena;
    ub_random random;
    size_t sources;
    double *truth;  /* samples x sources, standardised */
    double *mixing; /* channels x sources */
    double *values; /* samples x channels */
    unbraid_data data;
} mixture;

/* One letter per source: Laplace, Uniform, Exponential, Binary, white Gaussian, Gaussian Ar,
 * Switching AR, switching with One spectrum, Markov levels, a Tone, sparse Pulses. */
mixture make_mixture(const char *kinds, size_t channels, size_t samples, uint64_t seed);

/* Sets the channels from the sources and the mixing, with white noise of this deviation. */
void remix(mixture *own, double noise);

/* Fails the test unless the fit succeeds. `settings` may be NULL. */
unbraid_model *fit(const mixture *own, const unbraid_settings *settings);

/* The interference over the signal in the output that holds most of a true source. */
double interference(const mixture *own, const unbraid_model *model, size_t source, size_t *output);

/* In dB, of the worst source. */
double worst_sir(const mixture *own, const unbraid_model *model);

/* The same after a fit. Frees the mixture. */
double separate_and_free(mixture *own, const unbraid_settings *settings);

bool has_note(const unbraid_model *model, const char *text);

#endif
