/* A correlated group as matrices. Its innovations are v_i(t) = sum_l taps[i][l] y_i(t - l), with
 * tap 0 equal to 1, and have a full covariance in each state. */
#ifndef UB_INNOVATIONS_H
#define UB_INNOVATIONS_H

#include "scores/group.h"

/* Samples of prior belief that the sources are uncorrelated. Where their spectra are alike, the
 * likelihood is flat, and alone would often draw two of them into one. */
#define UB_CORRELATION_PRIOR 12.0

typedef struct {
    size_t n, states, lags;
    const ub_source *source; /* n: for their dither and priors */
    size_t *orders;          /* n */
    double *taps;            /* n x lags, zero past a source's order */
    double *covariances;     /* states x n x n */
    /* From ub_innovations_factor: */
    double *factors, *whiteners, *precisions; /* L, L^-1 and (L L')^-1 of each covariance */
    double log_dets[UNBRAID_MAX_STATES];
    /* From ub_innovations_unmix: */
    double *source_covariance; /* n x n */
    double *variance;          /* n: its diagonal */
    double *scratch;           /* n x n */
} ub_innovations;

/* `lags` exceeds the orders. Check the arena. */
ub_innovations ub_innovations_create(ub_arena *arena, const ub_group *group, size_t lags);

void ub_innovations_read(ub_innovations *innovations, const ub_group *group);
void ub_innovations_write(const ub_innovations *innovations, const ub_group *group);

/* False if a covariance is not positive definite. */
bool ub_innovations_factor(ub_innovations *innovations);

/* Replaces each covariance S by (I + E) S (I + E)'. */
void ub_innovations_turn(const ub_innovations *innovations, const double *step);

/* Fills the sources' covariance from that of the rows, `metric`. Returns the log prior. */
double ub_innovations_unmix(const ub_innovations *innovations, const double *unmixing,
                            const double *metric);

/* Adds `scale` times that prior's gradient in E to `gradient` (n x n). */
void ub_add_correlation_prior(const ub_innovations *innovations, double scale, double *gradient);

/* What dither adds to the variance of source i's innovation. */
double ub_innovation_dither(const ub_innovations *innovations, size_t i);

/* Adds the dither's and the prior's share to the states' sums of v v' (states x n x n). */
void ub_pad_scatter(const ub_innovations *innovations, const double *occupancy, double *scatter);

#endif
