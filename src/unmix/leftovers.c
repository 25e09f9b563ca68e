#include "unmix/leftovers.h"

#include <math.h>
#include <string.h>

#include "base/linalg.h"
#include "prepare/averaging.h"
#include "unmix/driver.h"
#include "unmix/lag_turns.h"
#include "unmix/leakage.h"

typedef struct {
    ub_arena arena;
    size_t size;
    size_t *members;  /* size: the fit's outputs */
    double *unmixing; /* size x n: their rows, and then those of `white` */
    double *sphere;   /* size x size */
    double *scratch;  /* size x n */
    ub_signal white, both;
    ub_witness witness;
} leftover;

/* Each lane holds a lane of the signal, and then its differences at the same power. */
static void append_differences(const ub_signal *signal, ub_signal *both) {
    const size_t width = ub_timeline_width(&signal->timeline);
    const float *age = signal->timeline.age;
    size_t origins[2 * UB_LANES];
    for (size_t i = 0; i < 2 * UB_LANES; i++) {
        origins[i] = i % UB_LANES;
    }
    both->timeline = ub_timeline_of_stretches(&both->arena, &signal->timeline, origins, 2,
                                              signal->timeline.steps);
    ub_signal_allocate(both, signal->rows);
    if (both->arena.failed) {
        return;
    }
    double power = 0;
    for (size_t row = 0; row < signal->rows; row++) {
        const float *from = ub_signal_row(signal, row);
        const float *before = from - UB_LANES;
        float *to = ub_signal_row(both, row);
        for (size_t t = 0; t < width; t++) {
            to[t] = from[t];
            to[width + t] = age[t] >= 1 ? from[t] - before[t] : 0;
            power += to[width + t] * to[width + t];
        }
    }
    const float gain =
        power > 0 ? (float)sqrt((double)(signal->rows * signal->timeline.samples) / power) : 0;
    for (size_t row = 0; row < signal->rows; row++) {
        for (size_t t = width; t < 2 * width; t++) {
            ub_signal_row(both, row)[t] *= gain;
        }
    }
}

/* Any claim that noise could have made counts as none. */
static bool knows_better(const leftover *self, const ub_linear_fit *fit) {
    double gain = 0;
    for (size_t i = 0; i < self->size; i++) {
        for (size_t j = 0; j < self->size; j++) {
            gain += fmin(fit->leakage[self->members[i] * fit->n + self->members[j]],
                         UB_HOPELESS_LEAKAGE) -
                    fmin(self->witness.leakage[i * self->size + j], UB_HOPELESS_LEAKAGE);
        }
    }
    return gain > 0;
}

/* A turned output leaks to and from the others as the worst of its group did. */
static void take_over(const leftover *self, ub_linear_fit *fit) {
    const size_t n = fit->n;
    const size_t size = self->size;
    const size_t *members = self->members;
    for (size_t other = 0; other < n; other++) {
        double most[2] = {0};
        for (size_t i = 0; i < size; i++) {
            most[0] = fmax(most[0], fit->leakage[members[i] * n + other]);
            most[1] = fmax(most[1], fit->leakage[other * n + members[i]]);
        }
        for (size_t i = 0; i < size; i++) {
            fit->leakage[members[i] * n + other] = most[0];
            fit->leakage[other * n + members[i]] = most[1];
        }
    }
    ub_multiply(UB_NN, size, n, size, self->sphere, self->unmixing, self->scratch);
    ub_multiply(UB_NN, size, n, size, self->witness.unmixing, self->scratch, self->unmixing);
    for (size_t i = 0; i < size; i++) {
        memcpy(fit->unmixing + members[i] * n, self->unmixing + i * n, n * sizeof(double));
        /* The two halves hold the same samples, so their errors may be one and the same. And what a
         * whole fit has failed at is not promised to more than 20 dB. */
        for (size_t j = 0; j < size; j++) {
            fit->leakage[members[i] * n + members[j]] =
                i != j ? 2 * self->witness.leakage[i * size + j] + UB_SETTLED_LEAKAGE : 0;
        }
    }
}

static unbraid_status part(const ub_problem *problem, leftover *self, ub_linear_fit *fit,
                           bool *turned) {
    ub_job *job = problem->job;
    const size_t n = fit->n;
    const size_t size = self->size;
    self->unmixing = UB_NEW(&self->arena, size * n, double);
    self->scratch = UB_NEW(&self->arena, size * n, double);
    self->sphere = UB_NEW(&self->arena, size * size, double);
    self->witness = ub_witness_create(&self->arena, size, false);
    if (self->arena.failed) {
        return UB_NO_MEMORY(job->error);
    }
    for (size_t i = 0; i < size; i++) {
        memcpy(self->unmixing + i * n, fit->unmixing + self->members[i] * n, n * sizeof(double));
    }
    UB_TRY(ub_signal_mix(job, problem->signal, self->unmixing, size, &self->white));
    UB_TRY(ub_signal_whiten(job, &self->white, self->sphere));
    /* A witness is no judge of the slowest sources. */
    const size_t samples = self->white.timeline.samples;
    if (samples == 0 || ub_averaging_span(&self->white, samples) > 1) {
        return UNBRAID_OK;
    }
    append_differences(&self->white, &self->both);
    UB_TRY(self->both.arena.failed ? UB_NO_MEMORY(job->error)
                                   : ub_find_fixed_point(job, &self->both, &self->witness, NULL));
    UB_TRY(ub_turn_by_lags(job, &self->white, &self->witness));
    if (knows_better(self, fit) && !job->interrupted) {
        take_over(self, fit);
        *turned = true;
    }
    return UNBRAID_OK;
}

unbraid_status ub_part_leftovers(const ub_problem *problem, ub_linear_fit *fit) {
    const size_t n = fit->n;
    size_t *groups = UB_NEW(&fit->arena, 2 * n, size_t);
    if (groups == NULL) {
        return UB_NO_MEMORY(problem->job->error);
    }
    ub_find_groups(n, fit->leakage, groups);
    bool turned = false;
    for (size_t first = 0; first < n; first++) {
        leftover self = {.members = groups + n};
        for (size_t i = first; i < n; i++) {
            self.members[self.size] = i;
            self.size += groups[i] == first;
        }
        const unbraid_status status =
            self.size > 1 ? part(problem, &self, fit, &turned) : UNBRAID_OK;
        ub_signal_free(&self.both);
        ub_signal_free(&self.white);
        ub_release(&self.arena);
        UB_TRY(status);
    }
    return turned ? ub_search_groups(problem, problem->signal, UB_SEARCH_FULL, fit, NULL)
                  : UNBRAID_OK;
}
