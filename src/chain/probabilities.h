/* Rows of probabilities, such as a chain's transitions, under their prior. Their coordinates are
 * their logits. A probability of 0 stays 0. */
#ifndef UB_PROBABILITIES_H
#define UB_PROBABILITIES_H

#include <stddef.h>

/* The arrays below have the same shape as its values. */
typedef struct {
    size_t rows, states;
    double *values; /* rows x states */
} ub_probabilities;

double ub_probabilities_log_prior(ub_probabilities table);

/* The M-step, from expected counts. */
void ub_probabilities_update(ub_probabilities table, const double *counts);

/* The gradient of the likelihood and the prior, and 1 over their curvature. */
void ub_probabilities_gradient(ub_probabilities table, const double *counts, double *gradient);
void ub_probabilities_inverse_curvatures(ub_probabilities table, const double *counts,
                                         double *inverses);

void ub_probabilities_move(ub_probabilities table, const double *step);

/* (a - b) / log(a / b). As the curvature for a gradient a - b in a logarithm, it gives the step
 * log(a / b) that EM takes. */
double ub_logarithmic_mean(double a, double b);

/* exp(step), within the factor that a step may change a variance or a probability by. */
double ub_limited_factor(double step);

#endif
