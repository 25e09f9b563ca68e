/* A state that is mistaken is mistaken for a whole stay, so the doubts of the samples are added up
 * as if they all went one way. */
#include "factorial/shares.h"

#include <math.h>

#include "base/order.h"

/* The posterior that a range leaves out on each side. */
static const double TAIL = 0.05;

/* False if the source has no levels. */
static bool add_range(const unbraid_model *model, size_t j, const ub_observed *observed,
                      const float *posteriors, unbraid_share *share) {
    const size_t states = model->source[j].chain.states;
    const size_t columns = unbraid_model_states(model);
    double levels[UNBRAID_MAX_STATES];
    size_t order[UNBRAID_MAX_STATES];
    for (size_t k = 0; k < states; k++) {
        levels[k] = model->mixing[j] * ub_source_level(&model->source[j], k);
        if (isnan(levels[k])) {
            return false;
        }
    }
    ub_rank_by(states, levels, order);
    for (size_t t = 0; t < observed->samples; t++, posteriors += columns) {
        double mean = 0;
        double below = 0;
        double low = 0;
        double high = 0;
        for (size_t i = 0; i < states && !ub_observed_bridged(observed, t); i++) {
            low = below < TAIL ? levels[order[i]] : low;
            high = below < 1 - TAIL ? levels[order[i]] : high;
            below += posteriors[order[i]];
            mean += posteriors[order[i]] * levels[order[i]];
        }
        share->least += fmin(low - mean, 0);
        share->most += fmax(high - mean, 0);
    }
    return true;
}

void ub_find_shares(const unbraid_model *model, const ub_observed *observed, ub_decoded decoded,
                    unbraid_share *shares) {
    const size_t n = model->sources;
    double less = 0;
    double more = 0;
    for (size_t j = 0, first = 0; j < n; first += model->source[j++].chain.states) {
        double sum = 0;
        for (size_t t = 0; t < observed->samples; t++) {
            sum += ub_observed_bridged(observed, t) ? 0
                                                    : model->mixing[j] * decoded.sources[t * n + j];
        }
        shares[j] = (unbraid_share){.sum = sum,
                                    .least = sum,
                                    .most = sum,
                                    .samples = observed->samples - observed->bridged};
        if (add_range(model, j, observed, decoded.posteriors + first, &shares[j])) {
            less += sum - shares[j].least;
            more += shares[j].most - sum;
        } else {
            shares[j].least = NAN;
        }
    }
    /* A source without levels is what the others leave. */
    for (size_t j = 0; j < n; j++) {
        if (isnan(shares[j].least)) {
            shares[j].least = shares[j].sum - more;
            shares[j].most = shares[j].sum + less;
        }
        if (model->source[j].never_negative && model->mixing[j] > 0) {
            shares[j].least = fmax(shares[j].least, 0);
        }
    }
}
