/* What every fit of an unmixing works on, and what it makes. */
#ifndef UB_PROBLEM_H
#define UB_PROBLEM_H

#include "base/loop.h"
#include "prepare/prepare.h"
#include "unmix/noise.h"
#include "unmix/sizes.h"

typedef struct {
    ub_arena arena;
    ub_job *job;
    const ub_signal *signal; /* n rows */
    ub_signal subset;        /* on which starts and sizes are settled */
    size_t n;
    bool given;          /* the rows are the sources of the settings' init, and not white */
    bool averaged;       /* the rows are means of slow sources, of which a witness is no judge */
    const double *start; /* see ub_prepared */
    double *metric;      /* n x n: their covariance */
    double *rounding;    /* n x n: that of what storage has added to them */
    double clipped;      /* the share of the samples that were left out for that */
    ub_sensors sensors;
} ub_problem;

/* Free the problem even on failure. */
unbraid_status ub_problem_open(ub_job *job, const ub_prepared *prepared, ub_problem *problem);

/* The problem of a white copy of another's signal, whose rows `sphere` (n x n) has mixed. */
unbraid_status ub_problem_of_copy(const ub_problem *original, const ub_signal *copy,
                                  const double *sphere, ub_problem *problem);
void ub_problem_free(ub_problem *problem);

/* How many samples a subset of this many rows should have. */
size_t ub_subset_samples(size_t rows);

/* What tells the sources apart, from the one that assumes most to the one that assumes least. */
typedef enum {
    UB_BY_CORRELATED_CHAIN, /* `coupled` with full covariances */
    UB_BY_SHARED_CHAIN,     /* `coupled` with diagonal ones */
    UB_BY_OWN_CHAINS,       /* `independent` */
    UB_BY_MIXTURES,         /* the same without time */
    UB_BY_FIXED_POINT       /* no model at all */
} ub_approach;

typedef struct {
    ub_arena arena;
    ub_approach approach;
    bool dependent; /* the sources are known not to be independent processes */
    bool unmixes;   /* false if the settings fix the mixing */
    ub_parts held;
    ub_order_range orders;

    size_t n, groups;
    double *unmixing; /* n x n */
    ub_group *group;
    ub_wish *wishes; /* groups */

    double bic;            /* on the subset, in nats per sample */
    double *leakage;       /* n x n, once it is known; else NULL */
    double *noise_ceiling; /* n: the most white noise that each source's model leaves room for */
    double noise_test;
    double noise_level; /* see ub_noise_level; 0 unless it was corrected for */
    bool noise_corrected;
    size_t frame; /* samples in a frame of the spectrogram that sharpened it, or 0 */
    ub_trace trace;
} ub_linear_fit;

/* The identity, and white sources of one state. Release its arena, and check it. */
void ub_linear_fit_begin(const ub_problem *problem, ub_approach approach, ub_linear_fit *fit);

/* Keeps the one with the higher BIC in `best`, and releases the other. A `best` of no sources
 * loses.
 */
void ub_keep_better_fit(ub_linear_fit *rival, ub_linear_fit *best);

/* Mixtures of sources that are not quite independent have a likelihood with long, flat ridges. */
static inline bool ub_is_on_ridge(const ub_linear_fit *fit) {
    return fit->approach == UB_BY_MIXTURES && fit->dependent;
}

static inline bool ub_shares_chain(const ub_linear_fit *fit) {
    return fit->approach <= UB_BY_SHARED_CHAIN;
}

#endif
