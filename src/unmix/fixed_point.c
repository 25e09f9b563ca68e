#include "unmix/fixed_point.h"

#include <math.h>
#include <string.h>

#include "base/linalg.h"
#include "base/statistics.h"
#include "scores/contrasts.h"
#include "unmix/leakage.h"

/* For a Gaussian y and the soft sign g, the variance of g(y) y' - g(y') y beyond their linear
 * parts.
 */
static const double SCORE_NOISE = 0.06;

/* For the same y, the variance of the skewed term's pull. */
static const double SKEW_NOISE = 0.12;

/* A source may be silent all through a subset, so this share of the mean variance is added. */
static const double RIDGE = 1e-4;

/* It converges cubically where sources are independent, and they take about 10 steps. */
enum { MOST_STEPS = 30, BRIEF_STEPS = 10 };

/* Among fewer, a start can be near a saddle in all pairs at once, where the first step is short. */
enum { MANY_ROWS = 8 };

typedef struct {
    size_t n;
    const ub_timeline *timeline;
    ub_pass *pass;
    unbraid_error *error;
    ub_witness *witness;
    ub_soft_sign *forms; /* n */
    double *pulls;       /* n: the mean of g(y) y - g'(y), which is 0 for a Gaussian */
    double *moments;     /* n: the mean of g(y) y */
    double last_length;  /* of a step, in standard errors */
    double *next, *gram, *scratch, *values;
} fixed_point;

ub_witness ub_witness_create(ub_arena *arena, size_t n, bool differenced) {
    const ub_witness witness = {.differenced = differenced,
                                .unmixing = UB_NEW(arena, n * n, double),
                                .leakage = UB_NEW(arena, n * n, double),
                                .covariance = UB_NEW(arena, n * n, double)};
    if (!arena->failed) {
        ub_identity(n, witness.unmixing);
    }
    return witness;
}

enum { SUMS = sizeof(ub_soft_sums) / sizeof(double) };

/* The statistics are each output's ub_soft_sums. */
static void score_block(void *context, const ub_pass_block *rows) {
    const fixed_point *self = context;
    ub_square_sources(rows);
    for (size_t i = 0; i < self->n; i++) {
        const ub_soft_sums sums =
            ub_contrast_kernels_for(ub_best_isa())
                ->soft_sign(self->forms[i], ub_row(rows->sources, i), rows->block.steps * UB_LANES,
                            rows->scores + i * rows->stride,
                            rows->slopes != NULL ? rows->slopes + i * rows->stride : NULL);
        memcpy(rows->statistics + i * SUMS, &sums, sizeof sums);
    }
}

static ub_pass_sums run_pass(fixed_point *self, const double *unmixing, unsigned wanted) {
    return ub_pass_run(self->pass, &(ub_pass_request){.unmixing = unmixing,
                                                      .wanted = wanted,
                                                      .statistics = self->n * SUMS,
                                                      .score_block = score_block,
                                                      .context = self});
}

static void measure_covariance(fixed_point *self) {
    const size_t n = self->n;
    double *covariance = self->witness->covariance;
    const double *sums = ub_pass_products(self->pass);
    double trace = 0;
    for (size_t i = 0; i < n * n; i++) {
        covariance[i] = sums[i] / (double)self->timeline->samples;
        trace += i % (n + 1) == 0 ? covariance[i] : 0;
    }
    for (size_t i = 0; i < n; i++) {
        covariance[i * n + i] += RIDGE * (trace > 0 ? trace / (double)n : 1);
    }
}

/* unmixing = (next C next')^(-1/2) next: the nearest matrix with uncorrelated, unit outputs. */
static unbraid_status decorrelate(const fixed_point *self) {
    const size_t n = self->n;
    ub_multiply(UB_NN, n, n, n, self->next, self->witness->covariance, self->scratch);
    ub_multiply(UB_NT, n, n, n, self->scratch, self->next, self->gram);
    UB_TRY(ub_eigen_symmetric(n, self->gram, self->values, self->error));
    ub_multiply(UB_NN, n, n, n, self->gram, self->next, self->scratch);
    for (size_t i = 0; i < n; i++) {
        ub_scale(n, 1 / sqrt(fmax(self->values[i], 1e-14 * self->values[0])),
                 self->scratch + i * n);
    }
    ub_multiply(UB_TN, n, n, n, self->gram, self->scratch, self->witness->unmixing);
    return UNBRAID_OK;
}

/* Returns the pull of the form that output i has just had. Then weighs the form's two terms by
 * their own pulls, as their noise is about the same. Skewness counts only as far as it is beyond
 * chance. */
static double adapt_form(const fixed_point *self, size_t i, const double *statistics) {
    const double samples = (double)self->timeline->samples;
    const double padding = (double)ub_timeline_width(self->timeline) - samples;
    ub_soft_sign *form = &self->forms[i];
    ub_soft_sums sums;
    memcpy(&sums, statistics + i * SUMS, sizeof sums);
    const double tails = sums.moment - (sums.slope - padding);
    const double before =
        form->bent * tails + form->skewed * (sums.sign + sums.fall - form->centre * sums.value);
    const double centre = (sums.bell - padding) / samples;
    const double lean = sums.sign - centre * sums.value;
    const double chance = UB_SUGGESTIVE * UB_SUGGESTIVE * SKEW_NOISE * samples;
    const double skew = (lean + sums.fall) * fmax(1 - chance / pow(lean + sums.fall, 2), 0);
    const double angle = skew != 0 ? atan(skew / tails) : 0;
    *form = (ub_soft_sign){
        .bent = (float)cos(angle), .skewed = (float)sin(angle), .centre = (float)centre};
    self->pulls[i] = (form->bent * tails + form->skewed * (lean + sums.fall)) / samples;
    self->moments[i] = (form->bent * sums.moment + form->skewed * lean) / samples;
    return before;
}

static unbraid_status iterate(void *state, ub_step *step) {
    fixed_point *self = state;
    const size_t n = self->n;
    const double samples = (double)self->timeline->samples;
    const ub_pass_sums sums = run_pass(self, self->witness->unmixing, UB_SUM_GRADIENT);
    double *update = sums.score_source;
    self->witness->contrast = 0;
    for (size_t i = 0; i < n; i++) {
        const double pull = adapt_form(self, i, sums.statistics);
        self->witness->contrast += self->pulls[i] * self->pulls[i];
        ub_scale(n, copysign(1, pull), update + i * n);
        /* A nearly Gaussian output has nothing to hold it in place but this: the noise in its row.
         */
        update[i * n + i] = fabs(pull) + sqrt(SCORE_NOISE * samples / 6);
    }
    ub_multiply(UB_NN, n, n, n, update, self->witness->unmixing, self->next);
    double squares = 0;
    for (size_t i = 0; i < n; i++) {
        for (size_t j = 0; j < i; j++) {
            squares += pow(update[i * n + j] - update[j * n + i], 2);
        }
    }
    const double length =
        sqrt(squares / (SCORE_NOISE * samples * (double)ub_max(n * (n - 1) / 2, 1)));
    /* Once steps shrink, the next does so at least as much again. */
    step->movement = length < self->last_length ? length * length / self->last_length : length;
    self->last_length = length;
    step->objective = self->witness->contrast;
    return decorrelate(self);
}

static void square_block(void *context, const ub_pass_block *rows) {
    (void)context;
    ub_square_sources(rows);
    memcpy(rows->slopes, rows->powers,
           ((rows->sources.count - 1) * rows->stride + rows->block.steps * UB_LANES) *
               sizeof(float));
}

/* The iteration can rest where two outputs each hold half of two sources. Their sum and difference
 * then have twice their kurtosis, where those of true sources have half. Turns such pairs, and
 * counts them. */
static size_t leave_saddles(const fixed_point *self) {
    const size_t n = self->n;
    const double samples = (double)self->timeline->samples;
    const double chance = 6 * sqrt(24 / samples); /* standard errors of a Gaussian's kurtosis */
    const double *moments =
        ub_pass_run(self->pass, &(ub_pass_request){.unmixing = self->witness->unmixing,
                                                   .wanted = UB_SUM_CURVATURE,
                                                   .score_block = square_block})
            .slope_power;
    double *kurtosis = self->values;
    for (size_t i = 0; i < n; i++) {
        kurtosis[i] = moments[i * n + i] / samples - 3;
    }
    size_t turned = 0;
    for (size_t i = 0; i < n; i++) {
        for (size_t j = 0; j < i; j++) {
            const double both = kurtosis[i] + kurtosis[j] + 6 * (moments[i * n + j] / samples - 1);
            if (fabs(both) / 2 > 1.5 * (fabs(kurtosis[i]) + fabs(kurtosis[j])) + chance) {
                double *first = self->witness->unmixing + i * n;
                double *second = self->witness->unmixing + j * n;
                ub_add_scaled(n, 1, second, first);
                ub_scale(n, M_SQRT1_2, first);
                ub_scale(n, M_SQRT2, second);
                ub_add_scaled(n, -1, first, second);
                kurtosis[i] = kurtosis[j] = NAN; /* no longer known, and so never turned again */
                turned++;
            }
        }
    }
    return turned;
}

/* The fixed point solves the equations of the scores y -+ (g(y) - y E g(y) y), with the sign of the
 * pull, as far as they are linear. So those give its errors. */
static void measure_leakage(fixed_point *self, const ub_pairs *pairs) {
    const size_t n = self->n;
    for (size_t i = 0; i < n; i++) {
        const float sign = self->pulls[i] > 0 ? -1 : 1;
        self->forms[i].linear = (float)(1 - sign * self->moments[i]);
        self->forms[i].bent *= sign;
        self->forms[i].skewed *= sign;
        pairs->score_lags[i] = pairs->mean_slope[i] = 1;
    }
    const ub_pass_sums sums = run_pass(self, self->witness->unmixing,
                                       UB_SUM_GRADIENT | UB_SUM_CURVATURE | UB_SUM_SCATTER);
    ub_pairs_measure(pairs, &sums);
    ub_measure_leakage(pairs, &sums, (ub_error_terms){.likelihood = false}, self->witness->leakage);
    ub_discount_chance(n, 1, self->witness->leakage, self->scratch);
}

/* To outputs of unit variance in the white signal's samples. */
static void normalise(const fixed_point *self) {
    const size_t n = self->n;
    double *unmixing = self->witness->unmixing;
    for (size_t i = 0; i < n; i++) {
        self->values[i] = ub_dot(n, unmixing + i * n, unmixing + i * n);
        ub_scale(n, 1 / sqrt(self->values[i]), unmixing + i * n);
    }
    for (size_t i = 0; self->witness->leakage != NULL && self->witness->differenced && i < n * n;
         i++) {
        self->witness->leakage[i] *= self->values[i % n] / self->values[i / n];
    }
}

static unbraid_status run(ub_job *job, fixed_point *self, const ub_pairs *pairs, ub_trace *trace) {
    const size_t n = self->n;
    ub_loop loop = {.stage = "starting",
                    .limit = self->witness->brief ? BRIEF_STEPS : MOST_STEPS,
                    .tolerance = 0.15,
                    .patience = n < MANY_ROWS,
                    .from = 0.1,
                    .to = 0.2};
    measure_covariance(self);
    memcpy(self->next, self->witness->unmixing, n * n * sizeof(double));
    UB_TRY(decorrelate(self));
    for (size_t i = 0; i < n; i++) {
        self->forms[i] = (ub_soft_sign){.bent = 1};
    }
    UB_TRY(ub_iterate(job, loop, iterate, self, trace));
    if (!self->witness->brief && leave_saddles(self) > 0) {
        loop.limit = BRIEF_STEPS;
        UB_TRY(ub_iterate(job, loop, iterate, self, NULL));
    }
    if (self->witness->leakage != NULL) {
        measure_leakage(self, pairs);
    }
    normalise(self);
    return UNBRAID_OK;
}

unbraid_status ub_find_fixed_point(ub_job *job, const ub_signal *signal, ub_witness *witness,
                                   ub_trace *trace) {
    const size_t n = signal->rows;
    const ub_pass_plan plan = {
        .pool = job->pool,
        .provider = (witness->differenced ? ub_provide_differences : ub_provide_samples)(signal),
        .statistics = n * SUMS,
        .unmixes = true};
    ub_arena arena = {0};
    fixed_point self = {.n = n,
                        .timeline = &signal->timeline,
                        .pass = ub_pass_create(&arena, plan),
                        .error = job->error,
                        .witness = witness,
                        .forms = UB_NEW(&arena, n, ub_soft_sign),
                        .pulls = UB_NEW(&arena, n, double),
                        .moments = UB_NEW(&arena, n, double),
                        .next = UB_NEW(&arena, n * n, double),
                        .gram = UB_NEW(&arena, n * n, double),
                        .scratch = UB_NEW(&arena, n * n, double),
                        .values = UB_NEW(&arena, n, double)};
    const ub_pairs pairs = ub_pairs_create(&arena, n, 0, (double)signal->timeline.samples);
    const unbraid_status status =
        arena.failed ? UB_NO_MEMORY(job->error) : run(job, &self, &pairs, trace);
    ub_release(&arena);
    return status;
}
