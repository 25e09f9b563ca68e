#include "factorial/beam/learn.h"

#include <math.h>

#include "chain/priors.h"
#include "factorial/constraints.h"
#include "model/model.h"

/* The beam's own error moves the likelihood by more than a finer tolerance would allow. */
static const ub_loop LEARNING = {.stage = "fitting", .limit = 50, .tolerance = 1, .to = 1};

/* Sums over time forgive errors that a decoded sample would show, so learning takes this fraction
 * of the width. It sees no more samples than a week of minutes has. */
enum { NARROWING = 8, LEARNT_SAMPLES = 10000 };

/* A state with an onset settles on a level, within a hundred samples. */
static const double SLOWEST_SETTLING = 0.99;

typedef struct {
    ub_job *job;
    const ub_beam_constraints *constraints;
    unbraid_model *model;
    unbraid_source *start; /* sources: as they came, for the priors */
    bool tally[UNBRAID_MAX_BEAM_SOURCES];
    size_t parameters;
    ub_arena arena; /* of the sums */
    ub_trellis_sums *sums;
} learning;

/* `prior` is the variance of one made-up sample. What is NULL stays as it is. */
static void update_state(ub_regression_sums sums, double prior, double *filter, double bound,
                         double *mean, double *variance) {
    if (sums.count < UB_LEAST_PROBABILITY) {
        return;
    }
    const double centre = mean != NULL ? sums.p / sums.count : 0;
    const double spread = sums.pp - centre * sums.p;
    const double slope = sums.ep - centre * sums.e;
    double change = 0;
    if (filter != NULL) {
        change = fmin(fmax(*filter + slope / (spread + prior), -bound), bound) - *filter;
        *filter += change;
    }
    double squares = sums.ee - change * (2 * slope - change * spread);
    if (mean != NULL) {
        const double shift = sums.e / (sums.count + UB_VARIANCE_PRIOR_SAMPLES);
        *mean += shift - change * centre;
        squares -= shift * (2 * sums.e - shift * sums.count);
    }
    if (variance != NULL) {
        *variance = (fmax(squares, 0) + UB_VARIANCE_PRIOR_SAMPLES * prior) /
                    (sums.count + UB_VARIANCE_PRIOR_SAMPLES);
    }
}

static double *unless_held(double *values, const double *held, size_t state) {
    return values != NULL && held == NULL ? values + state : NULL;
}

static void update_source(const learning *work, size_t j) {
    unbraid_source *source = &work->model->source[j];
    const unbraid_source *held = &work->constraints->held[j];
    const unbraid_source *start = &work->start[j];
    const ub_source_sums *sums = &work->sums->source[j];
    const size_t states = source->chain.states;
    const bool onsets = source->onset_means != NULL;
    /* A stay's variance is drawn to the one that it began with. The usual prior, of a hundredth of
     * the source's, would blur the quiet states of a strong appliance, and a total that is smoother
     * than they are would then count against them at every sample. Onsets are few, and keep it. */
    const double typical = UB_VARIANCE_PRIOR_SHARE * ub_moments_of(start).variance;
    for (size_t k = 0; k < states; k++) {
        if (held->filters == NULL || source->order == 0 || source->filters[k] != 1) {
            update_state(sums->held[k], start->variances[k],
                         source->order > 0 ? unless_held(source->filters, held->filters, k) : NULL,
                         onsets ? SLOWEST_SETTLING : 1, unless_held(source->means, held->means, k),
                         unless_held(source->variances, held->variances, k));
        }
        if (onsets) {
            update_state(sums->onset[k], typical + start->onset_variances[k], NULL, 0,
                         unless_held(source->onset_means, held->onset_means, k),
                         unless_held(source->onset_variances, held->onset_variances, k));
        }
        if (held->chain.transitions == NULL) {
            ub_probabilities_update(
                (ub_probabilities){1, states, source->chain.transitions + k * states},
                sums->choices[k]);
        }
    }
    if (held->chain.initial == NULL) {
        ub_probabilities_update((ub_probabilities){1, states, source->chain.initial},
                                sums->choices[UNBRAID_MAX_STATES]);
    }
    source->shared_filter &= source->order == 0 || held->filters != NULL;
}

static ub_trellis_request learning_request(const ub_observed *observed, const unbraid_model *model,
                                           size_t samples) {
    return (ub_trellis_request){.model = model,
                                .observed = observed,
                                .width = ub_beam_width(model) / NARROWING,
                                .samples = samples,
                                .stage = "fitting"};
}

unbraid_status ub_beam_preview(ub_job *job, const ub_observed *observed, const unbraid_model *model,
                               float *sources) {
    ub_trellis_request request = learning_request(observed, model, LEARNT_SAMPLES);
    request.decoded.sources = sources;
    ub_arena arena = {0};
    ub_trellis_sums *sums = NULL;
    const unbraid_status status = ub_trellis_pass(job, &arena, &request, &sums);
    ub_release(&arena);
    return status;
}

static unbraid_status expect(learning *work, size_t samples) {
    ub_trellis_request request =
        learning_request(work->constraints->observed, work->model, samples);
    request.tally = work->tally;
    ub_release(&work->arena);
    const unbraid_status status = ub_trellis_pass(work->job, &work->arena, &request, &work->sums);
    return status == UNBRAID_CANCELLED ? UNBRAID_OK : status;
}

static unbraid_status take_step(void *state, ub_step *step) {
    learning *work = state;
    const ub_trellis_sums before = *work->sums;
    for (size_t j = 0; j < work->model->sources; j++) {
        if (work->tally[j]) {
            update_source(work, j);
        }
    }
    if (!work->constraints->hold_noise) {
        work->model->noise_covariance[0] = before.noise / before.samples;
    }
    UB_TRY(expect(work, LEARNT_SAMPLES));
    const ub_trellis_sums *latest = work->job->interrupted ? &before : work->sums;
    const double gain = latest->log_likelihood - before.log_likelihood;
    *step = (ub_step){.objective = latest->log_likelihood / latest->samples,
                      .movement = ub_movement_of_gain(gain, work->parameters)};
    return UNBRAID_OK;
}

static size_t count_free(const unbraid_source *source, const unbraid_source *held) {
    const size_t states = source->chain.states;
    const size_t onsets = source->onset_means != NULL && held->onset_means == NULL ? 2 : 0;
    return states * ((held->means == NULL) + (held->variances == NULL) + onsets +
                     (held->filters == NULL ? source->order : 0) +
                     (held->chain.transitions == NULL ? states - 1 : 0));
}

static unbraid_status learn(learning *work, ub_trace *trace) {
    ub_loop loop = ub_loop_as_asked(LEARNING, &work->job->settings);
    loop.from = work->job->fraction;
    const size_t samples = work->constraints->observed->samples;
    UB_TRY(expect(work, LEARNT_SAMPLES));
    UB_TRY(ub_iterate(work->job, loop, take_step, work, trace));
    if (!work->job->interrupted && work->sums->samples < (double)samples) {
        UB_TRY(expect(work, 0));
    }
    work->model->fit.log_likelihood = work->job->interrupted ? NAN : work->sums->log_likelihood;
    return UNBRAID_OK;
}

unbraid_status ub_beam_learn(ub_job *job, const ub_beam_constraints *constraints,
                             unbraid_model *model, ub_trace *trace) {
    ub_arena arena = {0};
    learning work = {.job = job, .constraints = constraints, .model = model, .parameters = 1};
    work.start = UB_NEW(&arena, model->sources, unbraid_source);
    for (size_t j = 0; work.start != NULL && j < model->sources; j++) {
        const size_t count = count_free(&model->source[j], &constraints->held[j]);
        work.start[j] = ub_source_copy(&arena, &model->source[j]);
        work.tally[j] = count > 0;
        work.parameters += count;
    }
    const unbraid_status status = arena.failed ? UB_NO_MEMORY(job->error) : learn(&work, trace);
    ub_release(&work.arena);
    ub_release(&arena);
    return status;
}
