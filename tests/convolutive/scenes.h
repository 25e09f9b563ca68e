/* Simulated rooms for the tests. */
#ifndef TESTS_SCENES_H
#define TESTS_SCENES_H

#include "base/memory.h"
#include "check.h"
#include "unbraid.h"

typedef struct {
    ub_arena arena;
    unbraid_model *truth;
    unbraid_data data;
    double *mixture; /* samples x channels, which a test may spoil */
    double *sources; /* samples x sources: at the first microphone */
    int16_t *states;
} scene;

enum { RATE = 16000 };

scene draw_room(int sources, int channels, double seconds, uint64_t seed);

/* The same talkers through other responses. `change` edits the model before the draw. */
scene draw_changed(int sources, int channels, double seconds, uint64_t seed,
                   void (*change)(unbraid_model *truth));
void free_scene(scene *room);

unbraid_model *fit_room(const scene *room, unbraid_settings settings);
unbraid_settings with_sources(int sources);

/* In the scene's arena. */
double *sources_of(scene *room, const unbraid_model *model);

/* Allowing for a filter of 8 ms. `matches` may be NULL. */
unbraid_quality quality_of(scene *room, const unbraid_model *model, unbraid_match *matches);

/* In dB: the power of a column of `truth`, over that of its difference from one of `estimate`. */
double agreement(size_t samples, const double *truth, size_t truth_stride, const double *estimate,
                 size_t stride);

#endif
