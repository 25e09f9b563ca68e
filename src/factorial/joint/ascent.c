/* Steps are laid out as estimates. They add to the mixing and the means, and to the logarithms of
 * variances and probabilities; the noise L L' moves to L (I + S / 2)^2 L'. */
#include "factorial/joint/ascent.h"

#include <math.h>
#include <string.h>

#include "base/linalg.h"

/* L-BFGS gains little from more than a dozen steps. The first EM step from a start may gain little
 * by chance, so a second is always taken. */
enum { REMEMBERED_STEPS = 12, FEWEST_EM_STEPS = 2 };

/* EM goes on while it gains this many nats a sample: far from a peak it is the surer guide. */
static const double BRISK_GAIN = 0.01;

/* What single precision leaves uncertain, in nats a sample. */
static const double ROUNDING = 3e-7;

/* The curvature in a logarithm changes by about the factor that the value does, so a step is
 * trusted for a factor of 4.5. */
static const double LONGEST_LOG_STEP = 1.5;

static double samples_of(const ub_exact_em *self) {
    return (double)self->exact->joint->observed->samples;
}

static void move(const ub_exact_em *self, const ub_estimate *step) {
    const ub_estimate *trial = &self->trial;
    const size_t m = trial->channels;
    ub_add_scaled(m * (trial->sources + 1), 1, step->mixing, trial->mixing);
    for (size_t k = 0; k < trial->states; k++) {
        trial->means[k] += step->means[k];
        trial->variances[k] *= exp(step->variances[k]);
    }
    for (size_t i = 0; i < 2 * trial->sources; i++) {
        const ub_probabilities table = ub_free_table(self->constraints, trial, i);
        ub_probabilities_move(table, step->initial + (table.values - trial->initial));
    }
    if (!self->constraints->hold_noise) {
        memcpy(self->scratch, self->noise_factor, m * m * sizeof(double));
        ub_dgemm(UB_NN, m, m, m, 0.5, self->noise_factor, m, step->noise, m, 1, self->scratch, m);
        ub_multiply(UB_NT, m, m, m, self->scratch, self->scratch, trial->noise);
        ub_constrain_noise(self->constraints, m, trial->noise);
    }
}

static void source_gradient(const ub_exact_em *self, size_t j, const ub_estimate *gradient) {
    const ub_estimate *trial = &self->trial;
    const ub_statistics *sums = &self->tried;
    const ub_layout at = trial->source[j];
    const ub_free_parts free = ub_free_parts_of(self->constraints, j);
    const double prior =
        UB_VARIANCE_PRIOR_SAMPLES * ub_typical_variance(self->constraints, trial, j);
    for (size_t k = at.first; k < at.first + at.states; k++) {
        const double excess = (sums->squares[k] + prior) / trial->variances[k] - sums->counts[k] -
                              UB_VARIANCE_PRIOR_SAMPLES;
        gradient->means[k] = free.means ? sums->firsts[k] / trial->variances[k] : 0;
        gradient->variances[k] = free.variances ? excess / 2 : 0;
    }
    for (size_t i = 2 * j; i < 2 * j + 2; i++) {
        const ub_probabilities table = ub_free_table(self->constraints, trial, i);
        const ptrdiff_t first = table.values - trial->initial;
        ub_probabilities_gradient(table, sums->starts + first, gradient->initial + first);
    }
}

/* Keeps the part of a symmetric matrix that the noise's form can move along. */
static void keep_form(unbraid_form form, size_t m, double *matrix) {
    double mean = 0;
    for (size_t c = 0; c < m; c++) {
        mean += matrix[c * m + c] / (double)m;
    }
    for (size_t i = 0; form != UNBRAID_FORM_FULL && i < m * m; i++) {
        matrix[i] = i % (m + 1) != 0 ? 0 : form == UNBRAID_FORM_ISOTROPIC ? mean : matrix[i];
    }
    ub_mirror_lower(m, matrix);
}

static void noise_gradient(const ub_exact_em *self, const double *precision, double *gradient) {
    const size_t m = self->trial.channels;
    double *whitening = self->scratch + m * m;
    double *product = self->scratch;
    memcpy(gradient, self->trial.noise, m * m * sizeof *gradient);
    ub_cholesky(m, gradient);
    ub_multiply(UB_TN, m, m, m, gradient, precision, whitening);
    ub_multiply(UB_NN, m, m, m, whitening, self->tried.noise, product);
    ub_add_scaled(m * m, UB_NOISE_PRIOR_SAMPLES * UB_NOISE_PRIOR_SHARE, whitening, product);
    ub_dgemm(UB_NT, m, m, m, 0.5, product, m, whitening, m, 0, gradient, m);
    for (size_t c = 0; c < m; c++) {
        gradient[c * m + c] -= (samples_of(self) + UB_NOISE_PRIOR_SAMPLES) / 2;
    }
    keep_form(self->constraints->form, m, gradient);
}

/* Runs the E-step for the trial. Returns its objective, and fills the gradient. */
static double evaluate_trial(ub_exact_em *self, double *vector) {
    const ub_estimate *trial = &self->trial;
    const size_t m = trial->channels;
    const size_t n = trial->sources;
    const ub_estimate gradient = ub_estimate_over(trial, vector);
    double *precision = self->scratch;
    double log_density = 0;
    memset(vector, 0, trial->size * sizeof *vector);
    if (self->status == UNBRAID_OK) {
        self->status = ub_exact_pass(self->exact, trial, &self->tried, (ub_decoded){0});
    }
    const double objective =
        self->tried.log_likelihood + ub_log_prior(self->constraints, trial, self->scratch);
    if (self->status != UNBRAID_OK || !isfinite(objective) ||
        !ub_noise_precision(trial, NULL, precision, &log_density)) {
        return NAN;
    }
    ub_multiply(UB_NN, m, n + 1, m, precision, self->tried.cross, gradient.mixing);
    ub_add_mixing_prior_gradient(self->constraints, trial, gradient.mixing);
    for (size_t i = 0; i < m * (n + 1); i++) {
        gradient.mixing[i] *= ub_column_is_free(self->constraints, i % (n + 1), n);
    }
    if (!self->constraints->hold_noise) {
        noise_gradient(self, precision, gradient.noise);
    }
    for (size_t j = 0; j < n; j++) {
        source_gradient(self, j, &gradient);
    }
    ub_scale(trial->size, 1 / samples_of(self), vector);
    return objective / samples_of(self);
}

static double try_step(void *context, const double *step, double *gradient) {
    ub_exact_em *self = context;
    ub_estimate_assign(&self->trial, self->estimate);
    if (step != NULL) {
        const ub_estimate parts = ub_estimate_over(self->estimate, step);
        move(self, &parts);
    }
    return evaluate_trial(self, gradient);
}

/* The noise's information falls with its share of the covariance within states. */
static void measure_noise(const ub_exact_em *self, const double *precision, double *inverses) {
    const size_t m = self->estimate->channels;
    double *shares = self->scratch; /* on its diagonal */
    ub_multiply(UB_TN, m, m, m, self->noise_factor, precision, inverses);
    ub_multiply(UB_NN, m, m, m, inverses, self->noise_factor, shares);
    keep_form(self->constraints->form, m, shares);
    for (size_t a = 0; a < m; a++) {
        for (size_t b = 0; b < m; b++) {
            const double both = fmax(shares[a * m + a], 0) * fmax(shares[b * m + b], 0);
            inverses[a * m + b] = 2 / (samples_of(self) * sqrt(both) + UB_NOISE_PRIOR_SAMPLES);
        }
    }
}

/* Source j is seen through the noise and the others' variances. Returns the sum of squares of its
 * posterior mean. */
static double measure_source(const ub_exact_em *self, const double *precision, size_t j,
                             const ub_estimate *inverses) {
    const ub_estimate *estimate = self->estimate;
    const unbraid_source source = ub_estimate_source(estimate, j);
    const ub_layout at = estimate->source[j];
    const double typical = ub_typical_variance(self->constraints, estimate, j);
    const double seen = ub_column_reach(precision, estimate, j);
    const double others = fmax(1 / seen - ub_moments_of(&source).geometric, 0);
    double squares = 0;
    for (size_t k = at.first; k < at.first + at.states; k++) {
        const double count = self->expected.counts[k];
        const double variance = estimate->variances[k];
        const double share = variance / (variance + others);
        const double prior = UB_VARIANCE_PRIOR_SAMPLES * fmax(typical / variance, 1);
        inverses->means[k] = 1 / (count * share / variance + UB_VARIANCE_PRIOR_SHARE / typical);
        inverses->variances[k] = 2 / (count * share * share + prior);
        squares += count * (pow(estimate->means[k], 2) + variance * share);
    }
    for (size_t i = 2 * j; i < 2 * j + 2; i++) {
        const ub_probabilities table = ub_free_table(self->constraints, estimate, i);
        const ptrdiff_t first = table.values - estimate->initial;
        ub_probabilities_inverse_curvatures(table, self->expected.starts + first,
                                            inverses->initial + first);
    }
    return squares;
}

static void accept(void *context) {
    ub_exact_em *self = context;
    const size_t m = self->estimate->channels;
    const size_t n = self->estimate->sources;
    const ub_estimate *inverses = &self->inverse_curvatures;
    const double *prior = self->constraints->prior_precision;
    const ub_statistics spare = self->expected;
    self->expected = self->tried;
    self->tried = spare;
    ub_estimate_assign(self->estimate, &self->trial);
    memcpy(self->noise_factor, self->estimate->noise, m * m * sizeof(double));
    ub_cholesky(m, self->noise_factor);
    ub_estimate_within(self->estimate, self->within);
    double *precision = memcpy(self->scratch + m * m, self->within, m * m * sizeof(double));
    ub_invert_symmetric(m, precision, NULL);
    measure_noise(self, precision, inverses->noise);
    for (size_t j = 0; j <= n; j++) {
        const double squares =
            j < n ? measure_source(self, precision, j, inverses) : samples_of(self);
        for (size_t c = 0; c < m; c++) {
            const double weight =
                squares +
                (j < n && prior != NULL ? prior[c * n + j] * self->within[c * (m + 1)] : 0);
            inverses->mixing[c * (n + 1) + j] = weight > 0 ? 1 / sqrt(weight) : 0;
        }
    }
}

/* A column's inverse curvature is the covariance within states, scaled on both sides. */
static void precondition(void *context, double *vector) {
    const ub_exact_em *self = context;
    const size_t m = self->estimate->channels;
    const size_t columns = self->estimate->sources + 1;
    const double *inverses = self->inverse_curvatures.values;
    for (size_t i = 0; i < m * columns; i++) {
        self->scratch[i] = vector[i] * inverses[i];
    }
    ub_multiply(UB_NN, m, columns, m, self->within, self->scratch, vector);
    for (size_t i = 0; i < self->estimate->size; i++) {
        vector[i] *= inverses[i] * samples_of(self);
    }
}

static double restrain(void *context, double *vector) {
    const ub_exact_em *self = context;
    const ub_estimate step = ub_estimate_over(self->estimate, vector);
    const size_t entries = step.channels * step.channels;
    const double gain = ub_dot(step.size, vector, self->lbfgs.gradient) / 2;
    for (double *value = step.variances; value < vector + step.size; value++) {
        *value = fmin(fmax(*value, -LONGEST_LOG_STEP), LONGEST_LOG_STEP);
    }
    const double length = sqrt(ub_dot(entries, step.noise, step.noise));
    for (size_t i = 0; length > 1 && i < entries; i++) {
        step.noise[i] /= length;
    }
    return ub_movement_of_gain(gain * samples_of(self),
                               ub_free_parameters(self->constraints, self->estimate));
}

static const ub_ascent ASCENT = {
    .try_step = try_step, .accept = accept, .precondition = precondition, .restrain = restrain};

void ub_exact_em_create(ub_arena *arena, ub_exact *exact, const ub_constraints *constraints,
                        const ub_estimate *estimate, ub_exact_em *self) {
    const size_t m = estimate->channels;
    *self = (ub_exact_em){
        .exact = exact,
        .constraints = constraints,
        .estimate = estimate,
        .expected = ub_statistics_create(arena, estimate),
        .trial = ub_estimate_clone(arena, estimate),
        .tried = ub_statistics_create(arena, estimate),
        .lbfgs = ub_lbfgs_create(arena, &ASCENT, self, estimate->size, REMEMBERED_STEPS),
        .noise_factor = UB_NEW(arena, m * m, double),
        .inverse_curvatures = ub_estimate_over(estimate, UB_NEW(arena, estimate->size, double)),
        .within = UB_NEW(arena, m * m, double),
        .scratch = UB_NEW(arena, ub_update_scratch(estimate), double),
    };
    self->lbfgs.rounding = ROUNDING;
}

unbraid_status ub_exact_em_begin(ub_exact_em *self) {
    ub_lbfgs_evaluate(&self->lbfgs);
    return self->status;
}

/* Returns the gain, or NaN with the estimate as it was. */
static double em_step(ub_exact_em *self) {
    ub_lbfgs *lbfgs = &self->lbfgs;
    ub_estimate_assign(&self->trial, self->estimate);
    ub_update(self->constraints, &self->expected, &self->trial, NULL, self->scratch);
    const double objective = evaluate_trial(self, lbfgs->trial_gradient);
    const double gain = objective - lbfgs->objective;
    if (!(gain > -ROUNDING)) {
        return NAN;
    }
    accept(self);
    memcpy(lbfgs->gradient, lbfgs->trial_gradient, lbfgs->size * sizeof(double));
    lbfgs->objective = objective;
    return gain;
}

unbraid_status ub_exact_em_step(void *state, ub_step *step) {
    ub_exact_em *self = state;
    if (!self->accelerating) {
        const double gain = em_step(self);
        self->accelerating =
            isnan(gain) || (++self->em_steps >= FEWEST_EM_STEPS && gain < BRISK_GAIN);
        if (!isnan(gain)) {
            /* A frozen EM step is short too, so it says nothing about convergence. */
            *step = (ub_step){.objective = self->lbfgs.objective, .movement = INFINITY};
            return self->status;
        }
    }
    ub_lbfgs_step(&self->lbfgs, step);
    return self->status;
}
