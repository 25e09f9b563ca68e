#include "independent/estimator.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "base/linalg.h"
#include "chain/chain.h"
#include "model/model.h"

/* The curvature costs about half a pass, so it is renewed only after this many steps, or after the
 * objective has gained this many nats per sample and source. */
enum { STEPS_PER_CURVATURE = 5 };
static const double GAIN_PER_CURVATURE = 0.05;

/* The filters' curvature costs more than the rest of a pass, and this many samples settle it. */
enum { FILTER_CURVATURE_SAMPLES = 16384 };

static ub_source_sums sums_in(const ub_estimator *estimator, size_t source, double *sums) {
    const ub_strand *strand = &estimator->strands[source];
    return ub_source_sums_at(&strand->current.parameters, estimator->sweep.warmup,
                             sums + strand->first_sum);
}

ub_source_sums ub_estimator_sums(const ub_estimator *estimator, size_t source) {
    return sums_in(estimator, source, estimator->sweep.sums);
}

static bool is_mixture(const ub_source *source) {
    return source->memoryless && ub_source_filters(&source->parameters) == 1;
}

static void score_block(void *context, const ub_swept_block *rows) {
    const ub_estimator *estimator = context;
    /* Odd, so that two threads that take blocks in turn share these ones. */
    const size_t interval = (size_t)estimator->samples / FILTER_CURVATURE_SAMPLES | 1U;
    for (size_t i = 0; i < estimator->n; i++) {
        const ub_strand *strand = &estimator->strands[i];
        const ub_source_task task = {
            .block = rows->block,
            .edges = strand->emitter.mixture ? (ub_edges){0}
                                             : ub_links_edges(&strand->links, rows->index),
            .source = rows->sources + i * rows->source_stride,
            .scores = rows->scores != NULL ? rows->scores + i * rows->stride : NULL,
            .slopes = rows->slopes != NULL ? rows->slopes + i * rows->stride : NULL,
            .resting = estimator->resting,
            .filter_curvature = estimator->filter_curvature && rows->index % interval == 0,
            .sums = sums_in(estimator, i, rows->sums)};
        ub_source_pass(&strand->emitter, &estimator->scratch[rows->worker], &task);
    }
}

static void exchange_links(void *context, size_t source, size_t worker) {
    (void)worker;
    const ub_estimator *estimator = context;
    if (!estimator->strands[source].emitter.mixture) {
        *ub_estimator_sums(estimator, source).log_likelihood +=
            ub_links_exchange(&estimator->strands[source].links);
    }
}

static void clear_sources(const ub_estimator *estimator, double *vector) {
    const size_t first = estimator->strands[0].first_coordinate;
    memset(vector + first, 0, (estimator->lbfgs.size - first) * sizeof *vector);
}

/* The dither is noise in the white signal, so it follows the unmixing as real noise would. If it
 * did not, a source that it dominates could gain just by growing. */
static void move_dither(ub_estimator *estimator) {
    const size_t n = estimator->n;
    double *overlap = estimator->pairs.dither;
    ub_multiply(UB_NT, n, n, n, estimator->unmixing.trial, estimator->unmixing.trial, overlap);
    for (size_t i = 0; i < n; i++) {
        ub_scale(n, estimator->strands[i].dither_per_power, overlap + i * n);
        estimator->strands[i].trial.dither = overlap[i * n + i];
    }
}

/* Adds what the dither would have added to the products of a source's score. */
static void add_dither(const ub_estimator *estimator, size_t index) {
    const unbraid_source *source = &estimator->strands[index].trial.parameters;
    const ub_source_sums sums = ub_estimator_sums(estimator, index);
    double slope = 0;
    for (size_t k = 0; k < source->chain.states; k++) {
        const double *filter = source->filters + k * source->order;
        slope +=
            sums.occupancy[k] * (1 + ub_dot(source->order, filter, filter)) / source->variances[k];
    }
    const size_t n = estimator->n;
    ub_add_scaled(n, slope, estimator->pairs.dither + index * n,
                  estimator->sweep.score_source + index * n);
}

static double try_step(void *context, const double *step, double *gradient) {
    ub_estimator *estimator = context;
    double objective = estimator->unmixes ? ub_unmixing_try(&estimator->unmixing, step) : 0;
    if (estimator->unmixes) {
        move_dither(estimator);
    }
    for (ub_strand *strand = estimator->strands; strand < estimator->strands + estimator->n;
         strand++) {
        const bool moves = step != NULL && !estimator->resting;
        ub_source_move(&strand->current, moves ? step + strand->first_coordinate : NULL,
                       &strand->trial);
        ub_emitter_set(&strand->emitter, &strand->trial.parameters, strand->trial.dither,
                       is_mixture(&strand->trial));
    }
    ub_sweep_run(&estimator->sweep, estimator->unmixing.trial, estimator->wanted, score_block,
                 estimator);
    ub_parallel(estimator->sweep.pool, estimator->n, exchange_links, estimator);
    estimator->passes++;
    estimator->measured = 0;
    for (size_t i = 0; i < estimator->n; i++) {
        const ub_strand *strand = &estimator->strands[i];
        const ub_source_sums sums = ub_estimator_sums(estimator, i);
        objective += *sums.log_likelihood;
        if (estimator->unmixes) {
            add_dither(estimator, i);
        }
        if (!estimator->fixed_sources) {
            objective +=
                ub_source_gradient(&strand->trial, sums, gradient + strand->first_coordinate);
        }
    }
    if (estimator->resting) {
        clear_sources(estimator, gradient);
    }
    if (estimator->unmixes) {
        ub_unmixing_gradient(&estimator->unmixing, estimator->sweep.score_source, gradient);
    }
    /* Fixed sources cannot take up a change of scale, so the unmixing must. */
    for (size_t i = 0; estimator->unmixes && estimator->fixed_sources && i < estimator->n; i++) {
        const size_t own = i * estimator->n + i;
        gradient[own] = estimator->samples - estimator->sweep.score_source[own];
    }
    estimator->trial_objective = objective;
    return objective;
}

static void describe_source(const ub_estimator *estimator, size_t index) {
    const ub_pairs *pairs = &estimator->pairs;
    const unbraid_source *source = &estimator->strands[index].current.parameters;
    const ub_source_sums sums = ub_estimator_sums(estimator, index);
    double precision = 0;
    for (size_t k = 0; k < source->chain.states; k++) {
        precision += sums.occupancy[k] / source->variances[k];
    }
    /* Sharply separated states make the slope a noisy sum of rare, large terms. */
    const double certainty = fmax(*sums.slope / precision, 0.01);
    double *lags = pairs->score_lags + index * pairs->lags;
    memset(lags, 0, pairs->lags * sizeof *lags);
    for (size_t k = 0; k < source->chain.states; k++) {
        ub_add_filter_lags(
            source->filters + k * source->order, source->order,
            certainty * sums.occupancy[k] / source->variances[k] / estimator->samples, lags);
    }
    memcpy(pairs->source_lags + index * pairs->lags, sums.source_lags, pairs->lags * sizeof *lags);
    pairs->source_lags[index * pairs->lags] *= 1 + estimator->strands[index].current.dither *
                                                       estimator->samples /
                                                       fmax(estimator->sweep.power[index], DBL_MIN);
    pairs->mean_slope[index] = *sums.slope / estimator->samples;
    pairs->gaussian[index] = source->chain.states == 1;
}

static void want_curvature(ub_estimator *estimator, bool wanted) {
    estimator->wanted = UB_SWEEP_GRADIENT | (wanted ? UB_SWEEP_CURVATURE : 0U);
    estimator->filter_curvature = wanted && !estimator->resting;
}

static void accept(void *context) {
    ub_estimator *estimator = context;
    const bool renewed = estimator->wanted & UB_SWEEP_CURVATURE;
    estimator->measured = estimator->wanted;
    for (size_t i = 0; i < estimator->n; i++) {
        const ub_strand *strand = &estimator->strands[i];
        ub_source_move(&strand->trial, NULL, &strand->current);
        estimator->strands[i].current.dither = strand->trial.dither;
        if (!estimator->resting) {
            ub_source_measure(&strand->current, ub_estimator_sums(estimator, i),
                              estimator->filter_curvature, &strand->curvature);
        }
        if (renewed && estimator->unmixes) {
            describe_source(estimator, i);
        }
    }
    if (estimator->unmixes) {
        ub_unmixing_accept(&estimator->unmixing);
    }
    if (renewed && estimator->unmixes) {
        ub_pairs_measure(&estimator->pairs, &estimator->sweep, &estimator->unmixing);
    }
    const double gain = estimator->trial_objective - estimator->objective_at_curvature;
    const bool in_full = renewed && (estimator->filter_curvature || estimator->resting);
    estimator->steps_since_curvature = in_full ? 1 : estimator->steps_since_curvature + 1;
    estimator->objective_at_curvature += in_full ? gain : 0;
    want_curvature(estimator,
                   estimator->steps_since_curvature >= STEPS_PER_CURVATURE ||
                       (estimator->passes > 1 &&
                        gain > GAIN_PER_CURVATURE * estimator->samples * (double)estimator->n));
}

static void precondition_sources(const ub_estimator *estimator, double *vector) {
    for (size_t i = 0; !estimator->resting && i < estimator->n; i++) {
        const ub_strand *strand = &estimator->strands[i];
        ub_source_precondition(&strand->current, &strand->curvature,
                               vector + strand->first_coordinate);
    }
}

static void restrain_sources(const ub_estimator *estimator, double *step) {
    for (size_t i = 0; !estimator->fixed_sources && i < estimator->n; i++) {
        ub_source_restrain(&estimator->strands[i].current,
                           step + estimator->strands[i].first_coordinate);
    }
}

static void precondition(void *context, double *vector) {
    const ub_estimator *estimator = context;
    precondition_sources(estimator, vector);
    if (estimator->unmixes) {
        ub_unmixing_precondition(&estimator->unmixing, vector);
    }
}

/* What the unmixing is for counts in full. The sources' own parameters matter only as far as they
 * move it, so they may be this many times further from their optimum. */
static const double SOURCE_SLACK = 10;

static double restrain(void *context, double *step) {
    const ub_estimator *estimator = context;
    const size_t first = estimator->strands[0].first_coordinate;
    const size_t count = estimator->lbfgs.size - first;
    const double gain = fabs(ub_dot(count, step + first, estimator->lbfgs.gradient + first));
    double movement = sqrt(gain / (double)ub_max(count, 1));
    if (estimator->unmixes) {
        movement = fmax(movement / SOURCE_SLACK, ub_unmixing_movement(&estimator->unmixing, step));
        ub_scale(estimator->lbfgs.size, ub_unmixing_reach(&estimator->unmixing, step), step);
    }
    restrain_sources(estimator, step);
    return movement;
}

static void add_strand(ub_estimator *estimator, ub_strand *strand, const ub_source *source,
                       const ub_timeline *timeline) {
    ub_arena *arena = &estimator->arena;
    strand->current = strand->trial = *source;
    strand->current.parameters = ub_source_copy(arena, &source->parameters);
    strand->trial.parameters = ub_source_copy(arena, &source->parameters);
    strand->curvature = ub_source_curvature_create(arena, source);
    if (!is_mixture(source)) {
        ub_markov_set(&strand->emitter.markov, &source->parameters.chain);
        strand->links = ub_links_create(arena, timeline, &strand->emitter.markov);
    }
}

unbraid_status ub_estimator_begin(ub_estimator *estimator, const ub_estimation *estimation,
                                  unbraid_error *error) {
    static const ub_ascent ascent = {try_step, accept, precondition, restrain};
    const ub_timeline *timeline = &estimation->signal->timeline;
    const size_t n = estimation->signal->rows;
    *estimator =
        (ub_estimator){.n = n,
                       .samples = (double)ub_timeline_live_samples(timeline, estimation->warmup),
                       .unmixes = estimation->unmixing != NULL,
                       .fixed_sources = estimation->fixed_sources,
                       .resting = estimation->fixed_sources};
    ub_arena *arena = &estimator->arena;
    estimator->strands = UB_NEW(arena, n, ub_strand);
    estimator->scratch = UB_NEW(arena, ub_pool_size(estimation->pool), ub_source_scratch);
    if (arena->failed) {
        return UB_NO_MEMORY(error);
    }
    size_t coordinates = estimator->unmixes ? n * n : 0;
    size_t sums = 0;
    size_t states = 0;
    for (size_t i = 0; i < n; i++) {
        const ub_source *source = &estimation->sources[i];
        add_strand(estimator, &estimator->strands[i], source, timeline);
        estimator->strands[i].first_coordinate = coordinates;
        estimator->strands[i].first_sum = sums;
        if (estimator->unmixes) {
            const double *row = estimation->unmixing + i * n;
            estimator->strands[i].dither_per_power = source->dither / ub_dot(n, row, row);
        }
        coordinates += estimator->fixed_sources ? 0 : ub_source_coordinates(source);
        sums += ub_source_sum_count(&source->parameters, estimation->warmup);
        states = ub_max(states, source->parameters.chain.states);
    }
    for (size_t worker = 0; worker < ub_pool_size(estimation->pool); worker++) {
        estimator->scratch[worker] = ub_source_scratch_create(arena, states);
    }
    if (estimator->unmixes) {
        estimator->unmixing =
            ub_unmixing_create(arena, n, estimator->samples, estimation->unmixing);
        estimator->unmixing.scales = estimator->fixed_sources;
        estimator->pairs = ub_pairs_create(arena, n, estimation->warmup);
    }
    estimator->sweep = ub_sweep_create(arena, estimation->pool, estimation->signal,
                                       estimation->warmup, sums, estimator->unmixes);
    estimator->lbfgs = ub_lbfgs_create(arena, &ascent, estimator, coordinates, estimation->memory);
    if (arena->failed) {
        return UB_NO_MEMORY(error);
    }
    /* Parameters are rounded to single precision, and every sample shares that error. */
    estimator->lbfgs.rounding = 2e-7 * estimator->samples * sqrt((double)n);
    want_curvature(estimator, true);
    ub_lbfgs_evaluate(&estimator->lbfgs);
    if (!isfinite(estimator->lbfgs.objective)) {
        return UB_FAIL(error, UNBRAID_NUMERICAL,
                       "the likelihood of the starting model is not finite");
    }
    return UNBRAID_OK;
}

void ub_estimator_free(ub_estimator *estimator) {
    ub_release(&estimator->arena);
}

unbraid_status ub_estimator_step(void *state, ub_step *step) {
    ub_estimator *estimator = state;
    ub_lbfgs_step(&estimator->lbfgs, step);
    /* The curvature may be old, and the messages between stretches are now those of a failed step.
     */
    if (step->stalled) {
        ub_estimator_jump(estimator, NULL, UB_SWEEP_GRADIENT | UB_SWEEP_CURVATURE);
        *step = (ub_step){0};
        ub_lbfgs_step(&estimator->lbfgs, step);
    }
    step->objective /= estimator->samples;
    if (!step->stalled) {
        step->movement = ub_lbfgs_remaining(&estimator->lbfgs);
    }
    return UNBRAID_OK;
}

void ub_estimator_rest(ub_estimator *estimator, bool resting) {
    estimator->resting = resting || estimator->fixed_sources;
    estimator->lbfgs.remembered = 0;
    want_curvature(estimator, estimator->wanted & UB_SWEEP_CURVATURE);
    clear_sources(estimator, estimator->lbfgs.gradient);
}

bool ub_estimator_jump(ub_estimator *estimator, const double *step, unsigned wanted) {
    ub_lbfgs *lbfgs = &estimator->lbfgs;
    want_curvature(estimator, wanted & UB_SWEEP_CURVATURE);
    estimator->wanted = wanted;
    const double objective = try_step(estimator, step, lbfgs->trial_gradient);
    if (!isfinite(objective)) {
        return false;
    }
    lbfgs->objective = objective;
    lbfgs->remembered = 0;
    memcpy(lbfgs->gradient, lbfgs->trial_gradient, lbfgs->size * sizeof(double));
    accept(estimator);
    return true;
}

void ub_estimator_em_step(const ub_estimator *estimator, double *step) {
    const size_t first = estimator->strands[0].first_coordinate;
    memcpy(step + first, estimator->lbfgs.gradient + first,
           (estimator->lbfgs.size - first) * sizeof *step);
    precondition_sources(estimator, step);
    restrain_sources(estimator, step);
}

void ub_estimator_read(const ub_estimator *estimator, ub_source *sources, double *unmixing) {
    for (size_t i = 0; !estimator->fixed_sources && i < estimator->n; i++) {
        const unbraid_chain *chain = &sources[i].parameters.chain;
        ub_source_move(&estimator->strands[i].current, NULL, &sources[i]);
        sources[i].dither = estimator->strands[i].current.dither;
        if (!sources[i].memoryless && estimator->passes > 1) {
            ub_chain_stationary(chain, chain->initial);
        }
    }
    if (unmixing != NULL && estimator->unmixes) {
        memcpy(unmixing, estimator->unmixing.matrix,
               estimator->n * estimator->n * sizeof *unmixing);
    }
}
