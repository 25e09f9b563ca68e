#include "fit/slow.h"

#include <math.h>
#include <string.h>

#include "base/linalg.h"
#include "base/statistics.h"
#include "model/assign.h"
#include "prepare/averaging.h"
#include "unmix/driver.h"
#include "unmix/leakage.h"

/* Where the two fits differ, that of the means is the wrong one about this often. */
static const double WRONG_SHARE = 0.125;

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

/* Nothing is left to decide between the two fits, so a difference that the first's error does not
 * explain stays in doubt. Where they agree, the first vouches for a pair that the second cannot
 * part by itself, such as two tones. Returns whether the second is to be preferred. */
static bool weigh_fits(const ub_linear_fit *first, const averaged *self) {
    const size_t n = first->n;
    const double chance = UB_SUGGESTIVE * UB_SUGGESTIVE;
    bool separates = false;
    bool differs = false;
    double gain = 0;
    for (size_t i = 0; i < n; i++) {
        const size_t match = (size_t)self->match[i];
        const double *gains = self->gains + i * n;
        double *leakage = self->fit.leakage + i * n;
        const double claimed = ub_interference(n, leakage, 0);
        double difference = 0;
        for (size_t j = 0; j < n; j++) {
            const double other = first->leakage[match * n + (size_t)self->match[j]];
            const double apart = j != i ? pow(gains[self->match[j]] / gains[match], 2) : 0;
            const double vouched = 2 * apart + fmax(other, UB_SETTLED_LEAKAGE);
            leakage[j] = fmax(fmin(leakage[j], vouched),
                              WRONG_SHARE * fmin(apart - chance * other, UB_RANDOM_LEAKAGE));
            difference += apart;
        }
        separates = separates || claimed < UB_HOPELESS_LEAKAGE;
        differs = differs || difference > chance * claimed;
        gain += log(ub_interference(n, first->leakage, match) / claimed);
    }
    return separates && (first->approach > UB_BY_OWN_CHAINS || differs || gain > 0);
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
               : ub_signal_average(job, problem->signal, choice->span, &self->means));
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
    choice->averaged = weigh_fits(fit, self);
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
