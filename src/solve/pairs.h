/* What the sums of a sweep say about each pair of sources: the curvature of the likelihood, and how
 * well the pair is separated. */
#ifndef UB_PAIRS_H
#define UB_PAIRS_H

#include "model/model.h"
#include "solve/sweep.h"
#include "solve/unmixing.h"

typedef struct {
    size_t lags; /* the warm-up + 1 */

    /* How far a source's power may avoid another's precise moments. A chain's slopes can be
     * negative, and their sums too noisy to trust below the default. */
    double least_overlap;

    /* The model fills these after a sweep for the curvature. */
    /* n x lags: the mean derivative of a source's score by the source that many steps away. That
     * is its filter's autocorrelation over its variance, less what uncertain states take away. */
    double *score_lags;
    double *source_lags; /* n x lags: its own autocorrelation, to any scale */
    double *mean_slope;  /* n: the mean of the slopes that the sweep was given */
    bool *gaussian;      /* n: it is Gaussian, given a state that all such sources share */

    double *dither;   /* n x n: the covariance of noise that the model only imagines; starts as 0 */
    double *excess;   /* n: by what share a source's gradients vary more than the model says */
    double *variance; /* n: of the sources */
    double *doubt;    /* n x n: what else adds to the variance of each entry of E; starts as 0 */
} ub_pairs;

/* Check the arena. */
ub_pairs ub_pairs_create(ub_arena *arena, size_t n, size_t warmup);

/* The sum over positive and negative lags of a product of two even sequences. */
double ub_lag_product(size_t lags, const double *a, const double *b);

/* Fills the unmixing's curvature. */
void ub_pairs_measure(const ub_pairs *pairs, const ub_sweep *sweep, const ub_unmixing *unmixing);

/* Fills `leakages` (n x n): the power that source j leaves in source i, over i's own. It is
 * infinite where nothing tells them apart. */
void ub_pairs_leakage(const ub_pairs *pairs, const ub_unmixing *unmixing, double *leakages);

#define UB_TOO_GAUSSIAN "they are too close to Gaussian, with one spectrum and one variance profile"

/* Fills the model's predicted SIR and groups, and notes any group of several sources. Check the
 * model's arena. */
void ub_pairs_predict(const ub_pairs *pairs, const ub_unmixing *unmixing, unbraid_model *model,
                      ub_notes *notes);

/* The same from the leakages. `cause` says why sources of one group look alike. */
void ub_record_leakage(size_t n, const double *leakages, const char *cause, unbraid_model *model,
                       ub_notes *notes);

#endif
