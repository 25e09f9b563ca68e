/* The priors of every model. Each is a few made-up samples, so that it rules a state which holds
 * hardly any and leaves one that holds thousands alone. */
#ifndef UB_PRIORS_H
#define UB_PRIORS_H

#include "unbraid.h"

/* Each state has seen one sample with a hundredth of its source's typical variance, so it cannot
 * collapse onto a few samples of its own. */
#define UB_VARIANCE_PRIOR_SAMPLES 1.0
#define UB_VARIANCE_PRIOR_SHARE 1e-2

/* The precision of a filter coefficient. Stable filters have coefficients of a few at most. */
#define UB_FILTER_PRIOR 0.1

/* Fits act as if white noise of this share were added to a source: 70 dB down, where sums in single
 * precision end. That bounds the likelihood of tones and silence. */
#define UB_DITHER 1e-7

/* No probability is taken as less, so that no sample is impossible. */
#define UB_LEAST_PROBABILITY 1e-12

/* The made-up count of each of a row's choices: half a count for the row, as Jeffreys' prior gives
 * a single choice. */
static inline double ub_transition_prior(size_t states) {
    return 0.5 / (double)states;
}

/* The log density of a variance, less that at the prior's peak. */
double ub_variance_log_prior(double variance, double peak);

/* A chain that stays with this probability, and else draws its state from `shares`, which may be
 * its own `initial`, or NULL for equal ones. */
void ub_make_sticky(const unbraid_chain *chain, const double *shares, double stay);

#endif
