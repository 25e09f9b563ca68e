#include "fit/robust.h"

#include <math.h>
#include <string.h>

#include "base/linalg.h"
#include "base/statistics.h"
#include "fit/compare.h"
#include "prepare/averaging.h"
#include "prepare/traits.h"
#include "unmix/driver.h"
#include "unmix/lagged.h"
#include "unmix/leakage.h"

/* With fewer, even Laplace sources stay under 17 dB, which refutes nothing. */
enum { LEAST_SAMPLES_PER_SOURCE = 50 };

/* A copy's noise is neither white nor steady, so its fit can err by 7 dB more than it says. */
static const double TOLERATED_EXCESS = 4;

/* Half a uniform density's. Levelling takes less than this off a Gaussian's. */
static const double FLAT_KURTOSIS = -0.6;

/* The most that sensor noise is expected to be of a source that can be found at all. */
static const double EMPTY = 0.2;

/* What a copy's filter leaves of white noise has less memory than this: see ub_traits. */
static const double WHITE_MEMORY = 1.5;

/* A copy that needs this much more gain from the sensors than the signal does has lost a direction.
 */
static const double LOST_DIRECTION = 1000;

/* A copy without the nuisance. Matrices are n x n. */
typedef struct {
    ub_arena arena;
    ub_nuisance nuisance;
    ub_signal copy;
    ub_problem problem; /* of no sources, if the copy cannot stand in for the signal */
    double *sphere;     /* from the signal's rows to the copy's */
    double *suspect;    /* the first fit's unmixing, of the copy and to unit outputs */
    double *left;       /* n: the share of its power that each such output has kept */
    double *shares;     /* see find_shares */
    bool *noise;        /* n: the copy's source looks like sensor noise */
    double *scratch;
    ub_witness witness;
    bool lacking;  /* the copy has lost a source */
    bool confirms; /* its fit tells all sources apart, and as the first fit does */
} trial;

/* Such a nuisance adds to the sources, and could be one of them. */
static bool is_additive(ub_nuisance nuisance) {
    return nuisance == UB_OUTLIERS || ub_is_periodic(nuisance) || nuisance == UB_SLOW_NUISANCE;
}

static unbraid_status open_trial(const ub_problem *problem, const ub_signal *signal,
                                 const ub_linear_fit *fit, trial *self) {
    const size_t n = problem->n;
    self->sphere = UB_NEW(&self->arena, n * n, double);
    self->suspect = UB_NEW(&self->arena, n * n, double);
    self->left = UB_NEW(&self->arena, n, double);
    self->witness = ub_witness_create(&self->arena, n, false);
    self->shares = UB_NEW(&self->arena, n * n, double);
    self->noise = UB_NEW(&self->arena, n, bool);
    double *inverse = self->scratch = UB_NEW(&self->arena, n * n, double);
    UB_TRY(self->arena.failed ? UB_NO_MEMORY(problem->job->error)
                              : ub_remove_nuisance(problem->job, signal, self->nuisance,
                                                   &self->copy, self->sphere));
    memcpy(inverse, self->sphere, n * n * sizeof *inverse);
    UB_TRY(ub_invert(n, inverse, problem->job->error));
    ub_multiply(UB_NN, n, n, n, fit->unmixing, inverse, self->suspect);
    for (size_t i = 0; i < n * n; i += n) {
        self->left[i / n] = ub_dot(n, self->suspect + i, self->suspect + i) /
                            ub_dot(n, fit->unmixing + i, fit->unmixing + i);
    }
    ub_normalise_rows(n, self->suspect);
    return self->copy.timeline.samples < LEAST_SAMPLES_PER_SOURCE * n
               ? UNBRAID_OK
               : ub_problem_of_copy(problem, &self->copy, self->sphere, &self->problem);
}

static void close_trial(trial *self) {
    ub_problem_free(&self->problem);
    ub_signal_free(&self->copy);
    ub_release(&self->arena);
}

/* Lines show only in samples that follow each other, which the subset's do not. */
static unbraid_status take_part(const ub_problem *problem, ub_nuisance nuisance, size_t samples,
                                ub_signal *part) {
    if (ub_is_periodic(nuisance)) {
        return ub_signal_average(problem->job, problem->signal, 1, samples, part);
    }
    *part = ub_signal_start(&problem->subset, samples);
    return part->arena.failed ? UB_NO_MEMORY(problem->job->error) : UNBRAID_OK;
}

static bool is_hopeless(const trial *self, size_t j) {
    return ub_interference(self->problem.n, self->witness.leakage, j) > UB_HOPELESS_LEAKAGE;
}

static bool has_hopeless(const trial *self) {
    bool any = false;
    for (size_t j = 0; j < self->problem.n; j++) {
        any = any || is_hopeless(self, j);
    }
    return any;
}

typedef struct {
    size_t samples;
    double asymmetry; /* the score that the copy must stay under, if it is finite */
    bool by_witness;  /* and a witness on it must differ from the fit */
} inspection;

static unbraid_status inspect_copy(trial *self, inspection asked, bool *doubted) {
    ub_job *job = self->problem.job;
    const size_t n = self->problem.n;
    ub_lagged asymmetry = {0};
    UB_TRY(isfinite(asked.asymmetry)
               ? ub_measure_lagged(job, &self->copy, UB_ASYMMETRIC_PART, &asymmetry)
               : UNBRAID_OK);
    *doubted = asymmetry.test < asked.asymmetry;
    if (!*doubted || !asked.by_witness) {
        return UNBRAID_OK;
    }
    /* Where the fit is right, the witness then needs only a step or two. */
    memcpy(self->witness.unmixing, self->suspect, n * n * sizeof(double));
    UB_TRY(ub_find_fixed_point(job, &self->copy, &self->witness, NULL));
    /* It is blind to Gaussian sources, so it cannot clear a fit of them. */
    if (is_additive(self->nuisance) && has_hopeless(self)) {
        return UNBRAID_OK;
    }
    const ub_suspect suspect = {.unmixing = self->suspect, .outright = true};
    return ub_confront(&self->problem, &suspect, &self->witness, doubted);
}

static unbraid_status inspect_part(const ub_problem *problem, ub_nuisance nuisance,
                                   const ub_linear_fit *fit, inspection asked, bool *doubted) {
    trial self = {.nuisance = nuisance};
    ub_signal part;
    unbraid_status status = take_part(problem, nuisance, asked.samples, &part);
    status = status == UNBRAID_OK ? open_trial(problem, &part, fit, &self) : status;
    *doubted = false;
    if (status == UNBRAID_OK && self.problem.n > 0) {
        status = inspect_copy(&self, asked, doubted);
    }
    close_trial(&self);
    ub_signal_free(&part);
    return status;
}

/* A part's copy tells whether the whole one is worth a fit. */
static unbraid_status raise_doubt(const ub_problem *problem, ub_nuisance nuisance,
                                  const ub_choice *choice, const ub_linear_fit *fit,
                                  bool *doubted) {
    const size_t samples = ub_subset_samples(fit->n);
    if (!choice->asymmetric) {
        return inspect_part(problem, nuisance, fit, (inspection){samples, INFINITY, true}, doubted);
    }
    /* If channels lead each other, the nuisance must be the cause. A quarter mostly shows that it
     * is not, so real EEG pays little. Cycles that are have kept the fit from a model of time,
     * whatever a witness says. */
    const inspection brief = {samples / 4, UB_SIGNIFICANT, false};
    const inspection full = {samples, UB_PLAINLY_LAGGED, !ub_is_periodic(nuisance)};
    UB_TRY(inspect_part(problem, nuisance, fit, brief, doubted));
    return *doubted ? inspect_part(problem, nuisance, fit, full, doubted) : UNBRAID_OK;
}

typedef struct {
    double dependence; /* the sum of the squared correlations between their sizes */
    size_t flat;       /* how many are flat */
    bool *noise;       /* per row, or NULL: it is Gaussian and white */
} description;

static unbraid_status describe_rows(ub_job *job, ub_signal *outputs, description *found) {
    const size_t n = outputs->rows;
    ub_traits *traits = UB_NEW(&outputs->arena, n, ub_traits);
    double *moments = UB_NEW(&outputs->arena, n * n, double);
    if (outputs->arena.failed) {
        return UB_NO_MEMORY(job->error);
    }
    ub_signal_traits(job->pool, outputs, traits);
    for (size_t i = 0; i < n; i++) {
        float *row = ub_signal_row(outputs, i);
        found->flat += traits[i].kurtosis < FLAT_KURTOSIS;
        if (found->noise != NULL) {
            found->noise[i] =
                traits[i].shape_test < UB_SIGNIFICANT && traits[i].memory < WHITE_MEMORY;
        }
        for (size_t t = 0; t < ub_timeline_width(&outputs->timeline); t++) {
            row[t] = fabsf(row[t]);
        }
    }
    ub_signal_traits(job->pool, outputs, traits);
    UB_TRY(ub_signal_covariance(job, outputs, moments));
    for (size_t i = 0; i < n; i++) {
        for (size_t j = 0; j < i; j++) {
            found->dependence += pow(moments[i * n + j] - traits[i].mean * traits[j].mean, 2) /
                                 (traits[i].variance * traits[j].variance);
        }
    }
    return UNBRAID_OK;
}

static unbraid_status describe(ub_job *job, const ub_signal *signal, const double *unmixing,
                               description *found) {
    ub_signal outputs;
    unbraid_status status = ub_signal_mix(job, signal, unmixing, signal->rows, &outputs);
    status = status != UNBRAID_OK ? status : describe_rows(job, &outputs, found);
    ub_signal_free(&outputs);
    return status;
}

/* Fills the share of each of the copy's sources (columns) in each of the fit's outputs. */
static unbraid_status find_shares(const trial *self) {
    const size_t n = self->problem.n;
    memcpy(self->scratch, self->witness.unmixing, n * n * sizeof(double));
    UB_TRY(ub_invert(n, self->scratch, self->problem.job->error));
    ub_multiply(UB_NN, n, n, n, self->suspect, self->scratch, self->shares);
    ub_normalise_rows(n, self->shares);
    for (size_t i = 0; i < n * n; i++) {
        self->shares[i] *= self->shares[i];
    }
    return UNBRAID_OK;
}

/* The share of the fit's output i that is not its nearest source of the copy's, nor one that the
 * copy cannot tell from that. */
static double find_impurity(const trial *self, size_t i) {
    const size_t n = self->problem.n;
    const double *shares = self->shares + i * n;
    size_t nearest = 0;
    for (size_t j = 0; j < n; j++) {
        nearest = shares[j] > shares[nearest] ? j : nearest;
    }
    double impurity = 0;
    for (size_t j = 0; j < n; j++) {
        const bool apart =
            j != nearest && self->witness.leakage[nearest * n + j] < UB_HOPELESS_LEAKAGE;
        impurity += apart ? shares[j] : 0;
    }
    return impurity;
}

/* The share of the fit's output i that lies in noise, or in what the copy cannot separate. */
static double find_noise_share(const trial *self, size_t i) {
    const size_t n = self->problem.n;
    double share = 0;
    for (size_t j = 0; j < n; j++) {
        share += self->noise[j] || is_hopeless(self, j) ? self->shares[i * n + j] : 0;
    }
    return share;
}

/* The least share that one of the copy's sources has in any output that is not emptied. */
static double find_least_held(const trial *self) {
    const size_t n = self->problem.n;
    double least = INFINITY;
    for (size_t j = 0; j < n; j++) {
        double held = 0;
        for (size_t i = 0; i < n; i++) {
            held = self->left[i] < EMPTY ? held : fmax(held, self->shares[i * n + j]);
        }
        least = fmin(least, held);
    }
    return least;
}

static double find_sensor_gain(const ub_problem *problem) {
    const ub_sensors sensors = problem->sensors;
    return ub_dot(problem->n * sensors.channels, sensors.sphere, sensors.sphere);
}

/* An output that the copy has emptied was a nuisance or a source. A nuisance leaves a mixture of
 * sources behind, and the fit must mix the other outputs to keep it out of them. A source leaves
 * sensor noise, of which the others hold about as much, or next to nothing. Sparse sources leave
 * only noise. */
static bool lacks_a_source(const ub_problem *problem, const trial *self) {
    double noise = INFINITY;
    double impurity = 0;
    bool only_noise = false;
    for (size_t i = 0; i < self->problem.n; i++) {
        const bool emptied = self->left[i] < EMPTY;
        only_noise = only_noise || (emptied && find_noise_share(self, i) > 0.5);
        noise = fmin(noise, self->left[i]);
        impurity = emptied ? impurity : fmax(impurity, find_impurity(self, i));
    }
    const bool pure = impurity < fmin(UB_SETTLED_LEAKAGE + noise, UB_HOPELESS_LEAKAGE);
    const bool lost = find_sensor_gain(&self->problem) > LOST_DIRECTION * find_sensor_gain(problem);
    /* A source of the copy that only emptied outputs hold is the remnant of a periodic one. */
    const bool unheld = self->nuisance == UB_CYCLES && find_least_held(self) < UB_SETTLED_LEAKAGE;
    return (is_additive(self->nuisance) && noise < EMPTY &&
            (pure || only_noise || lost || unheld)) ||
           (self->nuisance == UB_OUTLIERS && has_hopeless(self));
}

/* Whether what the copy lacks was a nuisance at all. The outputs must not be more dependent for it.
 */
static unbraid_status test_copy(const ub_problem *problem, trial *self, const ub_linear_fit *fit,
                                bool *helps) {
    description before = {0};
    description after = {.noise = self->noise};
    UB_TRY(describe(problem->job, &self->copy, self->witness.unmixing, &after));
    /* Levelling ties independent sources together, so the fit is judged without it. */
    const bool levelled = self->nuisance == UB_COMMON_ENVELOPE;
    UB_TRY(levelled ? describe(problem->job, problem->signal, fit->unmixing, &before)
                    : describe(problem->job, &self->copy, self->suspect, &before));
    /* A shared chain allows for an envelope, unless sources are flat within it. */
    const bool modelled = levelled && ub_shares_chain(fit) && after.flat < 2;
    /* A small leak hardly shows in the sizes, so chance is allowed for: 1 / samples in each pair.
     */
    const double chance =
        levelled ? 0 : pow((double)fit->n, 2) / (double)self->copy.timeline.samples;
    self->lacking = lacks_a_source(problem, self);
    *helps = *helps && after.dependence < before.dependence + chance && !modelled && !self->lacking;
    return UNBRAID_OK;
}

/* Gives each pair of the fit at least the leakage of those outputs of the copy's that it holds. */
static void inherit_leakage(const trial *self, ub_linear_fit *fit) {
    const size_t n = fit->n;
    const double *shares = self->shares;
    double *leakage = self->witness.leakage;
    double *scratch = self->scratch;
    for (size_t i = 0; i < n * n; i++) {
        leakage[i] = fmin(leakage[i], UB_RANDOM_LEAKAGE);
    }
    ub_multiply(UB_NN, n, n, n, shares, leakage, scratch);
    ub_multiply(UB_NT, n, n, n, scratch, shares, leakage);
    for (size_t i = 0; i < n * n; i++) {
        fit->leakage[i] = i % (n + 1) != 0 ? fmax(fit->leakage[i], leakage[i]) : 0;
    }
}

static unbraid_status judge(const ub_problem *problem, trial *self, const ub_linear_fit *rival,
                            ub_linear_fit *fit, bool *refuted) {
    const size_t n = problem->n;
    const ub_suspect suspect = {.unmixing = self->suspect,
                                .leakage = fit->leakage,
                                .cautious = true,
                                .tolerated = TOLERATED_EXCESS};
    self->witness.unmixing = rival->unmixing;
    self->witness.leakage = rival->leakage;
    ub_normalise_rows(n, rival->unmixing);
    /* All of the correlation that the copy's fit puts down to noise may be its error. */
    double *correlation = self->witness.covariance;
    ub_multiply(UB_NT, n, n, n, rival->unmixing, rival->unmixing, correlation);
    for (size_t i = 0; rival->noise_corrected && i < n * n; i++) {
        rival->leakage[i] += i % (n + 1) != 0 ? pow(correlation[i], 2) / TOLERATED_EXCESS : 0;
    }
    ub_identity(n, self->witness.covariance);
    UB_TRY(find_shares(self));
    self->confirms = !has_hopeless(self);
    for (size_t i = 0; i < n; i++) {
        self->confirms = self->confirms && find_impurity(self, i) < UB_HOPELESS_LEAKAGE;
    }
    /* A copy that refutes its own model of time has not been rid of what misleads. But the gaps
     * that lines leave can refute it too, so there it need only be symmetric. */
    bool helps =
        !is_additive(self->nuisance) || rival->approach <= UB_BY_OWN_CHAINS ||
        (ub_is_periodic(self->nuisance) && rival->approach == UB_BY_MIXTURES && !rival->dependent);
    UB_TRY(self->nuisance != UB_LOUD_ENDS ? test_copy(problem, self, fit, &helps) : UNBRAID_OK);
    UB_TRY(helps ? ub_confront(&self->problem, &suspect, &self->witness, refuted) : UNBRAID_OK);
    if (!*refuted) {
        /* The middle holds all but an eighth of what can be known. */
        if (self->nuisance == UB_LOUD_ENDS) {
            inherit_leakage(self, fit);
        }
        return UNBRAID_OK;
    }
    return ub_adopt_copy(problem, rival, self->sphere, fit);
}

static unbraid_status try_without(const ub_problem *problem, ub_nuisance nuisance,
                                  ub_linear_fit *fit, ub_choice *choice) {
    trial self = {.nuisance = nuisance};
    ub_linear_fit rival = {0};
    unbraid_status status = open_trial(problem, problem->signal, fit, &self);
    if (status == UNBRAID_OK && self.problem.n > 0) {
        status = ub_choose_fit(&self.problem, &rival, &(ub_choice){0});
    }
    if (status == UNBRAID_OK && rival.leakage != NULL && !problem->job->interrupted) {
        status = judge(problem, &self, &rival, fit, &choice->misled[nuisance]);
    }
    choice->confirmed = choice->confirmed || self.confirms;
    /* Some of the cycles were sources, but the strongest may still be hum. */
    choice->suspects[UB_HUM] = nuisance == UB_CYCLES && self.lacking;
    ub_release(&rival.arena);
    close_trial(&self);
    return status;
}

unbraid_status ub_resist_nuisances(const ub_problem *problem, ub_linear_fit *fit,
                                   ub_choice *choice) {
    for (ub_nuisance nuisance = 0; nuisance < UB_NUISANCES; nuisance++) {
        bool doubted =
            choice->suspects[nuisance] && fit->leakage != NULL && !problem->job->interrupted;
        if (doubted && nuisance != UB_LOUD_ENDS) {
            UB_TRY(raise_doubt(problem, nuisance, choice, fit, &doubted));
        }
        UB_TRY(doubted ? try_without(problem, nuisance, fit, choice) : UNBRAID_OK);
        /* A later copy would still hold this nuisance. Only the ends are often a mere part of one.
         */
        if (choice->misled[nuisance] && nuisance != UB_LOUD_ENDS) {
            break;
        }
    }
    return UNBRAID_OK;
}
