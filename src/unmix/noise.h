/* The correction for white sensor noise. It leaves a covariance N_ij between sources, which biases
 * the gradient by c_i N_ij, with c_i the mean slope of source i's score (Stein's lemma). The
 * product of two scores measures N_ij, so each pair solves
 *
 *     [ h_ij  1     c_i  ] [E_ij]   [ psi_i y_j   ]
 *     [ 1     h_ji  c_j  ] [E_ji] = [ psi_j y_i   ]
 *     [ c_i   c_j   q_ij ] [N_ij]   [ psi_i psi_j ]
 *
 * Everything here takes the sums of a pass for the noise, whose pairs have been measured. */
#ifndef UB_NOISE_H
#define UB_NOISE_H

#include "scores/pairs.h"

/* How the channels enter the signal. */
typedef struct {
    size_t channels;
    double *sphere; /* n x channels, over channels in their units (see ub_channel_units) */
} ub_sensors;

typedef struct {
    const ub_pairs *pairs;
    const double *unmixing; /* n x n */
    ub_sensors sensors;
    struct ub_pair_system *systems; /* n (n - 1) / 2 */
    double *weights;                /* n x channels: the unmixing of the channels */
    double *guess;                  /* n x n */
    double *doubt;    /* n x n: what estimating the noise adds to the variance of E; at first 0 */
    double *ceilings; /* n, then channels */
} ub_noise;

/* Check the arena. */
ub_noise ub_noise_create(ub_arena *arena, const ub_pairs *pairs, const double *unmixing,
                         ub_sensors sensors);

/* How far noise stands out, as a standard score. */
double ub_noise_test(const ub_noise *noise, const ub_pass_sums *sums);

/* After a test that has found none: fills the doubt for as much noise as it could have missed.
 * Sources of one spectrum can be turned until equal noise no longer correlates, and then seem to
 * differ by their noise floors. */
void ub_doubt_hidden_noise(const ub_noise *noise);

/* Fills `step` (n x n) with a damped step of the corrected equations, to be taken as it is, and the
 * doubt. Such steps need not raise the likelihood.
 * Returns the distance to the solution in standard errors. */
double ub_noise_step(const ub_noise *noise, const ub_pass_sums *sums, double *step);

/* The variance of equal noise on all sensors, as of the last test or step. */
double ub_noise_level(const ub_noise *noise);

/* A fit that ignores noise of that level cancels it with the other outputs, and takes in their
 * sources instead. Adds that to the leakage of an unmixing of a white signal. Check the arena. */
void ub_add_noise_bias(ub_arena *arena, size_t n, const double *unmixing, ub_sensors sensors,
                       double level, double *leakage);

#endif
