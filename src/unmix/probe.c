#include "unmix/probe.h"

#include <math.h>
#include <string.h>

#include "base/random.h"

/* Longer turns of one pair would disturb the answer of the others. */
static const double LONGEST_TURN = 0.05;

/* The answer scatters, so only what lies beyond this factor is believed. */
static const double SLACK = 1.3;

void ub_probe_curvature(ub_optimiser *optimiser, const double *leakage, double *step) {
    const ub_pairs *pairs = optimiser->score->pairs;
    const ub_lbfgs *lbfgs = &optimiser->lbfgs;
    const size_t n = pairs->n;
    ub_random random = ub_random_stream(0, 0);
    memset(step, 0, lbfgs->size * sizeof *step);
    for (size_t i = 0; i < n; i++) {
        for (size_t j = 0; j < i; j++) {
            const double sign = ub_uniform(&random) < 0.5 ? 1 : -1;
            const double units = sqrt(pairs->variance[i] / pairs->variance[j]);
            const double forward = sqrt(leakage[i * n + j]);
            const double backward = sqrt(leakage[j * n + i]);
            if (isfinite(forward + backward)) {
                const double length = sign * fmin(1, LONGEST_TURN / fmax(forward, backward));
                step[i * n + j] = length * forward * units;
                step[j * n + i] = -length * backward / units;
            }
        }
    }
    ub_optimiser_try(optimiser, step);
    for (size_t i = 0; i < n; i++) {
        for (size_t j = 0; j < i; j++) {
            const size_t ij = i * n + j;
            const size_t ji = j * n + i;
            const double own =
                pairs->assured[ij] * step[ij] * step[ij] + pairs->assured[ji] * step[ji] * step[ji];
            const double shared = 2 * step[ij] * step[ji];
            const double found = ((lbfgs->gradient[ij] - lbfgs->trial_gradient[ij]) * step[ij] +
                                  (lbfgs->gradient[ji] - lbfgs->trial_gradient[ji]) * step[ji]) /
                                 pairs->samples;
            if (own + shared > 0) {
                /* A shortfall counts twice: the scores scatter as much as before. */
                const double shortfall = fmin(fmax(SLACK * found / (own + shared), 0), 1);
                const double believed =
                    fmax(shortfall * shortfall * (own + shared), found / SLACK * shortfall);
                const double factor = fmax(believed - shared, 0) / own;
                pairs->assured[ij] *= factor;
                pairs->assured[ji] *= factor;
            }
        }
    }
}
