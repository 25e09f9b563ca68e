#include "independent/guess.h"

#include <math.h>

#include "base/linalg.h"

void ub_guess_draw(const ub_timeline *timeline, const float *innovations, size_t warmup,
                   ub_family family, bool persists, double mean, double variance,
                   ub_guess_sample *sample) {
    const size_t span = ub_min(family == UB_LEVELS ? 1 : persists ? 12 : 3, timeline->steps);
    const size_t places = (timeline->steps - span + 1) * UB_LANES;
    const size_t draws = ub_min(places, UB_GUESS_SAMPLES);
    *sample = (ub_guess_sample){.family = family, .mean = mean, .variance = variance};
    for (size_t i = 0; i < draws; i++) {
        /* Strata are often a multiple of the lanes long, so step through the lanes as well. */
        const size_t first = i * places / draws + i % (places / draws);
        double power = 0;
        double live = 0;
        for (size_t t = first; t < first + span * UB_LANES; t += UB_LANES) {
            if (timeline->age[t] >= (float)warmup) {
                power += (innovations[t] - mean) * (innovations[t] - mean);
                live++;
            }
        }
        if (live > 0) {
            sample->values[sample->count++] =
                family == UB_LEVELS ? innovations[first] : log(power / live + 1e-8 * variance);
        }
    }
    if (sample->count == 0) {
        sample->values[sample->count++] = family == UB_LEVELS ? mean : log(variance);
    }
    ub_sort(sample->count, sample->values);
}

/* Lloyd's algorithm on sorted values, from centres spread over their range: quantiles would miss a
 * level that is seldom visited. */
static void cluster(const ub_guess_sample *sample, size_t states, double *centres, double *spreads,
                    double *shares) {
    const double low = sample->values[sample->count / 200];
    const double high = sample->values[sample->count - 1 - sample->count / 200];
    for (size_t k = 0; k < states; k++) {
        centres[k] = low + (high - low) * ((double)k + 0.5) / (double)states;
    }
    for (size_t round = 0; round < 4; round++) {
        size_t end = 0;
        for (size_t k = 0; k < states; k++) {
            const double border = k + 1 < states ? (centres[k] + centres[k + 1]) / 2 : INFINITY;
            double count = 0;
            double sum = 0;
            double squares = 0;
            for (; end < sample->count && sample->values[end] <= border; end++) {
                const double distance = sample->values[end] - centres[k];
                count++;
                sum += distance;
                squares += distance * distance;
            }
            const double shift = sum / fmax(count, 1);
            centres[k] += shift;
            spreads[k] = count > 1 ? fmax(squares / count - shift * shift, 0) : sample->variance;
            shares[k] = (count + 1) / (double)(sample->count + states);
        }
    }
}

void ub_guess_states(const ub_guess_sample *sample, const ub_source *source) {
    const unbraid_source *own = &source->parameters;
    double centres[UNBRAID_MAX_STATES];
    double spreads[UNBRAID_MAX_STATES];
    cluster(sample, own->chain.states, centres, spreads, own->chain.initial);
    for (size_t k = 0; k < own->chain.states; k++) {
        /* Clusters do not overlap as states do, so they look too narrow. */
        const double level_variance = 1.5 * spreads[k] + 1e-4 * sample->variance;
        own->means[k] = sample->family == UB_LEVELS ? centres[k] : sample->mean;
        own->variances[k] = sample->family == UB_LEVELS ? level_variance : exp(centres[k]);
    }
    ub_make_sticky(&own->chain, own->chain.initial, source->memoryless ? 0 : 0.95);
}
