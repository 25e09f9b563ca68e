/* Recordings with a known coupled model, and how well a fit separates them. */
#ifndef TESTS_COUPLED_DRAWS_H
#define TESTS_COUPLED_DRAWS_H

#include "check.h"
#include "unbraid.h"

typedef struct {
    unbraid_model *truth;
    double *values; /* samples x channels */
    double *sources;
    int16_t *states;
    unbraid_data data;
} drawn;

#define assert_ok(call) assert_int_equal((call), UNBRAID_OK)

unbraid_model *preset(const char *name, int sources, int channels, uint64_t seed);

/* Takes the model. An infinite `snr` adds no noise. */
drawn draw_from(unbraid_model *truth, size_t samples, double snr, uint64_t seed);
drawn draw(const char *name, int sources, size_t samples, double snr, uint64_t seed);
void free_drawn(drawn *recording);

unbraid_settings settings_for(unbraid_kind kind);
unbraid_model *fit(const drawn *recording, unbraid_settings settings);

/* The mean SIR of the model's unmixing, in dB. */
double sir_of(const drawn *recording, const unbraid_model *model);

/* Fits, scores and frees. */
double sir_with(const drawn *recording, unbraid_settings settings);

bool has_note(const unbraid_model *model, const char *words);

#endif
