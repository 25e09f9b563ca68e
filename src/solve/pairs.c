#include "solve/pairs.h"

#include <math.h>

#include "base/linalg.h"
#include "solve/traits.h"

/* An entry of E that is less certain than this (13 dB) was not really estimated. */
static const double HOPELESS_VARIANCE = 0.05;

ub_pairs ub_pairs_create(ub_arena *arena, size_t n, size_t warmup) {
    return (ub_pairs){.lags = warmup + 1,
                      .least_overlap = 0.01,
                      .excess = UB_NEW(arena, n, double),
                      .score_lags = UB_NEW(arena, n * (warmup + 1), double),
                      .source_lags = UB_NEW(arena, n * (warmup + 1), double),
                      .mean_slope = UB_NEW(arena, n, double),
                      .gaussian = UB_NEW(arena, n, bool),
                      .variance = UB_NEW(arena, n, double),
                      .dither = UB_NEW(arena, n * n, double),
                      .doubt = UB_NEW(arena, n * n, double)};
}

double ub_lag_product(size_t lags, const double *a, const double *b) {
    double sum = a[0] * b[0];
    for (size_t lag = 1; lag < lags; lag++) {
        sum += 2 * a[lag] * b[lag];
    }
    return sum;
}

/* Under the model, a gradient's variance is its curvature. Where the model misses structure,
 * the blocks' gradients scatter more. */
static double measure_excess(const ub_sweep *sweep, const ub_unmixing *unmixing, size_t i) {
    const size_t n = unmixing->n;
    const double blocks = (double)sweep->signal->timeline.blocks;
    const double degrees = (blocks - 1) * (double)(n - 1);
    double ratio = 0;
    for (size_t entry = i * n; degrees > 0 && entry < (i + 1) * n; entry++) {
        const double variance = sweep->scatter[entry] - pow(sweep->score_source[entry], 2) / blocks;
        ratio += entry != i * n + i ? variance * blocks /
                                          (unmixing->curvature[entry] * unmixing->samples * degrees)
                                    : 0;
    }
    return degrees > 0 && ub_chi_squared_score(ratio * degrees, degrees) > 2.5 ? ratio - 1 : 0;
}

/* h_ij is the power of source j after source i's filters, weighted by source i's precision: the
 * product of what the spectra give and of how j's power goes along with that precision in time. */
void ub_pairs_measure(const ub_pairs *pairs, const ub_sweep *sweep, const ub_unmixing *unmixing) {
    const size_t n = unmixing->n;
    const size_t lags = pairs->lags;
    for (size_t j = 0; j < n; j++) {
        pairs->variance[j] = fmax(sweep->power[j] / (double)sweep->signal->timeline.samples, 1e-30);
    }
    for (size_t i = 0; i < n; i++) {
        const double *score = pairs->score_lags + i * lags;
        for (size_t j = 0; j < n; j++) {
            const double *source = pairs->source_lags + j * lags;
            /* Single precision leaves the autocorrelation no better than this. */
            const double spectral =
                lags > 1 && source[0] > 0
                    ? fmax(ub_lag_product(lags, score, source) / source[0], 1e-7 * score[0])
                    : score[0];
            const double power =
                pairs->mean_slope[i] > 0
                    ? sweep->slope_power[i * n + j] / unmixing->samples / pairs->mean_slope[i]
                    : pairs->variance[j];
            unmixing->curvature[i * n + j] =
                spectral * fmax(power, pairs->least_overlap * pairs->variance[j]);
        }
        pairs->excess[i] = measure_excess(sweep, unmixing, i);
    }
}

/* The interference that source j leaves in source i, over i's own power. */
static double leakage(const ub_pairs *pairs, const ub_unmixing *unmixing, size_t i, size_t j) {
    const size_t n = unmixing->n;
    const double *h = unmixing->curvature;
    double contrast = h[i * n + j] * h[j * n + i];
    if (pairs->gaussian[i] && pairs->gaussian[j]) {
        /* Such a source has h_ii = 1, so the two share out the error of the estimated spectra. The
         * fit picks the rotation that makes their filters differ most, by chance too. */
        contrast /= h[i * n + i] * h[j * n + j];
        if ((contrast - 1) * unmixing->samples < 32 + 8 * (double)pairs->lags) {
            return INFINITY;
        }
    }
    if (!(contrast > 1)) {
        return INFINITY;
    }
    const double variance = contrast / (contrast - 1) / h[i * n + j] / unmixing->samples;
    return (1 + pairs->excess[i]) * (variance + pairs->doubt[i * n + j]) * pairs->variance[j] /
           pairs->variance[i];
}

static void join(size_t n, size_t *groups, size_t a, size_t b) {
    const size_t kept = ub_min(groups[a], groups[b]);
    const size_t dropped = ub_max(groups[a], groups[b]);
    for (size_t i = 0; kept != dropped && i < n; i++) {
        groups[i] = groups[i] == dropped ? kept : groups[i];
    }
}

void ub_record_leakage(size_t n, const double *leakages, const char *cause, unbraid_model *model,
                       ub_notes *notes) {
    if (n == 1) {
        return;
    }
    double *sir = model->fit.predicted_sir = UB_NEW(ub_model_arena(model), n, double);
    size_t *groups = model->fit.groups = UB_NEW(ub_model_arena(model), n, size_t);
    if (sir == NULL || groups == NULL) {
        return;
    }
    for (size_t i = 0; i < n; i++) {
        groups[i] = i;
    }
    size_t mixed = 0;
    for (size_t i = 0; i < n; i++) {
        double interference = 1e-14; /* single precision */
        bool alone = true;
        for (size_t j = 0; j < n; j++) {
            const double leak = j != i ? leakages[i * n + j] : 0;
            if (leak > HOPELESS_VARIANCE) {
                join(n, groups, i, j);
                alone = false;
            }
            /* At a random angle, the other source is about this much of the stronger one. */
            interference += fmin(leak, 0.27);
        }
        sir[i] = -10 * log10(interference);
        mixed += !alone;
    }
    if (mixed > 0) {
        ub_note(notes,
                "%zu sources cannot be told apart from others in their group: %s. Each is an "
                "arbitrary mixture of its group.",
                ub_max(mixed, 2), cause);
    }
}

void ub_pairs_leakage(const ub_pairs *pairs, const ub_unmixing *unmixing, double *leakages) {
    const size_t n = unmixing->n;
    for (size_t i = 0; i < n * n; i++) {
        leakages[i] = i % (n + 1) != 0 ? leakage(pairs, unmixing, i / n, i % n) : 0;
    }
}

void ub_pairs_predict(const ub_pairs *pairs, const ub_unmixing *unmixing, unbraid_model *model,
                      ub_notes *notes) {
    ub_pairs_leakage(pairs, unmixing, unmixing->scratch);
    ub_record_leakage(unmixing->n, unmixing->scratch, UB_TOO_GAUSSIAN, model, notes);
}
