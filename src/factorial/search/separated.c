/* A start from a linear separation. Each output is fitted alone, as one source in noise, which also
 * tells which output is which of the sources that were described. */
#include <math.h>
#include <string.h>

#include "base/linalg.h"
#include "factorial/run.h"
#include "factorial/search/start.h"
#include "model/assign.h"
#include "prepare/prepare.h"
#include "unmix/densities.h"

enum { ALONE_ITERATIONS = 12, ALONE_SAMPLES = 8000 };

/* An output as one source. */
typedef struct {
    ub_estimate estimate;
    double objective;
} output_fit;

typedef struct {
    ub_arena arena;
    ub_factorial_problem problem;
    ub_observed few;
    const ub_estimate *estimate;
    bool matching;             /* the sources differ, so each output is tried as each of them */
    double *mixing, *unmixing; /* of the linear separation */
    double *unit;              /* outputs: their standard deviations */
    output_fit *fits;          /* outputs, or if matching outputs x sources */
    unbraid_status *statuses;  /* outputs */
} separation;

static size_t usable_samples(const ub_observed *observed) {
    return observed->samples - (observed->filled ? 0 : observed->incomplete);
}

static unbraid_status separate_by_densities(ub_job *job, separation *work) {
    const ub_observed *observed = work->problem.observed;
    uint8_t *unusable = UB_NEW(&work->arena, observed->samples, uint8_t);
    if (unusable == NULL) {
        return UB_NO_MEMORY(job->error);
    }
    for (size_t t = 0; t < observed->samples; t++) {
        unusable[t] = !ub_observed_serves_starts(observed, t);
    }
    const unbraid_data data = {.values = observed->values,
                               .type = UNBRAID_FLOAT32,
                               .samples = observed->samples,
                               .channels = observed->channels,
                               .unusable = unusable};
    return ub_separate_by_densities(job, &data, work->estimate->sources, work->mixing,
                                    work->unmixing);
}

static unbraid_status find_separation(ub_job *job, separation *work) {
    const size_t m = work->estimate->channels;
    const size_t n = work->estimate->sources;
    const unbraid_model *given = work->problem.given;
    if (given->mixing == NULL) {
        return separate_by_densities(job, work);
    }
    for (size_t i = 0; i < m * n; i++) {
        work->mixing[i] = given->mixing[i] / work->problem.observed->unit[i / n];
    }
    return ub_pseudo_inverse(m, n, work->mixing, work->unmixing, job->error);
}

/* Tries both shapes of a source, or both signs of one whose means are given. */
static unbraid_status fit_as_source(const separation *work, const ub_observed *output,
                                    size_t source, const ub_estimate *trial, output_fit *best) {
    const unbraid_model *whole = work->problem.given;
    const unbraid_model given = {.sources = 1,
                                 .source = whole->source != NULL ? &whole->source[source] : NULL};
    const double one = 1;
    const ub_constraints constraints = {
        .form = UNBRAID_FORM_FULL, .held = given.source, .unit = &one, .metric = &one};
    const ub_method method = {.observed = output,
                              .constraints = &constraints,
                              .algorithm = UNBRAID_ALGORITHM_EM,
                              .joint = true};
    const ub_loop loop = {.limit = ALONE_ITERATIONS, .tolerance = 0.1};
    const bool has_means = given.source != NULL && given.source->means != NULL;
    for (int variant = 0; variant < 2; variant++) {
        const unbraid_source shape = ub_estimate_source(trial, 0);
        ub_random random = ub_random_stream(0, source);
        double scratch[18];
        ub_shape_source(&shape, variant == 0 || has_means ? UB_START_LEVELS : UB_START_SCALES,
                        &random);
        trial->mixing[0] = variant == 1 && has_means && whole->mixing == NULL ? -0.95 : 0.95;
        trial->noise[0] = variant == 0 || has_means ? 0.1 : 0.005;
        ub_start_conform((ub_factorial_problem){output, &constraints, &given}, trial, scratch);
        ub_run_result result = {0};
        UB_TRY(ub_run(NULL, &method, loop, trial, NULL, &result));
        if (variant == 0 || result.objective > best->objective) {
            best->objective = fmax(result.objective, -1e12);
            ub_estimate_assign(&best->estimate, trial);
        }
    }
    return UNBRAID_OK;
}

static void fit_output(void *context, size_t index, size_t worker) {
    (void)worker;
    const separation *work = context;
    const size_t count = work->matching ? work->estimate->sources : 1;
    ub_observed output;
    unbraid_status status =
        ub_observed_project(&work->few, work->unmixing + index * work->few.channels, &output, NULL);
    for (size_t i = 0; i < count && status == UNBRAID_OK; i++) {
        output_fit *best = &work->fits[index * count + i];
        const ub_estimate trial = ub_estimate_clone(&output.arena, &best->estimate);
        work->unit[index] = output.unit[0];
        status = output.arena.failed
                     ? UNBRAID_NO_MEMORY
                     : fit_as_source(work, &output, work->matching ? i : index, &trial, best);
    }
    work->statuses[index] = status;
    ub_release(&output.arena);
}

/* The noise is what the outputs leave of the data, and what each of them holds. */
static void assemble(const separation *work, const int *source_of, double *scratch) {
    const ub_estimate *estimate = work->estimate;
    const size_t m = estimate->channels;
    const size_t n = estimate->sources;
    double *leftover = scratch;
    ub_identity(m, leftover);
    ub_dgemm(UB_NN, m, m, n, -1, work->mixing, n, work->unmixing, m, 1, leftover, m);
    ub_multiply(UB_NN, m, m, m, leftover, work->problem.observed->covariance, scratch + m * m);
    ub_multiply(UB_NT, m, m, m, scratch + m * m, leftover, estimate->noise);
    for (size_t i = 0; i < n; i++) {
        const size_t j = (size_t)source_of[i];
        const ub_estimate *alone = &work->fits[work->matching ? i * n + j : i].estimate;
        const unbraid_source from = ub_estimate_source(alone, 0);
        const unbraid_source to = ub_estimate_source(estimate, j);
        const double gain = work->unit[i] * alone->mixing[0];
        const double sign = work->problem.given->mixing != NULL && gain < 0 ? -1 : 1;
        ub_source_overlay(&to, &from);
        ub_source_transform(&to, sign, 0);
        for (size_t c = 0; c < m; c++) {
            estimate->mixing[c * (n + 1) + j] = work->mixing[c * n + i] * gain * sign;
        }
        ub_dgemm(UB_NT, m, m, 1, pow(work->unit[i], 2) * alone->noise[0], work->mixing + i, n,
                 work->mixing + i, n, 1, estimate->noise, m);
    }
    for (size_t c = 0; c < m; c++) {
        estimate->noise[c * m + c] += UB_NOISE_PRIOR_SHARE / (double)work->few.samples;
    }
    ub_start_conform(work->problem, estimate, scratch);
}

static unbraid_status separate(ub_job *job, separation *work) {
    const ub_estimate *estimate = work->estimate;
    const size_t n = estimate->sources;
    const size_t count = work->matching ? n * n : n;
    ub_arena *arena = &work->arena;
    work->mixing = UB_NEW(arena, estimate->channels * n, double);
    work->unmixing = UB_NEW(arena, estimate->channels * n, double);
    work->unit = UB_NEW(arena, n, double);
    work->statuses = UB_NEW(arena, n, unbraid_status);
    work->fits = UB_NEW(arena, count, output_fit);
    double *gains = UB_NEW(arena, count, double);
    int *source_of = UB_NEW(arena, n, int);
    double *scratch = UB_NEW(arena, ub_update_scratch(estimate), double);
    for (size_t i = 0; i < count && !arena->failed; i++) {
        work->fits[i].estimate = ub_estimate_create(arena, 1, 1, &estimate->source[i % n].states);
    }
    if (arena->failed) {
        return UB_NO_MEMORY(job->error);
    }
    UB_TRY(ub_observed_subset(work->problem.observed, ALONE_SAMPLES, &work->few, job->error));
    if (usable_samples(&work->few) < ub_samples_needed(n)) {
        return UNBRAID_BAD_DATA;
    }
    UB_TRY(find_separation(job, work));
    ub_parallel(job->pool, n, fit_output, work);
    for (size_t i = 0; i < count; i++) {
        if (work->statuses[i % n] != UNBRAID_OK) {
            return UB_NO_MEMORY(job->error);
        }
        gains[i] = work->fits[i].objective;
        source_of[i % n] = (int)(i % n);
    }
    UB_TRY(work->matching ? ub_assign(n, n, gains, source_of, job->error) : UNBRAID_OK);
    assemble(work, source_of, scratch);
    return UNBRAID_OK;
}

unbraid_status ub_start_separated(ub_job *job, ub_factorial_problem problem,
                                  const ub_estimate *estimate) {
    separation work = {.problem = problem, .estimate = estimate};
    for (size_t j = 0; j < estimate->sources && problem.given->mixing == NULL; j++) {
        work.matching |= problem.given->source != NULL ||
                         estimate->source[j].states != estimate->source[0].states;
    }
    const unbraid_status status = separate(job, &work);
    ub_release(&work.few.arena);
    ub_release(&work.arena);
    return status;
}
