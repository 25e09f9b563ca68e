#include "independent/source.h"

#include <math.h>
#include <string.h>

#include "base/linalg.h"
#include "chain/chain.h"

void ub_emitter_set(ub_emitter *emitter, const unbraid_source *source, double dither,
                    bool mixture) {
    const size_t order = source->order;
    ub_markov_set(&emitter->markov, &source->chain);
    emitter->order = order;
    emitter->filters = order > 0 ? ub_source_filters(source) : 1;
    emitter->mixture = mixture;
    emitter->gaussians.states = source->chain.states;
    for (size_t i = 0; i < emitter->filters * order; i++) {
        emitter->minus[i] = (float)-source->filters[i];
    }
    for (size_t k = 0; k < source->chain.states; k++) {
        const double *filter = order > 0 ? source->filters + k * order : NULL;
        const double precision = 1 / source->variances[k];
        const double gain = 1 + ub_dot(order, filter, filter);
        double peak =
            0.5 * log2(precision / (2 * M_PI)) - 0.5 * M_LOG2E * dither * gain * precision;
        peak += mixture ? log2(fmax(source->chain.initial[k], 1e-12)) : 0;
        emitter->gaussians.means[k] = (float)source->means[k];
        emitter->gaussians.precisions[k] = (float)precision;
        emitter->gaussians.peaks[k] = (float)peak;
    }
}

size_t ub_source_sum_count(const unbraid_source *source, size_t warmup) {
    const size_t states = source->chain.states;
    const size_t order = source->order;
    return 2 + states * (5 + states + order) + ub_source_filters(source) * order * (1 + order) +
           warmup + 1;
}

ub_source_sums ub_source_sums_at(const unbraid_source *source, size_t warmup, double *sums) {
    const size_t states = source->chain.states;
    ub_source_sums at = {0};
    at.log_likelihood = sums;
    at.occupancy = sums + 1;
    at.pull = at.occupancy + states;
    at.misfit = at.pull + states;
    at.slope = at.misfit + states;
    at.counts = at.slope + 1;
    at.filter_pull = at.counts + states * (1 + states);
    at.source_lags = at.filter_pull + ub_source_filters(source) * source->order;
    at.lag_counts = at.source_lags + warmup + 1;
    at.lag_sums = at.lag_counts + states;
    at.lag_grams = at.lag_sums + states * source->order;
    return at;
}

ub_source_scratch ub_source_scratch_create(ub_arena *arena, size_t states) {
    const ub_isa isa = ub_best_isa();
    float *padded = UB_NEW(arena, (1 + states) * UB_PADDED_STRIDE, float);
    return (ub_source_scratch){.rows = ub_row_kernels_for(isa),
                               .gaussians = ub_gaussian_kernels_for(isa),
                               .markov = ub_markov_kernels_for(isa),
                               .innovations = UB_NEW(arena, states * UB_BLOCK_STRIDE, float),
                               .posteriors = UB_NEW(arena, states * UB_BLOCK_STRIDE, float),
                               .chain = UB_NEW(arena, (2 + 2 * states) * UB_BLOCK_STRIDE, float),
                               .scores = padded != NULL ? padded + UB_PADDING : NULL,
                               .taper = UB_NEW(arena, UB_BLOCK_STRIDE, float)};
}

static size_t innovation_stride(const ub_emitter *emitter) {
    return emitter->filters > 1 ? UB_BLOCK_STRIDE : 0;
}

static const float *innovate(const ub_emitter *emitter, const ub_source_scratch *scratch,
                             size_t width, const float *source) {
    for (size_t f = 0; emitter->order > 0 && f < emitter->filters; f++) {
        ub_filter_forward(scratch->rows, emitter->minus + f * emitter->order, emitter->order,
                          source, width, scratch->innovations + f * UB_BLOCK_STRIDE);
    }
    return emitter->order > 0 ? scratch->innovations : source;
}

void ub_source_emit(const ub_emitter *emitter, const ub_source_scratch *scratch, size_t width,
                    const float *source, float *emissions, size_t stride) {
    scratch->gaussians->emit(&emitter->gaussians, innovate(emitter, scratch, width, source),
                             innovation_stride(emitter), width, emissions, stride);
}

/* Leaves the posteriors and the innovations' scores in the scratch rows. */
static void weigh_states(const ub_emitter *emitter, const ub_source_scratch *scratch,
                         const ub_source_task *task, float *scores) {
    const size_t width = task->block.steps * UB_LANES;
    const size_t stride = innovation_stride(emitter);
    const float *innovations = innovate(emitter, scratch, width, task->source);
    ub_weighing weighing = {.state_scores =
                                emitter->filters > 1 ? scratch->scores + UB_PADDED_STRIDE : NULL,
                            .state_stride = UB_PADDED_STRIDE,
                            .slopes = task->slopes,
                            .sums = task->sums.occupancy};
    weighing.scores = scores;
    if (emitter->mixture) {
        *task->sums.log_likelihood += scratch->gaussians->mix(
            &emitter->gaussians, innovations, task->block,
            task->filter_curvature && emitter->order > 0 ? scratch->posteriors : NULL, weighing);
        return;
    }
    scratch->gaussians->emit(&emitter->gaussians, innovations, stride, width, scratch->posteriors,
                             UB_BLOCK_STRIDE);
    *task->sums.log_likelihood += scratch->markov->exponentiate(
        emitter->markov.states, task->block, scratch->posteriors, UB_BLOCK_STRIDE);
    *task->sums.log_likelihood += scratch->markov->smooth(
        &emitter->markov, task->block, task->edges, scratch->posteriors, UB_BLOCK_STRIDE,
        scratch->chain, task->resting ? NULL : task->sums.counts);
    scratch->gaussians->weigh(&emitter->gaussians, innovations, stride, width, scratch->posteriors,
                              UB_BLOCK_STRIDE, weighing);
}

static void gather_filter_curvature(const ub_emitter *emitter, const ub_source_scratch *scratch,
                                    const ub_source_task *task) {
    const size_t width = task->block.steps * UB_LANES;
    const size_t order = emitter->order;
    const size_t states_per_filter = emitter->filters > 1 ? 1 : emitter->markov.states;
    const ub_rows lags = ub_lags(task->source, 1, order);
    float *weights = scratch->chain;
    for (size_t k = 0; k < emitter->markov.states; k++) {
        task->sums.lag_counts[k] +=
            scratch->rows->sum(scratch->posteriors + k * UB_BLOCK_STRIDE, width);
    }
    scratch->rows->cross((ub_rows){scratch->posteriors, UB_BLOCK_STRIDE, emitter->markov.states},
                         lags, width, task->sums.lag_sums, order);
    for (size_t f = 0; f < emitter->filters; f++) {
        const ub_rows posteriors = {scratch->posteriors + f * UB_BLOCK_STRIDE, UB_BLOCK_STRIDE,
                                    states_per_filter};
        scratch->rows->combine(posteriors, emitter->gaussians.precisions + f, NULL, width, weights);
        scratch->rows->weighted_gram(lags, weights, width, weights + UB_BLOCK_STRIDE,
                                     task->sums.lag_grams + f * order * order);
    }
}

static void pass_through_filters(const ub_emitter *emitter, const ub_source_scratch *scratch,
                                 const ub_source_task *task) {
    const size_t order = emitter->order;
    float *own_scores = scratch->scores + (emitter->filters > 1 ? UB_PADDED_STRIDE : 0);
    if (!task->resting) {
        scratch->rows->cross((ub_rows){own_scores, UB_PADDED_STRIDE, emitter->filters},
                             ub_lags(task->source, 1, order), task->block.steps * UB_LANES,
                             task->sums.filter_pull, order);
    }
    for (size_t f = 0; task->scores != NULL && f < emitter->filters; f++) {
        ub_filter_backward(scratch->rows, emitter->minus + f * order, order, task->block,
                           own_scores + f * UB_PADDED_STRIDE,
                           f == 0 ? scratch->scores : task->scores, task->scores);
    }
    if (task->filter_curvature) {
        gather_filter_curvature(emitter, scratch, task);
    }
}

void ub_source_pass(const ub_emitter *emitter, ub_source_scratch *scratch,
                    const ub_source_task *task) {
    const size_t history = task->block.warmup * UB_LANES;
    if (emitter->order == 0 && task->scores != NULL) {
        memset(task->scores - history, 0, history * sizeof(float));
        weigh_states(emitter, scratch, task, task->scores);
    } else {
        weigh_states(emitter, scratch, task, scratch->scores);
    }
    if (emitter->order > 0) {
        pass_through_filters(emitter, scratch, task);
    }
    if (task->slopes != NULL && history > 0) {
        if (scratch->taper_steps != task->block.steps) {
            scratch->taper_steps = task->block.steps;
            ub_make_taper(task->block.steps, scratch->taper);
        }
        ub_autocorrelate(scratch->rows, task->block, scratch->taper, task->source, scratch->scores,
                         task->sums.source_lags);
    }
}
