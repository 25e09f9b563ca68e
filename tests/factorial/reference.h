/* Random factorial models, their data, and plain inference in double to check the library by. */
#ifndef TESTS_FACTORIAL_REFERENCE_H
#define TESTS_FACTORIAL_REFERENCE_H

#include "base/memory.h"
#include "unbraid.h"

enum { MOST_CHANNELS = 16, MOST_SOURCES = 16 };

typedef struct {
    size_t channels;
    size_t states[MOST_SOURCES]; /* of each source, up to the first 0 */
    size_t samples;
    double stay;    /* extra weight on keeping a state, below 1 */
    double noise;   /* a factor on the noise's covariance; 0 means 1 */
    double holes;   /* the share of values that are missing */
    size_t segment; /* their length, or 0 for one segment */
    uint64_t seed;
    bool white; /* isotropic noise, which a blind fit can tell from the variance within states */
} recipe;

typedef struct {
    ub_arena arena;
    unbraid_model *model;
    unbraid_data data;
    double *values;  /* of the data */
    double *sources; /* samples x sources */
} scene;

unbraid_model *random_model(recipe plan);

/* Draws from the model, which the scene takes over. */
scene scene_of(unbraid_model *model, recipe plan);
scene random_scene(recipe plan);
void scene_free(scene *made);

/* Arrays as in unbraid_outputs, in the scene's arena. */
typedef struct {
    double log_likelihood;
    double *sources, *posteriors;
    int16_t *states;
} inference;

inference infer_by_library(scene *made, const unbraid_model *model, unbraid_algorithm algorithm,
                           int threads);

/* Sums over every path of one segment with no gap. */
inference infer_by_enumeration(scene *made);

/* Forward-backward and Viterbi in logarithms, with the whole joint transition matrix. */
inference infer_densely(scene *made, const unbraid_model *model);

/* The log-probability of the data together with a path. */
double score_path(scene *made, const int16_t *states);

/* The largest difference; infinite unless both have NaN in the same places. */
double largest_gap(size_t count, const double *a, const double *b);

/* Settings for a factorial fit on one thread. */
unbraid_settings factorial_settings(void);

/* Asserts success, and that the model is consistent. */
unbraid_model *fit_scene(const scene *made, const unbraid_settings *settings);

/* The mean SDR of the model's sources, and the index of its mixing. */
unbraid_scores score_model(scene *made, const unbraid_model *model);

/* The model's SDR is within `loss` dB of the true model's. */
void assert_recovers(scene *made, const unbraid_model *model, double loss);

/* Settings that name the true sizes, and leave all else to be found. They borrow `states`. */
unbraid_settings sized_for(const scene *made, int *states);

bool has_note(const unbraid_model *model, const char *words);

#endif
