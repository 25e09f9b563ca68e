#include "model/source.h"

#include <math.h>
#include <string.h>

#include "base/linalg.h"
#include "chain/chain.h"

static void copy_if_there(double *to, const double *from, size_t count) {
    if (from != NULL) {
        memcpy(to, from, count * sizeof *to);
    }
}

void ub_source_overlay(const unbraid_source *to, const unbraid_source *from) {
    const size_t states = to->chain.states;
    copy_if_there(to->means, from->means, states);
    copy_if_there(to->variances, from->variances, states);
    copy_if_there(to->chain.initial, from->chain.initial, states);
    copy_if_there(to->chain.transitions, from->chain.transitions, states * states);
}

ub_source_moments ub_moments_of(const unbraid_source *source) {
    const size_t states = source->chain.states;
    double shares[UNBRAID_MAX_STATES];
    ub_chain_stationary(&source->chain, shares);
    const bool onsets = source->onset_means != NULL;
    const double *means = onsets ? source->onset_means : source->means;
    const double *variances = onsets ? source->onset_variances : source->variances;
    ub_source_moments moments = {.mean = ub_dot(states, shares, means),
                                 .within = ub_dot(states, shares, variances),
                                 .geometric = 1};
    for (size_t k = 0; k < states; k++) {
        moments.variance += shares[k] * (variances[k] + pow(means[k] - moments.mean, 2));
        moments.geometric *= pow(variances[k], shares[k]);
    }
    return moments;
}

double ub_source_level(const unbraid_source *source, size_t state) {
    if (source->onset_means != NULL) {
        return source->onset_means[state];
    }
    const double filter = source->order > 0 ? source->filters[state] : 0;
    return filter < 1 ? source->means[state] / (1 - filter) : NAN;
}

void ub_source_transform(const unbraid_source *source, double gain, double offset) {
    for (size_t k = 0; k < source->chain.states; k++) {
        const double filter = source->order > 0 ? source->filters[k] : 0;
        source->means[k] = gain * source->means[k] + (1 - filter) * offset;
        source->variances[k] *= gain * gain;
        if (source->onset_means != NULL) {
            source->onset_means[k] = gain * source->onset_means[k] + offset;
            source->onset_variances[k] *= gain * gain;
        }
    }
}
