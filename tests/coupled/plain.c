#include "plain.h"

#include <math.h>
#include <string.h>

/* Gaussian elimination. Returns log |det a|, and leaves b' a^-1 b in *form for symmetric a. */
static double eliminate(size_t n, const double *matrix, double *b, double *form) {
    double a[MOST_PLAIN_SOURCES * MOST_PLAIN_SOURCES];
    memcpy(a, matrix, n * n * sizeof *a);
    double log_det = 0;
    for (size_t i = 0; i < n; i++) {
        log_det += log(fabs(a[i * n + i]));
        *form += b[i] * b[i] / a[i * n + i];
        for (size_t row = i + 1; row < n; row++) {
            const double factor = a[row * n + i] / a[i * n + i];
            b[row] -= factor * b[i];
            for (size_t column = i; column < n; column++) {
                a[row * n + column] -= factor * a[i * n + column];
            }
        }
    }
    return log_det;
}

double plain_emission(const unbraid_model *model, const double *values, size_t t, size_t state) {
    const size_t n = model->sources;
    double innovations[MOST_PLAIN_SOURCES] = {0};
    for (size_t i = 0; i < n; i++) {
        innovations[i] = model->shared_means != NULL ? -model->shared_means[state * n + i] : 0;
        for (size_t lag = 0; lag <= model->source[i].order; lag++) {
            const double tap = lag == 0 ? 1 : -model->source[i].filters[lag - 1];
            for (size_t c = 0; c < n; c++) {
                innovations[i] +=
                    tap * model->unmixing[i * n + c] * (values[(t - lag) * n + c] - model->mean[c]);
            }
        }
    }
    double form = 0;
    double unused = 0;
    const double log_det = eliminate(n, model->covariances + state * n * n, innovations, &form);
    return eliminate(n, model->unmixing, innovations, &unused) -
           (form + log_det + (double)n * log(2 * M_PI)) / 2;
}

double plain_likelihood(const unbraid_model *model, const double *values, size_t samples,
                        size_t warmup, const double *misfits) {
    const unbraid_chain *chain = &model->shared_chain;
    const size_t states = chain->states;
    double predicted[UNBRAID_MAX_STATES];
    memcpy(predicted, chain->initial, states * sizeof *predicted);
    double sum = 0;
    for (size_t t = 0; t < samples; t++) {
        double joint[UNBRAID_MAX_STATES];
        double total = 0;
        for (size_t k = 0; k < states; k++) {
            const double misfit = misfits != NULL ? misfits[k] : 0;
            joint[k] =
                predicted[k] * (t < warmup ? 1 : exp(plain_emission(model, values, t, k) - misfit));
            total += joint[k];
            predicted[k] = 0;
        }
        for (size_t i = 0; i < states; i++) {
            for (size_t j = 0; j < states; j++) {
                predicted[j] += joint[i] / total * chain->transitions[i * states + j];
            }
        }
        sum += log(total);
    }
    return sum;
}
