/* The error of an unmixing. Leakage is n x n: the power that source j leaves in source i, over i's
 * own. It is 0 on the diagonal, and infinite where nothing tells the two apart. */
#ifndef UB_LEAKAGE_H
#define UB_LEAKAGE_H

#include "model/model.h"
#include "scores/pairs.h"

/* A source with more interference than this (13 dB) is not separated. It is also what a search of
 * pure noise claims for itself, whatever the number of sources: see ub_discount_chance. */
#define UB_HOPELESS_LEAKAGE 0.05

/* Interference of 20 dB changes a source too little to matter for its model. */
#define UB_SETTLED_LEAKAGE 0.01

/* Of a pair at a random angle: the mean of tan^2 up to 45 degrees, 4 / pi - 1. */
#define UB_RANDOM_LEAKAGE 0.273

typedef struct {
    bool likelihood;      /* the scores are a likelihood's, so its curvature bounds the error too */
    double scatter_share; /* of the measured scatter, that counts; 0 means all */
    const double *doubt;  /* n x n, or NULL: what else adds to the variance of each entry of E */
} ub_error_terms;

/* The sandwich estimate, from a pass for the curvature and the scatter. */
void ub_measure_leakage(const ub_pairs *pairs, const ub_pass_sums *sums, ub_error_terms terms,
                        double *leakage);

/* Takes off the information that the search has found in chance, with scores that are free
 * to follow this many shapes: 1 for a fixed one, and 2 for skewness and kurtosis. `scratch` holds
 * n x n. */
void ub_discount_chance(size_t n, double shapes, double *leakage, double *scratch);

/* All that leaks into source i. A pair that is not told apart counts as at a random angle. */
double ub_interference(size_t n, const double *leakage, size_t i);

/* Gives each source the lowest number among those that it is not told apart from. */
void ub_find_groups(size_t n, const double *leakage, size_t *groups);

/* Fills the model's predicted SIR and groups. Returns the number of sources that share a group.
 * Check the model's arena. */
size_t ub_record_leakage(const double *leakage, unbraid_model *model);

#endif
