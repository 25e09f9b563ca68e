/* The curvature of the likelihood in E, where sources are uncorrelated. It splits into one block
 * [[h_ij, 1], [1, h_ji]] per pair. h_ij is the power of source j after source i's filters, weighted
 * by source i's precision. */
#ifndef UB_PAIRS_H
#define UB_PAIRS_H

#include "pass/pass.h"

typedef struct {
    size_t n, lags; /* the warm-up + 1 */
    double samples;
    bool scales; /* the diagonal of E moves too, because the sources' variances are held */

    /* How well the overlap of one source's power with another's precise moments is known, where 1
     * is that of independent sources. A chain's slopes can be negative, and their sums are noisy.
     */
    double overlap_error;

    /* The score fills these before ub_pairs_measure. */
    /* n x lags: the mean derivative of a source's score by the source that many steps away. That
     * is its filter's autocorrelation over its variance, less what uncertain states take away. */
    double *score_lags;
    double *source_lags; /* n x lags: its own autocorrelation, to any scale */
    double *mean_slope;  /* n: the mean of the slopes that the pass was given */
    bool *gaussian;      /* n: it is Gaussian, given a state that all such sources share */
    double *dither;      /* n x n: the covariance of noise that the model only imagines */

    double *variance;  /* n: of the sources */
    double *curvature; /* n x n: h, per sample, at the most: for steps */
    double *assured;   /* n x n: the same at the least: for errors */
} ub_pairs;

/* Check the arena. */
ub_pairs ub_pairs_create(ub_arena *arena, size_t n, size_t warmup, double samples);

/* The sum over positive and negative lags of a product of two even sequences. */
double ub_lag_product(size_t lags, const double *a, const double *b);

/* Fills the variances and the curvature, from a pass for the curvature. */
void ub_pairs_measure(const ub_pairs *pairs, const ub_pass_sums *sums);

/* h_ij and h_ji, raised where needed to make their block safely positive definite. */
void ub_pairs_block(const ub_pairs *pairs, size_t i, size_t j, double h[2]);

/* Multiplies an n x n vector by the inverse curvature. */
void ub_pairs_precondition(const ub_pairs *pairs, double *vector);

/* Any step's length in standard errors, for the source that it moves most. */
double ub_pairs_movement(const ub_pairs *pairs, const double *step);

#endif
