/* What a fit may change, and its priors. */
#ifndef UB_FACTORIAL_CONSTRAINTS_H
#define UB_FACTORIAL_CONSTRAINTS_H

#include <math.h>

#include "chain/priors.h"
#include "chain/probabilities.h"
#include "factorial/estimate.h"

/* The noise has seen one made-up sample, as a state has, 40 dB below each channel. That bounds the
 * likelihood where channels are copies, and weighs 1 / samples of that in any other fit. */
#define UB_NOISE_PRIOR_SAMPLES 1.0
#define UB_NOISE_PRIOR_SHARE 1e-4

typedef struct {
    unbraid_form form; /* of the noise; never AUTO */
    bool hold_mixing, hold_noise, hold_mean;
    const unbraid_source *held; /* sources, or NULL: the arrays that are there stay as they are */
    const double *unit;         /* channels: isotropic noise is so in the recording's units */
    const double *metric;       /* channels x channels: the inverse of the data's covariance */
    const double *prior_mean;   /* of the mixing: channels x sources each, or NULL */
    const double *prior_precision;
} ub_constraints;

/* What the settings and their init, which may be blank, ask for. Check the arena. */
ub_constraints ub_constraints_create(ub_arena *arena, const unbraid_settings *settings,
                                     const unbraid_model *init, const ub_observed *observed);

/* What a fit works on. */
typedef struct {
    const ub_observed *observed;
    const ub_constraints *constraints;
    const unbraid_model *given; /* the parts that starts take over; never NULL */
} ub_factorial_problem;

typedef struct {
    bool means, variances, initial, transitions;
} ub_free_parts;

ub_free_parts ub_free_parts_of(const ub_constraints *constraints, size_t source);

/* Each source has two tables: of its first state, then of its transitions. A held one has no rows.
 * Its counts lie as far from `starts` as its values do from `initial`. */
ub_probabilities ub_free_table(const ub_constraints *constraints, const ub_estimate *estimate,
                               size_t index);

/* Column `sources` is the mean. */
static inline bool ub_column_is_free(const ub_constraints *constraints, size_t column,
                                     size_t sources) {
    return !(column < sources ? constraints->hold_mixing : constraints->hold_mean);
}

/* a' metric b for two columns of matrices like the mixing. */
double ub_column_product(const double *metric, const ub_estimate *estimate, const double *a,
                         const double *b);

/* The same of a source's column with itself. Under the constraints' metric, it is the share of the
 * data's variance along it that a variance of 1 explains. */
double ub_column_reach(const double *metric, const ub_estimate *estimate, size_t source);

/* Where the prior on a source's variances peaks. It follows the source's scale. */
double ub_typical_variance(const ub_constraints *constraints, const ub_estimate *estimate,
                           size_t source);

/* Log prior densities, up to constants: of all that depends on the mixing, and of
 * everything. */
double ub_mixing_log_prior(const ub_constraints *constraints, const ub_estimate *estimate);
double ub_log_prior(const ub_constraints *constraints, const ub_estimate *estimate,
                    double *scratch);

/* Adds the log prior's gradient in the mixing to `gradient` (channels x (sources + 1)). */
void ub_add_mixing_prior_gradient(const ub_constraints *constraints, const ub_estimate *estimate,
                                  double *gradient);

/* Replaces a covariance by the likeliest one of the constraints' form. */
void ub_constrain_noise(const ub_constraints *constraints, size_t channels, double *noise);

/* The parameters that the data can tell apart. */
size_t ub_free_parameters(const ub_constraints *constraints, const ub_estimate *estimate);

/* A gain in nats as a movement, in standard errors of a typical parameter. */
static inline double ub_movement_of_gain(double gain, size_t parameters) {
    return sqrt(2 * fmax(gain, 0) / (double)parameters);
}

#endif
