#include "unmix/orders.h"

#include <math.h>
#include <string.h>

#include "base/linalg.h"
#include "chain/priors.h"
#include "chain/regression.h"
#include "unmix/optimiser.h"

enum { HIGHEST_ORDER = 32, SAMPLES_PER_COEFFICIENT = 40 };

size_t ub_order_limit(const ub_timeline *timeline) {
    size_t limit = ub_min(HIGHEST_ORDER, timeline->samples / SAMPLES_PER_COEFFICIENT);
    /* The warm-ups may take an eighth of the samples. */
    while (limit > 0 && 8 * ub_timeline_live_samples(timeline, limit) < 7 * timeline->samples) {
        limit /= 2;
    }
    return limit;
}

/* One state's regression, about the mean that is best for each filter. */
static void describe_state(const ub_source *wide, ub_source_statistics found, size_t state,
                           ub_regression *own) {
    const size_t width = wide->order;
    const ub_source_coordinates *curvature = found.curvature;
    const double *filter = wide->filters + state * width;
    const double pull = curvature->means > 0 ? found.sums.pull[state] : 0;
    own->samples = found.sums.occupancy[state] + UB_VARIANCE_PRIOR_SAMPLES;
    ub_add_scaled(width * width, curvature->weights[state],
                  curvature->grams + state * width * width, own->gram);
    for (size_t l = 0; l < width; l++) {
        own->target[l] = found.sums.filter_pull[state * width + l] -
                         pull * curvature->lag_means[state * width + l] +
                         ub_dot(width, own->gram + l * width, filter);
    }
    const double misfit = found.sums.misfit[state] - pull * pull / curvature->weights[state];
    own->at_zero = fmax(misfit, UB_DITHER * own->samples) - ub_regression_misfit(own, filter);
}

/* `regressions` holds the states', then the one that they share. */
static void refit_states(const ub_source *wide, ub_source_statistics found,
                         const ub_regression *regressions, const ub_source *chosen) {
    const size_t width = wide->order;
    for (size_t k = 0; k < wide->states; k++) {
        double filter[UNBRAID_MAX_ORDER];
        const double *lag_means = found.curvature->lag_means + k * width;
        ub_regression_solve(&regressions[chosen->shared_filter ? wide->states : k], chosen->order,
                            filter);
        memcpy(chosen->filters + k * chosen->order, filter, chosen->order * sizeof *filter);
        if (found.curvature->means > 0) {
            chosen->means[k] += found.sums.pull[k] / found.curvature->weights[k] +
                                ub_dot(width, lag_means, wide->filters + k * width) -
                                ub_dot(width, lag_means, filter);
        }
        chosen->variances[k] *=
            fmax(ub_regression_misfit(&regressions[k], filter) / regressions[k].samples, UB_DITHER);
    }
}

/* Returns what filters per state would gain over the choice. */
static double choose(const ub_source *wide, ub_source_statistics found, ub_order_range range,
                     ub_regression *regressions, ub_arena *arena, ub_source *chosen) {
    const size_t states = wide->states;
    ub_regression *shared = &regressions[states];
    ub_regression_clear(shared);
    for (size_t k = 0; k < states; k++) {
        ub_regression_clear(&regressions[k]);
        describe_state(wide, found, k, &regressions[k]);
        ub_regression_add(&regressions[k], shared);
        ub_regression_factor(&regressions[k]);
    }
    ub_regression_factor(shared);
    double shared_bic = 0;
    double separate_bic = 0;
    const bool may_differ = states > 1 && range.most_per_state > 0;
    const size_t most_separate = may_differ ? ub_min(range.most, range.most_per_state) : range.most;
    const size_t order = ub_regressions_choose(shared, 1, range.least, range.most, &shared_bic);
    const size_t separate =
        ub_regressions_choose(regressions, states, range.least, most_separate, &separate_bic);
    chosen->shared_filter = !may_differ || separate == 0 || shared_bic >= separate_bic;
    ub_source_set_order(arena, chosen, chosen->shared_filter ? order : separate);
    if (!arena->failed) {
        refit_states(wide, found, regressions, chosen);
    }
    return chosen->shared_filter ? fmax(separate_bic - shared_bic, 0) : 0;
}

static unbraid_status search_orders(const ub_order_search *search, ub_arena *scratch,
                                    ub_arena *arena, ub_group *group, double *state_gain,
                                    unbraid_error *error) {
    ub_group wide = ub_group_copy(scratch, group);
    ub_regression regressions[UNBRAID_MAX_STATES + 1];
    wide.correlations = NULL;
    for (size_t i = 0; i < wide.count && !scratch->failed; i++) {
        ub_source_set_order(scratch, &wide.source[i], search->range.most);
        wide.source[i].shared_filter = false;
    }
    for (size_t k = 0; k <= wide.chain.states; k++) {
        regressions[k] = ub_regression_create(scratch, search->range.most);
    }
    if (scratch->failed) {
        return UB_NO_MEMORY(error);
    }
    ub_optimiser optimiser;
    const ub_score_plan plan = {.pool = search->pool,
                                .group = &wide,
                                .groups = 1,
                                .warmup = search->warmup,
                                .all_products = true};
    UB_TRY(ub_optimiser_begin_groups(&optimiser, scratch, search->rows, plan, error));
    for (size_t i = 0; i < wide.count; i++) {
        *state_gain +=
            choose(&wide.source[i], ub_markov_statistics(optimiser.score, &optimiser.sums, i),
                   search->range, regressions, arena, &group->source[i]);
    }
    return arena->failed ? UB_NO_MEMORY(error) : UNBRAID_OK;
}

unbraid_status ub_choose_orders(const ub_order_search *search, ub_arena *arena, ub_group *group,
                                double *state_gain, unbraid_error *error) {
    ub_arena scratch = {0};
    double gain = 0;
    const unbraid_status status = search_orders(search, &scratch, arena, group, &gain, error);
    ub_release(&scratch);
    if (state_gain != NULL) {
        *state_gain = gain;
    }
    return status;
}
