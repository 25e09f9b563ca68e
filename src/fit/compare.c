#include "fit/compare.h"

#include <math.h>
#include <string.h>

#include "base/linalg.h"
#include "base/statistics.h"
#include "unmix/lagged.h"
#include "unmix/leakage.h"

/* A model may leave as much interference as the witness does, which adds this much to their
 * difference. */
static const double TOLERATED = 1;

/* Chance passes this once in a hundred fits, which then cost some dB. A wrong model of time costs
 * the sources. */
static const double REFUTING_SCORE = 2.3;

/* A contrast goes round as cos 4a when two sources are turned by a. So the evidence against a turn
 * grows as (sin 4a / 4)^2, and not as a^2. */
static const double WIDEST_TURN = 1.0 / 16;

/* Lagged correlations this much stronger than the estimate's show who is wrong. */
static const double DISCREDITING_POWER = 10;
static const double DISCREDITING_LOCAL_POWER = 3;

typedef struct {
    ub_arena arena;
    const ub_problem *problem;
    const ub_suspect *suspect;
    const ub_witness *witness;
    /* n x n: the power of each of the estimate's outputs in each of the witness's. */
    double *shares;
    double *covariance;  /* n x n: of the estimate's outputs, in what the witness separates */
    double *variance;    /* n: of the same in the samples */
    double *unexplained; /* n x n: the leakage that the difference shows */
    double *scratch;     /* n x n */
    bool differs;        /* some of it is above 0 */
} comparison;

static unbraid_status relate(const comparison *self) {
    const size_t n = self->problem->n;
    const double *unmixing = self->suspect->unmixing;
    double *scratch = self->scratch;
    ub_multiply(UB_NN, n, n, n, unmixing, self->witness->covariance, scratch);
    ub_multiply(UB_NT, n, n, n, scratch, unmixing, self->covariance);
    for (size_t i = 0; i < n * n; i++) {
        scratch[i] = unmixing[i];
        self->variance[i / n] += scratch[i] * scratch[i];
    }
    UB_TRY(ub_invert(n, scratch, self->problem->job->error));
    ub_multiply(UB_NN, n, n, n, self->witness->unmixing, scratch, self->shares);
    for (size_t i = 0; i < n * n; i++) {
        self->shares[i] *= self->shares[i] * self->variance[i % n];
    }
    return UNBRAID_OK;
}

/* The share of output k that the witness puts into output `match` because they correlate. Sensor
 * noise makes them, and so does leaving out the loudest samples: about 3 deviations loud. */
static double correlation_bias(const comparison *self, size_t match, size_t k) {
    const size_t n = self->problem->n;
    const double *noise = self->suspect->noise;
    double most = 3 * 3 * self->problem->clipped *
                  sqrt(self->covariance[match * n + match] * self->covariance[k * n + k]);
    if (noise != NULL) {
        most += (self->witness->differenced ? 2 : 1) * sqrt(noise[match] * noise[k]);
    }
    const double regression =
        fmin(fabs(self->covariance[match * n + k]), most) / self->covariance[k * n + k];
    return regression * regression * self->variance[k] / self->variance[match];
}

/* How many times its own error the witness's output i differs from the estimate's nearest. */
static double weigh_output(comparison *self, size_t i) {
    const size_t n = self->problem->n;
    double *shares = self->shares + i * n;
    size_t match = 0;
    for (size_t k = 0; k < n; k++) {
        match = shares[k] > shares[match] ? k : match;
    }
    ub_scale(n, 1 / shares[match], shares);
    shares[match] = 0;
    double difference = 0;
    double expected = ub_interference(n, self->witness->leakage, i);
    for (size_t k = 0; k < n; k++) {
        difference += self->suspect->timeless ? fmin(shares[k], WIDEST_TURN) : shares[k];
        expected += k != match ? correlation_bias(self, match, k) : 0;
    }
    /* Chance is at most the square of a suggestive score. */
    const double unexplained = 1 - UB_SUGGESTIVE * UB_SUGGESTIVE * expected / difference;
    if (unexplained > 0) {
        ub_add_scaled(n, unexplained, shares, self->unexplained + match * n);
        self->differs = true;
    }
    return difference / expected;
}

static bool differs_beyond_chance(comparison *self) {
    const size_t n = self->problem->n;
    double sum = 0;
    double outputs = 0;
    for (size_t i = 0; i < n; i++) {
        if (ub_interference(n, self->witness->leakage, i) < 4 * UB_HOPELESS_LEAKAGE) {
            sum += weigh_output(self, i);
            outputs++;
        }
    }
    /* The witness errs by a turn of each pair, which its two outputs share. */
    const double degrees = outputs * ((double)n - (outputs + 1) / 2);
    const double excess = sum / outputs - TOLERATED - self->suspect->tolerated;
    return degrees > 0 && ub_chi_squared_score(excess * degrees, degrees) >
                              (self->suspect->timeless ? UB_SIGNIFICANT : REFUTING_SCORE);
}

static unbraid_status measure_outputs(const comparison *self, const double *unmixing,
                                      ub_lagged *found) {
    const ub_problem *problem = self->problem;
    const size_t n = problem->n;
    memcpy(self->scratch, unmixing, n * n * sizeof *unmixing);
    ub_normalise_rows(n, self->scratch);
    ub_signal outputs;
    unbraid_status status =
        ub_signal_mix(problem->job, &problem->subset, self->scratch, n, &outputs);
    if (status == UNBRAID_OK) {
        status = ub_measure_lagged(problem->job, &outputs, UB_SYMMETRIC_PART, found);
    }
    ub_signal_free(&outputs);
    return status;
}

/* Densities take waves whose periods are related for parts of one wave. Their outputs then
 * correlate with each other's past. So do those of EEG, where the witness is no better than
 * mixtures. */
static unbraid_status test_witness(const comparison *self, bool *credible) {
    ub_lagged own;
    ub_lagged other;
    UB_TRY(measure_outputs(self, self->witness->unmixing, &own));
    UB_TRY(measure_outputs(self, self->suspect->unmixing, &other));
    /* Slow sources that are truly apart correlate within a lane too, but not over all of them. */
    const bool far_more =
        (own.local_power > DISCREDITING_LOCAL_POWER * other.local_power &&
         own.power > other.power) ||
        (own.power > DISCREDITING_POWER * other.power && own.test > UB_SIGNIFICANT);
    *credible = !far_more && !(self->suspect->timeless && own.test > UB_PLAINLY_LAGGED);
    return UNBRAID_OK;
}

static unbraid_status confront(comparison *self, bool *refuted) {
    const size_t n = self->problem->n;
    double *leakage = self->suspect->leakage;
    UB_TRY(self->arena.failed ? UB_NO_MEMORY(self->problem->job->error) : relate(self));
    *refuted = differs_beyond_chance(self) || (leakage != NULL && !self->suspect->cautious &&
                                               ub_is_more_precise(n, self->witness, leakage));
    bool credible = true;
    UB_TRY((*refuted || self->differs) && !self->suspect->outright ? test_witness(self, &credible)
                                                                   : UNBRAID_OK);
    *refuted = *refuted && credible;
    for (size_t i = 0; credible && leakage != NULL && i < n * n; i++) {
        leakage[i] = fmax(leakage[i], self->unexplained[i]);
    }
    return UNBRAID_OK;
}

unbraid_status ub_confront(const ub_problem *problem, const ub_suspect *suspect,
                           const ub_witness *witness, bool *refuted) {
    const size_t n = problem->n;
    comparison self = {.problem = problem, .suspect = suspect, .witness = witness};
    self.shares = UB_NEW(&self.arena, n * n, double);
    self.covariance = UB_NEW(&self.arena, n * n, double);
    self.variance = UB_NEW(&self.arena, n, double);
    self.unexplained = UB_NEW(&self.arena, n * n, double);
    self.scratch = UB_NEW(&self.arena, n * n, double);
    const unbraid_status status = confront(&self, refuted);
    ub_release(&self.arena);
    return status;
}

/* In amplitude, so that neither the best source nor the worst decides alone. A pair that a search
 * of noise could have made as good counts as no better than in the other estimate. */
bool ub_is_more_precise(size_t n, const ub_witness *witness, const double *leakage) {
    const double by_chance = WIDEST_TURN / (UB_SUGGESTIVE * UB_SUGGESTIVE);
    double own = 0;
    double other = 0;
    for (size_t i = 0; i < n; i++) {
        double interference = 0;
        for (size_t j = i * n; j < (i + 1) * n; j++) {
            const double claimed = witness->leakage[j];
            interference +=
                fmin(claimed > by_chance ? fmax(claimed, leakage[j]) : claimed, UB_RANDOM_LEAKAGE);
        }
        own += sqrt(interference);
        other += sqrt(ub_interference(n, leakage, i));
    }
    return M_SQRT2 * own < other;
}
