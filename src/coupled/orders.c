#include "coupled/orders.h"

#include <math.h>
#include <string.h>

#include "base/linalg.h"
#include "independent/source.h"

size_t ub_affordable_order(size_t n) {
    return n <= 8 ? 8 : n <= 16 ? 6 : n <= 128 ? 4 : 2;
}

/* Fills the Cholesky factor of source i's weighted products, with lag 0 moved to the end. Its last
 * row then holds what each further lag explains. */
static bool factor_lags(const ub_evidence *evidence, const double *weights, size_t i, size_t size,
                        double *factor) {
    double gram[UB_TAPS * UB_TAPS];
    ub_weigh_products(ub_own_products(evidence), i, evidence->states, weights, size, gram);
    const double dither = UB_DITHER * ub_dot(evidence->states, weights, evidence->occupancy);
    /* The sums were made in single precision. */
    for (int exponent = -7; exponent < 0; exponent++) {
        for (size_t l = 0; l < size; l++) {
            for (size_t m = 0; m < size; m++) {
                factor[l * size + m] = gram[(l + 1) % size * size + (m + 1) % size];
            }
            factor[l * size + l] += dither + 3 * pow(10, exponent) * factor[l * size + l];
        }
        if (ub_cholesky(size, factor)) {
            return true;
        }
    }
    return false;
}

static void solve_taps(const double *factor, size_t size, size_t order, double *taps) {
    memset(taps + 1, 0, (UB_TAPS - 1) * sizeof *taps);
    for (size_t l = order; l-- > 0;) {
        double sum = -factor[(size - 1) * size + l];
        for (size_t m = l + 1; m < order; m++) {
            sum -= factor[m * size + l] * taps[1 + m];
        }
        taps[1 + l] = sum / factor[l * size + l];
    }
}

bool ub_regress_filters(const ub_evidence *evidence, ub_orders range, bool afresh,
                        ub_coupling *coupling) {
    const size_t size = ub_min(range.most + 1, evidence->lags);
    double samples = 0;
    for (size_t k = 0; k < evidence->states; k++) {
        samples += evidence->occupancy[k];
    }
    bool changed = false;
    double factor[UB_TAPS * UB_TAPS];
    for (size_t i = 0; i < coupling->n; i++) {
        double weights[UNBRAID_MAX_STATES];
        for (size_t k = 0; k < evidence->states; k++) {
            weights[k] = 1 / coupling->covariances[ub_own_entry(coupling, k, i)];
        }
        if (!factor_lags(evidence, weights, i, size, factor)) {
            continue;
        }
        double residual = 0;
        double least_cost = INFINITY;
        double least_residual = samples;
        size_t best = size - 1;
        for (size_t order = size; order-- > range.least;) {
            residual += pow(factor[(size - 1) * size + order], 2);
            const double cost = samples * log(residual) + (double)order * log(samples);
            if (cost < least_cost) {
                least_cost = cost;
                least_residual = residual;
                best = order;
            }
        }
        changed = changed || best != coupling->orders[i];
        if (afresh || best != coupling->orders[i]) {
            coupling->orders[i] = best;
            solve_taps(factor, size, best, coupling->taps + i * UB_TAPS);
            ub_scale_innovation(coupling, i, sqrt(least_residual / samples));
        }
    }
    return changed;
}

unbraid_status ub_choose_orders(ub_job *job, const ub_signal *signal, ub_orders range, bool afresh,
                                ub_coupling *coupling, bool *changed) {
    *changed = false;
    for (size_t seen = 0;;) {
        const size_t order = ub_coupling_order(coupling);
        const size_t most = ub_min(range.most, ub_max(ub_max(range.least, 8), 2 * order + 2));
        if (seen > 0 && (seen >= most || 3 * order < 2 * seen || job->interrupted)) {
            return UNBRAID_OK;
        }
        const ub_evidence shape = {.lags = ub_max(most, order) + 1, .kind = UB_OWN_PRODUCTS};
        ub_arena arena = {0};
        ub_evidence evidence;
        const unbraid_status status =
            ub_gather(job, signal, coupling, shape, SIZE_MAX, &arena, &evidence);
        if (status == UNBRAID_OK) {
            *changed |= ub_regress_filters(&evidence, range, afresh, coupling);
        }
        ub_release(&arena);
        UB_TRY(status);
        seen = ub_max(most, 1);
    }
}

/* Source i's gain in log-likelihood from a filter per state, less BIC's penalty for it. */
static double state_filter_gain(const ub_evidence *evidence, const ub_coupling *coupling, size_t i,
                                double penalty) {
    const size_t size = coupling->orders[i] + 1;
    double factor[UB_TAPS * UB_TAPS];
    double gain = penalty * (double)coupling->orders[i];
    for (size_t k = 0; k < evidence->states; k++) {
        const double samples = evidence->occupancy[k];
        double weights[UNBRAID_MAX_STATES] = {0};
        weights[k] = 1 / coupling->covariances[ub_own_entry(coupling, k, i)];
        gain -= penalty * (double)coupling->orders[i];
        if (samples > 4 * (double)size && factor_lags(evidence, weights, i, size, factor)) {
            gain -= 0.5 * samples * log(pow(factor[size * size - 1], 2) / samples);
        }
    }
    return fmax(gain, 0);
}

unbraid_status ub_weigh_state_filters(ub_job *job, const ub_signal *signal,
                                      const ub_coupling *coupling, double *gain) {
    const double samples = (double)signal->timeline.samples;
    const ub_evidence shape = {.lags = ub_coupling_order(coupling) + 1, .kind = UB_OWN_PRODUCTS};
    ub_arena arena = {0};
    ub_evidence evidence;
    const unbraid_status status =
        ub_gather(job, signal, coupling, shape, SIZE_MAX, &arena, &evidence);
    *gain = 0;
    for (size_t i = 0; status == UNBRAID_OK && i < coupling->n; i++) {
        *gain += state_filter_gain(&evidence, coupling, i, 0.5 * log(samples)) / samples;
    }
    ub_release(&arena);
    return status;
}
