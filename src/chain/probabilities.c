#include "chain/probabilities.h"

#include <math.h>

#include "chain/priors.h"

/* A factor of 55. Quasi-Newton steps along the flat direction of an empty state can be any length.
 */
static const double LONGEST_LOG_STEP = 4;

double ub_logarithmic_mean(double a, double b) {
    return fabs(a - b) < 1e-6 * b ? b : (a - b) / log(a / b);
}

double ub_limited_factor(double step) {
    return exp(fmin(fmax(step, -LONGEST_LOG_STEP), LONGEST_LOG_STEP));
}

double ub_probabilities_log_prior(ub_probabilities table) {
    double sum = 0;
    for (size_t i = 0; i < table.rows * table.states; i++) {
        sum += table.values[i] > 0 ? log(table.values[i]) : 0;
    }
    return ub_transition_prior(table.states) * sum;
}

/* The counts of the row that begins at `first`, with their prior. Returns their total. */
static double smooth_counts(ub_probabilities table, const double *counts, size_t first,
                            double *seen) {
    double total = 0;
    for (size_t k = 0; k < table.states; k++) {
        seen[k] =
            table.values[first + k] > 0 ? counts[first + k] + ub_transition_prior(table.states) : 0;
        total += seen[k];
    }
    return total;
}

void ub_probabilities_update(ub_probabilities table, const double *counts) {
    for (size_t first = 0; first < table.rows * table.states; first += table.states) {
        double seen[UNBRAID_MAX_STATES];
        const double total = smooth_counts(table, counts, first, seen);
        for (size_t k = 0; k < table.states; k++) {
            table.values[first + k] = seen[k] / total;
        }
    }
}

void ub_probabilities_gradient(ub_probabilities table, const double *counts, double *gradient) {
    for (size_t first = 0; first < table.rows * table.states; first += table.states) {
        const double total = smooth_counts(table, counts, first, gradient + first);
        for (size_t i = first; i < first + table.states; i++) {
            gradient[i] -= total * table.values[i];
        }
    }
}

void ub_probabilities_inverse_curvatures(ub_probabilities table, const double *counts,
                                         double *inverses) {
    for (size_t first = 0; first < table.rows * table.states; first += table.states) {
        double seen[UNBRAID_MAX_STATES];
        const double total = smooth_counts(table, counts, first, seen);
        for (size_t k = 0; k < table.states; k++) {
            const double expected = total * table.values[first + k];
            inverses[first + k] = expected > 0 ? 1 / ub_logarithmic_mean(seen[k], expected) : 0;
        }
    }
}

void ub_probabilities_move(ub_probabilities table, const double *step) {
    for (size_t first = 0; first < table.rows * table.states; first += table.states) {
        double total = 0;
        for (size_t i = first; i < first + table.states; i++) {
            table.values[i] *= ub_limited_factor(step[i]);
            total += table.values[i];
        }
        for (size_t i = first; i < first + table.states; i++) {
            table.values[i] *= 1 / total;
        }
    }
}
