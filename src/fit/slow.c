#include "fit/slow.h"

#include <math.h>
#include <string.h>

#include "base/linalg.h"
#include "base/statistics.h"
#include "model/assign.h"
#include "prepare/averaging.h"
#include "unmix/driver.h"
#include "unmix/leakage.h"

/* Where the two fits differ, the one that is taken is the wrong one about this often. */
static const double WRONG_SHARE = 0.125;

/* Sensor noise makes a fit of all samples leave about this many times the interference it claims.
 */
static const double FIRST_EXCESS = 3;

/* Matrices are n x n. */
typedef struct {
    ub_arena arena;
    ub_signal means;
    ub_problem problem;
    ub_linear_fit fit;
    double *sphere; /* from the signal's rows to the means' */
    double *gains;  /* of the first fit's outputs (columns) in the second's */
    double *scratch;
    int *match; /* n: the first fit's output for each of the second's */
} averaged;

static unbraid_status match_outputs(const ub_linear_fit *first, averaged *self) {
    const size_t n = first->n;
    unbraid_error *error = self->problem.job->error;
    memcpy(self->gains, self->sphere, n * n * sizeof(double));
    UB_TRY(ub_invert(n, self->gains, error));
    ub_multiply(UB_NN, n, n, n, first->unmixing, self->gains, self->scratch);
    ub_normalise_rows(n, self->scratch);
    UB_TRY(ub_invert(n, self->scratch, error));
    ub_multiply(UB_NN, n, n, n, self->fit.unmixing, self->scratch, self->gains);
    for (size_t i = 0; i < n * n; i++) {
        self->scratch[i] = log(fabs(self->gains[i]) + 1e-30);
    }
    return ub_assign(n, n, self->scratch, self->match, error);
}

/* The first fit is kept if it is the more precise, as on random walks, whose steps the means blur.
 * Only a model of time is believed in that, or the witness if those steps tell. */
static bool prefers_means(const ub_linear_fit *first, bool steps_tell, const averaged *self) {
    const size_t n = first->n;
    bool separates = false;
    double gain = 0;
    for (size_t i = 0; i < n; i++) {
        const double claimed = ub_interference(n, self->fit.leakage, i);
        separates = separates || claimed < UB_HOPELESS_LEAKAGE;
        gain +=
            log((steps_tell ? 1 : FIRST_EXCESS) * ub_interference(n, first->leakage, i) / claimed);
    }
    const bool believed =
        first->approach <= UB_BY_OWN_CHAINS || (first->approach == UB_BY_FIXED_POINT && steps_tell);
    return separates && (!believed || gain > 0);
}

/* Nothing is left to decide between the two fits, so a difference that the other's error does not
 * explain stays in doubt. Where they agree, each vouches for a pair that the other cannot part by
 * itself, such as two tones. */
static void compare_pairs(const ub_linear_fit *first, const averaged *self) {
    const size_t n = first->n;
    const double chance = UB_SUGGESTIVE * UB_SUGGESTIVE;
    for (size_t i = 0; i < n; i++) {
        const size_t match = (size_t)self->match[i];
        const double *gains = self->gains + i * n;
        for (size_t j = 0; j < n; j++) {
            double *leakages[2] = {self->fit.leakage + i * n + j,
                                   first->leakage + match * n + self->match[j]};
            const double claimed[2] = {*leakages[0], *leakages[1]};
            const double apart = j != i ? pow(gains[self->match[j]] / gains[match], 2) : 0;
            for (size_t k = 0; k < 2; k++) {
                const double other = claimed[1 - k];
                *leakages[k] = fmax(fmin(claimed[k], 2 * apart + fmax(other, UB_SETTLED_LEAKAGE)),
                                    WRONG_SHARE * fmin(apart - chance * other, UB_RANDOM_LEAKAGE));
            }
        }
    }
}

static unbraid_status try_means(const ub_problem *problem, averaged *self, ub_linear_fit *fit,
                                ub_choice *choice) {
    ub_job *job = problem->job;
    const size_t n = problem->n;
    self->sphere = UB_NEW(&self->arena, n * n, double);
    self->gains = UB_NEW(&self->arena, n * n, double);
    self->scratch = UB_NEW(&self->arena, n * n, double);
    self->match = UB_NEW(&self->arena, n, int);
    UB_TRY(self->arena.failed
               ? UB_NO_MEMORY(job->error)
               : ub_signal_average(job, problem->signal, choice->span, SIZE_MAX, &self->means));
    UB_TRY(ub_signal_whiten(job, &self->means, self->sphere));
    /* Short segments leave few means, or none. */
    if (2 * choice->span * self->means.timeline.samples <
        ub_signal_held(problem->signal) * UB_LANES) {
        return UNBRAID_OK;
    }
    UB_TRY(ub_problem_of_copy(problem, &self->means, self->sphere, &self->problem));
    self->problem.averaged = true;
    UB_TRY(ub_choose_fit(&self->problem, &self->fit, &(ub_choice){0}));
    if (self->fit.leakage == NULL || job->interrupted) {
        return UNBRAID_OK;
    }
    UB_TRY(match_outputs(fit, self));
    choice->averaged = prefers_means(fit, choice->steps_tell, self);
    compare_pairs(fit, self);
    return choice->averaged ? ub_adopt_copy(problem, &self->fit, self->sphere, fit) : UNBRAID_OK;
}

unbraid_status ub_try_means(const ub_problem *problem, ub_linear_fit *fit, ub_choice *choice) {
    if (choice->span < 2 || fit->leakage == NULL || problem->job->interrupted) {
        return UNBRAID_OK;
    }
    averaged self = {0};
    const unbraid_status status = try_means(problem, &self, fit, choice);
    ub_release(&self.fit.arena);
    ub_problem_free(&self.problem);
    ub_signal_free(&self.means);
    ub_release(&self.arena);
    return status;
}

unbraid_status ub_doubt_trends(const ub_problem *problem, ub_linear_fit *fit, ub_choice *choice) {
    const size_t n = fit->n;
    /* Drift that is no source shows in the outputs, but has no say in the unmixing. */
    const bool drifts =
        choice->misled[UB_SLOW_NUISANCE] || choice->misled[UB_CYCLES] || choice->misled[UB_HUM];
    if (!choice->coloured || choice->steps_tell || drifts || fit->leakage == NULL) {
        return UNBRAID_OK;
    }
    bool *trends = UB_NEW(&fit->arena, n, bool);
    UB_TRY(trends == NULL ? UB_NO_MEMORY(problem->job->error)
                          : ub_find_trends(problem->job, problem->signal, fit->unmixing, trends));
    for (size_t i = 0; i < n * n; i++) {
        if (trends[i / n] && trends[i % n] && i / n != i % n) {
            fit->leakage[i] = fmax(fit->leakage[i], WRONG_SHARE * UB_RANDOM_LEAKAGE);
            choice->trends = true;
        }
    }
    return UNBRAID_OK;
}
