#include "factorial/method.h"

#include <math.h>

#include "factorial/joint/emissions.h"

/* A sample then takes 5 ms, and a pass fits a laptop's memory. */
static const double MOST_WORK = 1e8;
static const double MOST_BYTES = 4e9;

/* Exact inference is affordable up to so much work a sample, or else a pass. It moves up a budget
 * for a single pass, and another where sources outnumber channels: mean field is poor there. A pass
 * of 1e9 takes 0.05 s, so a fit's hundreds take seconds; the others take 1.5 and 15 s. */
static const struct {
    double sample, pass;
} BUDGETS[] = {
    {.sample = 5e4, .pass = 1e9}, {.sample = 1e6, .pass = 3e10}, {.sample = 1e6, .pass = 3e11}};

static bool is_affordable(ub_cost cost, double samples, bool overcomplete, bool fitting) {
    const size_t budget = (size_t)!fitting + overcomplete;
    const double limit = fmax(BUDGETS[budget].sample, BUDGETS[budget].pass / samples);
    /* A short recording does not pay for the tables of many states. */
    const bool tables_pay =
        !fitting || cost.joint_states <= (overcomplete ? 16 : 4) * fmax(samples, 1000);
    return cost.possible && tables_pay && cost.joint_work <= fmax(limit, cost.mean_field_work);
}

ub_cost ub_cost_of(const ub_observed *observed, const ub_estimate *estimate) {
    const double m = (double)estimate->channels;
    const double n = (double)estimate->sources;
    const double rank = fmin(m, n);
    const double entries = 1 + rank * (rank + 3) / 2;
    const double samples = (double)observed->samples;
    ub_cost cost = {.joint_states = 1};
    for (size_t j = 0; j < estimate->sources; j++) {
        cost.joint_states *= (double)estimate->source[j].states;
    }
    /* Each pattern of missing values has tables of its own, made without vectors. */
    const double tables = 30 * (n + 4) * entries * (double)observed->patterns / samples;
    /* A state takes three products a chain state (to predict, to smooth and to count), two an entry
     * (to emit and to tally), and 30 for its exponential and scaling. */
    cost.joint_work =
        cost.joint_states * (3 * (double)estimate->states + 2 * entries + 30 + tables) + 8 * m * n;
    const double rows = n + 8 + 2 * sqrt(samples);
    const double floats = 9 * entries + n * (1 + rank) + rows + 2 * (double)observed->incomplete;
    cost.joint_bytes = 4 * cost.joint_states * floats;
    cost.mean_field_work =
        10 * (double)estimate->pairs + 150 * (double)estimate->states + (m + n) * (m + 6 * n);
    cost.possible = estimate->sources <= UB_MAX_CHAINS && cost.joint_work <= MOST_WORK &&
                    cost.joint_bytes <= MOST_BYTES;
    cost.suits_fit = is_affordable(cost, samples, n > m, true);
    cost.suits_pass = is_affordable(cost, samples, n > m, false);
    return cost;
}

unbraid_status ub_choose_method(const ub_job *job, const ub_observed *observed,
                                const ub_estimate *estimate, bool fitting, ub_method *method) {
    const ub_cost cost = ub_cost_of(observed, estimate);
    const bool affordable = fitting ? cost.suits_fit : cost.suits_pass;
    unbraid_algorithm algorithm = job->settings.algorithm;
    if (algorithm == UNBRAID_ALGORITHM_AUTO) {
        algorithm = affordable ? UNBRAID_ALGORITHM_EM : UNBRAID_ALGORITHM_MEAN_FIELD;
    }
    *method = (ub_method){.observed = observed,
                          .algorithm = algorithm,
                          .joint = algorithm == UNBRAID_ALGORITHM_EM ||
                                   (affordable && algorithm != UNBRAID_ALGORITHM_MEAN_FIELD),
                          .anneal = job->settings.anneal,
                          .seed = job->settings.seed,
                          .pool = job->pool,
                          .error = job->error};
    if (!method->joint || cost.possible) {
        return UNBRAID_OK;
    }
    return UB_FAIL(job->error, UNBRAID_TOO_LARGE,
                   "exact inference for %zu sources with %.7g joint states needs %.2g operations a "
                   "sample and %.2g GB, where the limits are %d sources, %.0e operations and %.0f "
                   "GB. The algorithm mean-field needs %.2g operations a sample",
                   estimate->sources, cost.joint_states, cost.joint_work, cost.joint_bytes / 1e9,
                   UB_MAX_CHAINS, MOST_WORK, MOST_BYTES / 1e9, cost.mean_field_work);
}
