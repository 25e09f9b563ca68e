/* All that the optimiser knows of the sources. A score gives their likelihood, its derivatives by
 * the sources and by its own parameters, and the curvature. */
#ifndef UB_SCORE_H
#define UB_SCORE_H

#include "scores/pairs.h"

typedef struct ub_score ub_score;

/* A step or a gradient. Either part is NULL where it does not move. */
typedef struct {
    double *unmixing; /* n x n: E */
    double *own;      /* the score's coordinates, relative to its present parameters */
} ub_direction;

/* The optimiser tries a point with `move`, a pass of `score_block` and `evaluate`. */
typedef struct {
    /* Sets the trial parameters. `unmixing` is the trial's, or NULL; `renews` says that the pass is
     * also for the curvature. Returns the number of statistics that the pass must sum. */
    size_t (*move)(ub_score *score, ub_direction step, const double *unmixing, bool renews);

    void (*score_block)(void *score, const ub_pass_block *rows);

    /* Returns the trial's log-likelihood and log prior, without the unmixing's volume. Fills the
     * gradient in its own coordinates, and adds any terms of its own to the sums of psi_i y_j. */
    double (*evaluate)(ub_score *score, const ub_pass_sums *sums, double *gradient);

    /* Makes the trial the present parameters, and measures the curvature there. */
    void (*accept)(ub_score *score, const ub_pass_sums *sums);

    /* Multiplies by the inverse curvature. In the score's own coordinates, that turns the gradient
     * into about the step of EM. */
    void (*precondition)(const ub_score *score, ub_direction vector);

    /* For decoding: fills one chain's log2 emissions, a row per state. NULL if it has no chains. */
    void (*emit)(const ub_score *score, size_t chain, const ub_pass_block *rows, float *emissions,
                 size_t stride);
} ub_score_methods;

/* The first member of each score's own struct. */
struct ub_score {
    const ub_score_methods *methods;
    size_t sources;
    size_t coordinates, statistics; /* its own; the second is the most that a pass sums */
    size_t warmup;                  /* samples that serve only as a filter's history */
    double samples;                 /* the others */
    bool scales;                    /* its variances are held, so the diagonal of E must move */
    bool exact;   /* its preconditioner is Newton's, so remembered steps would add nothing */
    bool resting; /* set by the optimiser: its parameters stay for now, so passes can sum less */
    const double *variance; /* sources: as last measured, if they come from an unmixing */
    ub_pairs *pairs;        /* the curvature, if it splits into pairs of sources; else NULL */
};

#endif
