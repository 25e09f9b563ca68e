/* Filters and onsets for an appliance on its own meter. */
#include <math.h>

#include "base/statistics.h"
#include "chain/chain.h"
#include "factorial/beam/learn.h"
#include "factorial/beam/meters.h"
#include "factorial/beam/rest.h"

/* Moves the noise into the states, but for what the readings' rounding explains: no state gets
 * sharper than that, or than the sharpest was. Returns the noise that is left. */
static double absorb_noise(const unbraid_model *model, double quiet, const unbraid_source *source) {
    const double power = pow(model->mixing[0], 2);
    double noise = quiet * quiet / 12;
    for (size_t k = 0; k < source->chain.states; k++) {
        source->variances[k] += model->noise_covariance[0] / power;
        noise = fmin(noise, (1 - UB_NOISE_FLOOR) * power * source->variances[k]);
    }
    for (size_t k = 0; k < source->chain.states; k++) {
        source->variances[k] -= noise / power;
    }
    return noise;
}

/* The most nats that any state's filter gains. An appliance is on so seldom that BIC over all
 * states would overlook the one filter that matters. */
static double largest_gain(const unbraid_source *source, double samples) {
    const size_t states = source->chain.states;
    double shares[UNBRAID_MAX_STATES];
    double largest = 0;
    ub_chain_stationary(&source->chain, shares);
    for (size_t k = 0; k < states; k++) {
        const double held = samples * shares[k] * source->chain.transitions[k * (states + 1)];
        largest = fmax(largest, -held / 2 * log(1 - pow(source->filters[k], 2)));
    }
    return largest;
}

unbraid_status ub_try_filters(ub_job *job, const ub_observed *observed, ub_notes *notes,
                              unbraid_model *model) {
    const size_t states = model->source->chain.states;
    ub_total_sizes sizes;
    UB_TRY(ub_measure_total(observed, &sizes, job->error));
    ub_arena *arena = ub_model_arena(model);
    unbraid_source white = ub_source_copy(arena, model->source);
    double noise = arena->failed ? 0 : absorb_noise(model, sizes.quiet, &white);
    unbraid_source filtered = ub_source_copy(arena, &white);
    filtered.order = 1;
    filtered.filters = UB_NEW(arena, states, double);
    filtered.onset_means = UB_COPY(arena, white.means, states, double);
    filtered.onset_variances = UB_COPY(arena, white.variances, states, double);
    if (arena->failed) {
        return UB_NO_MEMORY(job->error);
    }
    const unbraid_source held = {.chain.initial = white.chain.initial};
    const ub_beam_constraints constraints = {
        .observed = observed, .held = &held, .hold_noise = true};
    unbraid_model trials[2] = {*model, *model};
    ub_trace traces[2] = {0};
    for (size_t i = 0; i < 2; i++) {
        trials[i].source = i == 0 ? &white : &filtered;
        trials[i].noise_covariance = &noise;
        UB_TRY(ub_beam_learn(job, &constraints, &trials[i], &traces[i]));
    }
    /* Each state gains a filter, and an onset's mean and variance. One filter alone must pay twice
     * BIC's price, which chance does once in 50,000 states on a week of minutes. */
    const double samples = (double)observed->samples;
    const double price = ub_bic_penalty(3 * states, samples);
    const bool asked = job->settings.order == 1;
    const bool filters = asked || largest_gain(&filtered, samples) > log(samples) ||
                         trials[1].fit.log_likelihood - price > trials[0].fit.log_likelihood;
    if (job->interrupted) {
        model->fit.outcome = UNBRAID_INTERRUPTED;
    } else if (filters || trials[0].fit.log_likelihood > model->fit.log_likelihood + 1) {
        *model->source = *trials[filters].source;
        model->noise_covariance[0] = noise;
        model->fit.log_likelihood = trials[filters].fit.log_likelihood;
        model->fit.algorithm = UNBRAID_ALGORITHM_BEAM;
        ub_trace_record(&traces[filters], model);
    }
    if (model->source->order > 0) {
        ub_note(notes, "Gave each state a filter and an onset%s.", asked ? "" : ", by BIC");
    }
    return UNBRAID_OK;
}
