/* Scoring a separation against the truth. */
#include <math.h>
#include <string.h>

#include "base/linalg.h"
#include "base/memory.h"
#include "model/assign.h"
#include "model/filtered.h"
#include "model/tallies.h"

enum { LABELS = UNBRAID_MAX_STATES, TABLE = LABELS * LABELS };

/* About what double precision can resolve. */
#define CEILING_DB 150.0

typedef struct {
    const unbraid_separation *truth;
    const unbraid_separation *result;
    size_t n; /* true sources */
    size_t estimates;
    size_t both;          /* n + estimates */
    double *moments;      /* both x both: covariances times the sample count, true sources first */
    double *power;        /* estimates x n: the share of each true source in each estimate */
    double *together;     /* true state x estimated state x n: counts; NULL without states */
    ub_filtered filtered; /* used with more than one tap */
    ub_arena arena;
    unbraid_error *error;
} scorer;

static double decibels(double power, double rest) {
    return power > 0 ? fmin(fmax(10 * log10(power / fmax(rest, 0)), -CEILING_DB), CEILING_DB)
                     : -CEILING_DB;
}

static double moment(const scorer *self, size_t i, size_t j) {
    return self->moments[i * self->both + j];
}

/* Whether the result's sources are a matrix away from the true ones, and both models say which. */
static bool matrices_apply(const scorer *self) {
    const unbraid_model *truth = self->truth->model;
    const unbraid_model *result = self->result->model;
    return truth != NULL && result != NULL && truth->mixing != NULL && result->mixing != NULL &&
           result->unmixing != NULL && truth->channels == result->channels &&
           truth->sources == self->n && result->sources == self->estimates &&
           (result->kind != UNBRAID_MODEL_FACTORIAL ||
            ub_max(self->n, self->estimates) <= result->channels);
}

/* `gains` (estimates x n) takes the true sources to the estimates. */
static unbraid_status gains_from_matrices(scorer *self, double *gains) {
    const unbraid_model *result = self->result->model;
    const size_t m = result->channels;
    double *unmixing = UB_COPY(&self->arena, result->unmixing, self->estimates * m, double);
    if (unmixing == NULL) {
        return UB_NO_MEMORY(self->error);
    }
    if (result->kind == UNBRAID_MODEL_FACTORIAL) {
        UB_TRY(ub_pseudo_inverse(m, self->estimates, result->mixing, unmixing, self->error));
    }
    ub_multiply(UB_NN, self->estimates, self->n, m, unmixing, self->truth->model->mixing, gains);
    return UNBRAID_OK;
}

static unbraid_status gains_from_regression(scorer *self, double *gains) {
    const size_t n = self->n;
    double *factor = UB_NEW(&self->arena, n * n, double);
    if (factor == NULL) {
        return UB_NO_MEMORY(self->error);
    }
    for (size_t i = 0; i < self->both; i++) {
        double *row = i < n ? factor + i * n : gains + (i - n) * n;
        memcpy(row, self->moments + i * self->both, n * sizeof *row);
    }
    if (!ub_cholesky(n, factor)) {
        return UB_FAIL(self->error, UNBRAID_BAD_DATA,
                       "a true source is constant, or a mixture of the others");
    }
    ub_cholesky_solve(n, factor, self->estimates, gains);
    return UNBRAID_OK;
}

static unbraid_status measure_power(scorer *self) {
    const size_t n = self->n;
    self->power = UB_NEW(&self->arena, self->estimates * n, double);
    if (self->power == NULL) {
        return UB_NO_MEMORY(self->error);
    }
    UB_TRY(matrices_apply(self) ? gains_from_matrices(self, self->power)
                                : gains_from_regression(self, self->power));
    for (size_t j = 0; j < self->estimates; j++) {
        double *row = self->power + j * n;
        double total = 0;
        for (size_t i = 0; i < n; i++) {
            row[i] *= row[i] * moment(self, i, i);
            total += row[i];
        }
        for (size_t i = 0; total > 0 && i < n; i++) {
            row[i] /= total;
        }
    }
    return UNBRAID_OK;
}

/* The sum of a row or column, without entry `skip`. */
static double sum_without(const double *values, size_t count, size_t stride, size_t skip) {
    double sum = 0;
    for (size_t i = 0; i < count; i++) {
        sum += i == skip ? 0 : values[i * stride];
    }
    return sum;
}

/* What the other entries add to the largest, relative to it. */
static double spread(const double *values, size_t count, size_t stride) {
    size_t largest = 0;
    for (size_t i = 1; i < count; i++) {
        largest = values[i * stride] > values[largest * stride] ? i : largest;
    }
    return sum_without(values, count, stride, largest) / values[largest * stride];
}

static double performance_index(const scorer *self) {
    if (self->estimates != self->n || self->power == NULL) {
        return NAN;
    }
    double sum = 0;
    for (size_t i = 0; i < self->n; i++) {
        sum += spread(self->power + i * self->n, self->n, 1) +
               spread(self->power + i, self->n, self->n);
    }
    return isnan(sum) ? NAN : decibels(sum, 2);
}

static unbraid_status state_accuracy(const scorer *self, size_t source, double *accuracy) {
    double together[TABLE];
    double known = 0;
    for (size_t cell = 0; cell < TABLE; cell++) {
        together[cell] = self->together[cell * self->n + source];
        known += together[cell];
    }
    int label_of[LABELS];
    UB_TRY(ub_assign(LABELS, LABELS, together, label_of, self->error));
    double right = 0;
    for (size_t k = 0; k < LABELS; k++) {
        right += together[k * LABELS + label_of[k]];
    }
    *accuracy = known > 0 ? right / known : NAN;
    return UNBRAID_OK;
}

static double signal_to_distortion(const scorer *self, size_t source, size_t estimate) {
    const size_t j = self->n + estimate;
    const double cross = moment(self, source, j);
    const double explained = self->filtered.taps > 1
                                 ? self->filtered.by_one[source * self->estimates + estimate]
                                 : cross / moment(self, source, source) * cross;
    return decibels(explained, moment(self, j, j) - explained);
}

static double signal_to_interference(const scorer *self, size_t source, size_t estimate) {
    if (self->filtered.taps > 1) {
        const double own = self->filtered.by_one[source * self->estimates + estimate];
        return decibels(own, self->filtered.by_all[estimate] - own);
    }
    const double *power = self->power + estimate * self->n;
    return decibels(power[source], sum_without(power, self->n, 1, source));
}

static unbraid_status score_pair(const scorer *self, size_t source, size_t estimate,
                                 unbraid_match *match) {
    match->sign = moment(self, source, self->n + estimate) < 0 ? -1 : 1;
    match->quality.sir = signal_to_interference(self, source, estimate);
    match->quality.sdr = signal_to_distortion(self, source, estimate);
    if (self->together == NULL) {
        return UNBRAID_OK;
    }
    return state_accuracy(self, source, &match->quality.state_accuracy);
}

static unbraid_status score(scorer *self, ub_job *job, unbraid_scores *scores,
                            unbraid_match *matches) {
    double *centre = UB_NEW(&self->arena, self->both, double);
    self->moments = UB_NEW(&self->arena, self->both * self->both, double);
    if (self->arena.failed) {
        return UB_NO_MEMORY(self->error);
    }
    UB_TRY(ub_tally_moments(job, &self->truth->sources, &self->result->sources, centre,
                            self->moments));
    self->filtered.centre = centre;
    UB_TRY(self->filtered.taps > 1 ? ub_project_filtered(&self->arena, &self->filtered, self->error)
                                   : measure_power(self));
    double *sdr = UB_NEW(&self->arena, self->n * self->estimates, double);
    int *estimate_of = UB_NEW(&self->arena, self->n, int);
    if (self->arena.failed) {
        return UB_NO_MEMORY(self->error);
    }
    for (size_t i = 0; i < self->n * self->estimates; i++) {
        sdr[i] = signal_to_distortion(self, i / self->estimates, i % self->estimates);
    }
    UB_TRY(ub_assign(self->n, self->estimates, sdr, estimate_of, self->error));
    if (self->truth->states != NULL && self->result->states != NULL) {
        self->together = UB_NEW(&self->arena, self->n * TABLE, double);
        UB_TRY(self->together != NULL
                   ? ub_tally_states(job, self->truth, self->result, estimate_of, self->together)
                   : UB_NO_MEMORY(self->error));
    }
    *scores = (unbraid_scores){.index = performance_index(self),
                               .matched = ub_min(self->n, self->estimates)};
    for (size_t i = 0; i < self->n; i++) {
        unbraid_match match = {estimate_of[i], 1, {.sir = NAN, .sdr = NAN, .state_accuracy = NAN}};
        if (match.estimate >= 0) {
            UB_TRY(score_pair(self, i, (size_t)match.estimate, &match));
            scores->mean.sir += match.quality.sir;
            scores->mean.sdr += match.quality.sdr;
            scores->mean.state_accuracy += match.quality.state_accuracy;
        }
        if (matches != NULL) {
            matches[i] = match;
        }
    }
    scores->mean.sir /= (double)scores->matched;
    scores->mean.sdr /= (double)scores->matched;
    scores->mean.state_accuracy /= (double)scores->matched;
    return UNBRAID_OK;
}

static unbraid_status check_side(const unbraid_separation *side, const char *name,
                                 unbraid_error *error) {
    UB_TRY(ub_data_check(&side->sources, error));
    if (side->states != NULL && side->chains != 1 && side->chains != side->sources.channels) {
        return UB_FAIL(error, UNBRAID_BAD_DATA, "the %s has %zu sources, but states for %zu", name,
                       side->sources.channels, side->chains);
    }
    return UNBRAID_OK;
}

/* BSS Eval's usual length. */
static size_t taps_of(const unbraid_separation *truth, const unbraid_separation *result) {
    const bool convolutive = (truth->model != NULL && truth->model->room != NULL) ||
                             (result->model != NULL && result->model->room != NULL);
    return result->taps > 0 ? result->taps : convolutive ? 512 : 1;
}

unbraid_status unbraid_score(const unbraid_separation *truth, const unbraid_separation *result,
                             unbraid_scores *scores, unbraid_match *matches, unbraid_error *error) {
    UB_TRY(check_side(truth, "truth", error));
    UB_TRY(check_side(result, "result", error));
    if (truth->sources.samples != result->sources.samples) {
        return UB_FAIL(error, UNBRAID_BAD_DATA, "the truth has %zu samples, and the result %zu",
                       truth->sources.samples, result->sources.samples);
    }
    const size_t n = truth->sources.channels;
    const size_t estimates = result->sources.channels;
    ub_watch watches[2];
    unbraid_separation sides[2] = {*truth, *result};
    sides[0].sources = *ub_watch_data(&watches[0], &truth->sources);
    sides[1].sources = *ub_watch_data(&watches[1], &result->sources);
    scorer self = {&sides[0], &sides[1], n, estimates, n + estimates, .error = error};
    self.filtered =
        (ub_filtered){&sides[0].sources, &sides[1].sources, .taps = taps_of(truth, result)};
    ub_job job;
    UB_TRY(ub_job_begin(&job, result->settings, error));
    const unbraid_status status = score(&self, &job, scores, matches);
    ub_job_end(&job);
    ub_release(&self.arena);
    return ub_watch_result(&watches[0], ub_watch_result(&watches[1], status, error), error);
}
