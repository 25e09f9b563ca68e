/* An unmixing matrix that moves by relative steps, W <- (I + E) W, and the curvature of the
 * likelihood in E. It splits into one block [[h_ij, 1], [1, h_ji]] per pair of sources. Steps and
 * gradients are n x n with a zero diagonal: the sources' own variances set their scale. */
#ifndef UB_UNMIXING_H
#define UB_UNMIXING_H

#include "base/memory.h"

typedef struct {
    size_t n;
    double samples;
    bool scales;            /* the diagonal of E moves too, because the sources' models are fixed */
    double *matrix, *trial; /* n x n */
    double *curvature;      /* n x n: h, per sample; the model fills it */
    /* Two Gaussian sources of one spectrum have h_ij h_ji = 1, give or take the error of h. So the
     * root of that product is raised to this. */
    double least;
    double *scratch;
    int *pivots;
} ub_unmixing;

/* Starts at a copy of `matrix`. Check the arena. */
ub_unmixing ub_unmixing_create(ub_arena *arena, size_t n, double samples, const double *matrix);

/* Sets the trial matrix, to the matrix itself if `step` is NULL. Returns its share of the
 * log-likelihood, samples x log |det|. */
double ub_unmixing_try(const ub_unmixing *unmixing, const double *step);
void ub_unmixing_accept(const ub_unmixing *unmixing);

/* The gradient of the log-likelihood, from the sums of psi_i y_j. */
void ub_unmixing_gradient(const ub_unmixing *unmixing, const double *score_source,
                          double *gradient);

/* The curvature of one pair, raised where needed to make its block safely positive definite. */
void ub_unmixing_pair(const ub_unmixing *unmixing, size_t i, size_t j, double *h_ij, double *h_ji);

/* Multiplies by the inverse curvature. */
void ub_unmixing_precondition(const ub_unmixing *unmixing, double *vector);

/* The factor, at most 1, that keeps a step within the reach of the quadratic model. The sources
 * should have about the same variance. */
double ub_unmixing_reach(const ub_unmixing *unmixing, const double *step);

/* A step's length in standard errors, for the source that it moves most. */
double ub_unmixing_movement(const ub_unmixing *unmixing, const double *step);

#endif
