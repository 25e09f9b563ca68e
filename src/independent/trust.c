#include "independent/trust.h"

#include <math.h>

#include "base/linalg.h"
#include "solve/traits.h"

/* Noise biases a pair by at most about 1 / sqrt(h_ij h_ji). Past the first product that is
 * harmless; under the second it can undo the separation. */
static const double SAFE_CONTRAST = 1000;
static const double WEAK_CONTRAST = 40;

/* A filter passes less than this share of a source that leaves its band empty. */
static const double EMPTY_BAND = 0.05;

/* Sensor noise makes the true sources correlated. This much, in nats per sample and source, is
 * about a ratio of signal to noise of 5 dB. */
static const double NOISE_ALLOWANCE = 0.03;

/* How independent an unmixing's outputs are, sample by sample: their score as mixtures. */
static unbraid_status score_densities(ub_job *job, const ub_signal *subset, double *unmixing,
                                      double *score) {
    ub_draft draft = {.timeless = true};
    draft.unmixing = unmixing;
    draft.sources = UB_NEW(&draft.arena, subset->rows, ub_source);
    unbraid_status status =
        draft.arena.failed ? UB_NO_MEMORY(job->error)
                           : ub_draft_choose(job, subset, UB_SIZES_TIMELESS, NULL, &draft, NULL);
    if (status == UNBRAID_OK) {
        status = ub_draft_ascend(job, subset, (ub_loop){0}, &draft);
    }
    *score = draft.score;
    ub_release(&draft.arena);
    return status;
}

unbraid_status ub_time_misleads(ub_job *job, const ub_opening *opening, const ub_draft *draft,
                                bool *misleads) {
    const ub_signal *subset = &opening->subset;
    double scores[2];
    UB_TRY(score_densities(job, subset, draft->unmixing, &scores[0]));
    UB_TRY(score_densities(job, subset, opening->unmixing, &scores[1]));
    const double chance =
        2 * (double)(subset->rows * subset->rows) / (double)subset->timeline.samples;
    *misleads = scores[1] - scores[0] > chance + NOISE_ALLOWANCE * (double)subset->rows;
    return UNBRAID_OK;
}

/* Whether source i's filter leans on a band that j leaves empty, with little else to tell them
 * apart. */
static bool is_exposed(const ub_estimator *estimator, size_t i, size_t j) {
    const ub_pairs *pairs = &estimator->pairs;
    const size_t n = estimator->n;
    const double *curvature = estimator->unmixing.curvature;
    const double *score = pairs->score_lags + i * pairs->lags;
    const double *source = pairs->source_lags + j * pairs->lags;
    return curvature[i * n + j] * curvature[j * n + i] < SAFE_CONTRAST &&
           ub_lag_product(pairs->lags, score, source) < EMPTY_BAND * score[0] * source[0];
}

/* Mixing independent sources makes them more Gaussian; a shared envelope does not depend on it. */
static unbraid_status look_mixed(ub_job *job, const ub_opening *opening, const double *unmixing,
                                 bool *mixed) {
    const size_t n = opening->subset.rows;
    ub_arena arena = {0};
    ub_traits *traits = UB_NEW(&arena, n, ub_traits);
    unbraid_status status = traits != NULL ? UNBRAID_OK : UB_NO_MEMORY(job->error);
    double shapes[2] = {0};
    for (size_t side = 0; side < 2 && status == UNBRAID_OK; side++) {
        status = ub_mixed_traits(job, &opening->subset, side == 0 ? unmixing : opening->unmixing, n,
                                 traits);
        for (size_t i = 0; i < n; i++) {
            shapes[side] += traits[i].shape_test;
        }
    }
    *mixed = shapes[1] > 1.3 * shapes[0];
    ub_release(&arena);
    return status;
}

unbraid_status ub_filters_mislead(ub_job *job, const ub_opening *opening,
                                  const ub_estimator *estimator, bool *mislead) {
    const ub_pairs *pairs = &estimator->pairs;
    const ub_signal *subset = &opening->subset;
    const size_t n = estimator->n;
    size_t exposed = 0;
    size_t alike = 0;
    double allowance = 0; /* nats per sample */

    for (size_t i = 0; i < n; i++) {
        const double *own = pairs->source_lags + i * pairs->lags;
        for (size_t j = 0; j < i; j++) {
            const double *other = pairs->source_lags + j * pairs->lags;
            const double memory =
                fabs(ub_lag_product(pairs->lags, own, other) / (own[0] * other[0]));
            const double noise =
                pairs->score_lags[i * pairs->lags] * pairs->score_lags[j * pairs->lags];
            allowance += (2 + 3 * memory) / (double)subset->timeline.samples + 0.5 / noise;
            alike += estimator->unmixing.curvature[i * n + j] *
                         estimator->unmixing.curvature[j * n + i] <
                     WEAK_CONTRAST;
            exposed += is_exposed(estimator, i, j) && is_exposed(estimator, j, i);
        }
    }
    bool suspect = 8 * exposed >= n * (n - 1);
    if (4 * alike >= n * (n - 1) && !suspect) {
        UB_TRY(look_mixed(job, opening, estimator->unmixing.matrix, &suspect));
    }
    double scores[2] = {0};
    if (suspect) {
        UB_TRY(score_densities(job, subset, estimator->unmixing.matrix, &scores[0]));
        UB_TRY(score_densities(job, subset, opening->unmixing, &scores[1]));
    }
    *mislead = scores[1] - scores[0] > allowance;
    return UNBRAID_OK;
}
