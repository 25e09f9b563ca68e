#include "chain/priors.h"

#include <math.h>

double ub_variance_log_prior(double variance, double peak) {
    const double ratio = peak / variance;
    return 0.5 * UB_VARIANCE_PRIOR_SAMPLES * (log(ratio) - ratio + 1);
}

void ub_make_sticky(const unbraid_chain *chain, const double *shares, double stay) {
    for (size_t k = 0; k < chain->states; k++) {
        chain->initial[k] = shares != NULL ? shares[k] : 1 / (double)chain->states;
    }
    for (size_t i = 0; i < chain->states; i++) {
        for (size_t j = 0; j < chain->states; j++) {
            chain->transitions[i * chain->states + j] =
                (1 - stay) * chain->initial[j] + (i == j ? stay : 0);
        }
    }
}
