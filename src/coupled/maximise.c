#include "coupled/maximise.h"

#include <math.h>
#include <string.h>

#include "base/linalg.h"

/* In standard errors. */
static const double TOLERANCE = 0.1;

ub_maximiser ub_maximiser_create(ub_arena *arena, const ub_coupling *coupling, size_t lags,
                                 ub_freedom free, double samples, bool sufficient) {
    const size_t n = coupling->n;
    const size_t entries = coupling->chain.states * ub_coupling_area(coupling);
    ub_maximiser made = {.newton = ub_newton_create(arena, coupling, lags, free, samples),
                         .precisions = UB_NEW(arena, entries, double),
                         .padded = UB_NEW(arena, entries, double),
                         .score_source = UB_NEW(arena, n * n, double),
                         .turn = UB_NEW(arena, n * n, double),
                         .pivots = UB_NEW(arena, n, int)};
    if (sufficient) {
        made.trial = ub_coupling_copy(arena, coupling);
        made.statistics[0] = ub_evidence_create(arena, coupling, lags, UB_ALL_PRODUCTS);
        made.statistics[1] = ub_evidence_create(arena, coupling, lags, UB_ALL_PRODUCTS);
        made.scratch = UB_NEW(arena, ub_max(lags, 2) * lags * n * n, double);
    }
    return made;
}

bool ub_maximiser_aim(ub_maximiser *maximiser, const ub_coupling *coupling,
                      const ub_evidence *evidence, const double *score_source) {
    double log_dets[UNBRAID_MAX_STATES];
    if (!ub_coupling_invert(coupling, maximiser->precisions, log_dets)) {
        return false;
    }
    if (score_source == NULL) {
        ub_derive_scatter(evidence, coupling, maximiser->scratch);
        ub_derive_scores(evidence, coupling, maximiser->precisions, maximiser->scratch,
                         maximiser->score_source);
        score_source = maximiser->score_source;
    }
    ub_pad_scatter(coupling, evidence->occupancy, evidence->scatter, maximiser->padded);
    ub_newton_gradient(&maximiser->newton, coupling, evidence, maximiser->precisions,
                       maximiser->padded, score_source);
    ub_newton_measure(&maximiser->newton,
                      ub_likelihood_quadratic(coupling, evidence, maximiser->precisions));
    return true;
}

/* Sets free covariances to their best, and returns the objective. */
static double evaluate(const ub_maximiser *maximiser, const ub_evidence *statistics,
                       ub_coupling *coupling) {
    const ub_newton *newton = &maximiser->newton;
    const size_t n = coupling->n;
    ub_derive_scatter(statistics, coupling, maximiser->scratch);
    ub_pad_scatter(coupling, statistics->occupancy, statistics->scatter, maximiser->padded);
    if (newton->free.states) {
        ub_update_covariances(coupling, statistics->occupancy, maximiser->padded);
    }
    double log_dets[UNBRAID_MAX_STATES];
    if (!ub_coupling_invert(coupling, maximiser->precisions, log_dets)) {
        return NAN;
    }
    memcpy(newton->scratch, coupling->unmixing, n * n * sizeof(double));
    double objective = newton->samples * ub_log_abs_det(n, newton->scratch, maximiser->pivots);
    objective -= 0.5 * ub_dot(statistics->states * ub_coupling_area(coupling),
                              maximiser->precisions, maximiser->padded);
    for (size_t k = 0; k < statistics->states; k++) {
        objective -= 0.5 * (statistics->occupancy[k] + UB_COVARIANCE_PRIOR) * log_dets[k];
    }
    return objective + (newton->free.states ? ub_unmixing_log_prior(coupling, newton->scratch) : 0);
}

/* Tries the step at falling lengths. */
static bool search(ub_maximiser *maximiser, ub_coupling *coupling, double *objective) {
    for (int halvings = 0; halvings < 8; halvings++) {
        ub_coupling_assign(&maximiser->trial, coupling);
        ub_newton_move(&maximiser->newton, ldexp(1, -halvings), &maximiser->trial, maximiser->turn);
        const ub_evidence moved = maximiser->statistics[1];
        ub_transform_statistics(&maximiser->statistics[0], maximiser->turn, maximiser->scratch,
                                &moved);
        const double found = evaluate(maximiser, &moved, &maximiser->trial);
        if (found >= *objective && isfinite(found)) {
            *objective = found;
            ub_coupling_assign(coupling, &maximiser->trial);
            maximiser->statistics[1] = maximiser->statistics[0];
            maximiser->statistics[0] = moved;
            return true;
        }
    }
    return false;
}

ub_maximum ub_maximise(ub_maximiser *maximiser, const ub_evidence *statistics, size_t steps,
                       ub_coupling *coupling) {
    const double *first = statistics->log_likelihood;
    memmove(maximiser->statistics[0].log_likelihood, first,
            (size_t)(statistics->end - first) * sizeof *first);
    memcpy(maximiser->statistics[1].log_likelihood, maximiser->statistics[0].log_likelihood,
           (size_t)(statistics->products - first) * sizeof *first);
    ub_maximum result = {evaluate(maximiser, &maximiser->statistics[0], coupling), 0};
    for (size_t i = 0;
         i < steps && ub_maximiser_aim(maximiser, coupling, &maximiser->statistics[0], NULL); i++) {
        const double movement = ub_newton_solve(&maximiser->newton);
        result.movement = i == 0 ? movement : result.movement;
        if (!search(maximiser, coupling, &result.objective) || movement < TOLERANCE) {
            break;
        }
    }
    return result;
}
