/* Sources that the user describes in an init. */
#include <math.h>
#include <string.h>

#include "base/linalg.h"
#include "chain/chain.h"
#include "independent/guess.h"
#include "independent/stage.h"
#include "solve/traits.h"

static bool is_complete(const unbraid_source *source) {
    return source->chain.states > 0 && source->chain.transitions != NULL && source->means != NULL &&
           source->variances != NULL && (source->order == 0 || source->filters != NULL);
}

static ub_source adopt(ub_arena *arena, const unbraid_source *given) {
    const size_t states = given->chain.states;
    ub_source source = {.parameters = ub_source_copy(arena, given), .memoryless = true};
    unbraid_source *own = &source.parameters;
    own->shared_filter = given->shared_filter || given->order == 0;
    own->filters = own->filters != NULL ? own->filters : UB_NEW(arena, 1, double);
    own->chain.initial =
        own->chain.initial != NULL ? own->chain.initial : UB_NEW(arena, states, double);
    if (arena->failed) {
        return source;
    }
    double shares[UNBRAID_MAX_STATES];
    ub_chain_stationary(&given->chain, shares);
    for (size_t i = 0; i < states * states; i++) {
        own->chain.initial[i % states] =
            given->chain.initial != NULL ? given->chain.initial[i % states] : shares[i % states];
        source.memoryless &=
            fabs(own->chain.transitions[i] - own->chain.initial[i % states]) < 1e-12;
    }
    source.typical_variance = ub_dot(states, shares, given->variances);
    return source;
}

/* The chain was added after the separation, and will be again. */
static void forget_time(ub_source *source) {
    const unbraid_chain *chain = &source->parameters.chain;
    ub_chain_stationary(chain, chain->initial);
    ub_make_sticky(chain, chain->initial, 0);
    source->memoryless = true;
}

/* The variance that a source's model implies, from the response of its mean filter. */
static double implied_variance(const unbraid_source *source) {
    enum { STEPS = 2048 };
    const size_t states = source->chain.states;
    double shares[UNBRAID_MAX_STATES];
    double filter[UNBRAID_MAX_ORDER] = {0};
    ub_chain_stationary(&source->chain, shares);
    const double mean = ub_dot(states, shares, source->means);
    double innovation = 0;
    for (size_t k = 0; k < states; k++) {
        innovation += shares[k] * (source->variances[k] + pow(source->means[k] - mean, 2));
        ub_add_scaled(source->order, shares[k], source->filters + k * source->order, filter);
    }
    double response[STEPS] = {1};
    double gain = 1;
    for (size_t t = 1; t < STEPS && gain < 1e8; t++) {
        for (size_t l = 0; l < ub_min(source->order, t); l++) {
            response[t] += filter[l] * response[t - 1 - l];
        }
        gain += response[t] * response[t];
    }
    return innovation * gain;
}

/* The log-likelihood of a row of unit variance under a source, once scaled by `scale`. */
static unbraid_status weigh_match(const ub_signal *row, const ub_source *source, double scale,
                                  double *score, unbraid_error *error) {
    const ub_estimation estimation = {.signal = row,
                                      .sources = source,
                                      .unmixing = &scale,
                                      .warmup = source->parameters.order,
                                      .fixed_sources = true,
                                      .memory = 1};
    ub_estimator estimator;
    const unbraid_status status = ub_estimator_begin(&estimator, &estimation, error);
    *score = estimator.lbfgs.objective / estimator.samples;
    ub_estimator_free(&estimator);
    return status;
}

/* Gives each described source in turn the row, with the sign, that it explains best. A row's score
 * counts against that of a Gaussian, which is the same for all. */
static unbraid_status match_rows(ub_job *job, const ub_signal *rows, const bool *kept,
                                 ub_draft *draft) {
    const size_t n = rows->rows;
    size_t *origin = UB_NEW(&draft->arena, n, size_t);
    double *before = UB_COPY(&draft->arena, draft->unmixing, n * n, double);
    double *scales = UB_NEW(&draft->arena, n, double);
    if (draft->arena.failed) {
        return UB_NO_MEMORY(job->error);
    }
    bool *taken = UB_NEW(&draft->arena, n, bool);
    for (size_t round = 0; taken != NULL && round < 2 * n; round++) {
        const size_t i = round < n ? round : round - n;
        if (kept[i] != (round < n)) {
            continue;
        }
        const double deviation =
            kept[i] ? sqrt(implied_variance(&draft->sources[i].parameters)) : 1;
        double best = -INFINITY;
        for (size_t j = 0; j < 2 * n; j++) {
            const ub_signal row = ub_signal_view(rows, j / 2, 1);
            const double scale = j % 2 == 0 ? deviation : -deviation;
            double score = 0;
            if (!taken[j / 2] && kept[i]) {
                UB_TRY(weigh_match(&row, &draft->sources[i], scale, &score, job->error));
            }
            if (!taken[j / 2] && score > best) {
                best = score;
                origin[i] = j / 2;
                scales[i] = scale;
            }
        }
        taken[origin[i]] = true;
        memcpy(draft->unmixing + i * n, before + origin[i] * n, n * sizeof *before);
        ub_scale(n, scales[i], draft->unmixing + i * n);
    }
    return draft->arena.failed ? UB_NO_MEMORY(job->error) : UNBRAID_OK;
}

unbraid_status ub_draft_adopt(ub_job *job, const ub_prepared *prepared, const ub_signal *subset,
                              ub_draft *draft, bool *kept) {
    const unbraid_model *init = job->settings.init;
    const bool fixed = job->settings.fix & UNBRAID_FIX_SOURCES;

    const bool usable = ub_given_sources(&job->settings) != NULL;
    bool any = false;
    for (size_t i = 0; i < subset->rows; i++) {
        kept[i] = usable && is_complete(&init->source[i]);
        any = any || kept[i];
        if (kept[i]) {
            draft->sources[i] = adopt(&draft->arena, &init->source[i]);
            if (draft->timeless && !fixed && job->settings.iterations != 0 &&
                !draft->arena.failed) {
                forget_time(&draft->sources[i]);
            }
        } else if (fixed) {
            return UB_FAIL(job->error, UNBRAID_BAD_MODEL,
                           "sources[%zu] needs transitions, means and variances to be fixed", i);
        }
    }
    if (draft->arena.failed) {
        return UB_NO_MEMORY(job->error);
    }
    for (size_t i = 0; any && i < subset->rows; i++) {
        if (kept[i] && !fixed) {
            draft->sources[i].dither =
                UB_DITHER *
                (prepared->given
                     ? ub_row_traits(&subset->timeline, ub_signal_row(subset, i), 0).variance
                     : implied_variance(&draft->sources[i].parameters));
        }
    }
    if (!any || prepared->given) {
        return UNBRAID_OK;
    }
    ub_signal rows;
    unbraid_status status = ub_signal_mix(job, subset, draft->unmixing, subset->rows, &rows);
    if (status == UNBRAID_OK) {
        status = match_rows(job, &rows, kept, draft);
    }
    ub_signal_free(&rows);
    return status;
}
