#include "scores/source_pass.h"

#include <math.h>
#include <string.h>

#include "chain/priors.h"

ub_emitter ub_emitter_create(ub_arena *arena, const ub_source *source) {
    const size_t filters = source->order > 0 ? ub_source_filters(source) : 1;
    return (ub_emitter){.gaussians.states = source->states,
                        .order = source->order,
                        .filters = filters,
                        .taps = UB_NEW(arena, filters * (source->order + 1), float)};
}

void ub_emitter_set(ub_emitter *emitter, const ub_source *source, const double *shares) {
    for (size_t f = 0; f < emitter->filters; f++) {
        float *taps = emitter->taps + f * (emitter->order + 1);
        taps[0] = 1;
        for (size_t l = 0; l < emitter->order; l++) {
            taps[l + 1] = (float)-source->filters[f * emitter->order + l];
        }
    }
    for (size_t k = 0; k < source->states; k++) {
        const double precision = 1 / source->variances[k];
        double peak =
            0.5 * (log2(precision / (2 * M_PI)) - M_LOG2E * ub_dithered(source, k) * precision);
        peak += shares != NULL ? log2(fmax(shares[k], UB_LEAST_PROBABILITY)) : 0;
        emitter->gaussians.means[k] = (float)source->means[k];
        emitter->gaussians.precisions[k] = (float)precision;
        emitter->gaussians.peaks[k] = (float)peak;
    }
}

size_t ub_source_sum_count(const ub_source *source, size_t warmup) {
    const size_t order = source->order;
    return 2 + warmup + source->states * (4 + order) +
           ub_source_filters(source) * order * (1 + order);
}

ub_source_sums ub_source_sums_at(const ub_source *source, size_t warmup, double *sums) {
    const size_t states = source->states;
    ub_source_sums at = {0};
    at.occupancy = sums;
    at.pull = at.occupancy + states;
    at.misfit = at.pull + states;
    at.slope = at.misfit + states;
    at.filter_pull = at.slope + 1;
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
                               .innovations = UB_UNSET(arena, states * UB_BLOCK_STRIDE, float),
                               .posteriors = UB_UNSET(arena, states * UB_BLOCK_STRIDE, float),
                               .spare = UB_UNSET(arena, (2 + 2 * states) * UB_BLOCK_STRIDE, float),
                               .scores = padded != NULL ? padded + UB_PADDING : NULL,
                               .live = UB_NEW(arena, UB_BLOCK_STRIDE, float),
                               .taper = UB_NEW(arena, UB_BLOCK_STRIDE, float)};
}

static size_t width_of(const ub_source_task *task) {
    return task->block.steps * UB_LANES;
}

static const float *innovations_of(const ub_source_task *task) {
    return task->emitter->order > 0 ? task->scratch->innovations : task->source;
}

static size_t innovation_stride(const ub_source_task *task) {
    return task->emitter->filters > 1 ? UB_BLOCK_STRIDE : 0;
}

void ub_source_innovate(const ub_source_task *task) {
    const ub_emitter *emitter = task->emitter;
    const ub_source_scratch *scratch = task->scratch;
    if (emitter->filters > 1) {
        scratch->rows->project(ub_lags(task->source, 0, emitter->order + 1), emitter->taps,
                               emitter->filters, width_of(task), scratch->innovations,
                               UB_BLOCK_STRIDE);
    } else if (emitter->order > 0) {
        ub_filter_forward(scratch->rows, emitter->taps + 1, emitter->order, task->source,
                          width_of(task), scratch->innovations);
    }
}

void ub_source_emit(const ub_source_task *task, bool adds, float *emissions, size_t stride) {
    task->scratch->gaussians->emit(&task->emitter->gaussians, innovations_of(task),
                                   innovation_stride(task), width_of(task), adds, emissions,
                                   stride);
}

/* Without a filter, the innovations' scores are the source's. */
static ub_weighing weighing_of(const ub_source_task *task) {
    const ub_source_scratch *scratch = task->scratch;
    const bool direct = task->emitter->order == 0 && task->scores != NULL;
    return (ub_weighing){.scores = direct ? task->scores : scratch->scores,
                         .state_scores =
                             task->emitter->filters > 1 ? scratch->scores + UB_PADDED_STRIDE : NULL,
                         .state_stride = UB_PADDED_STRIDE,
                         .slopes = task->slopes,
                         .sums = task->sums.occupancy};
}

static void sum_lag_grams(const ub_source_task *task) {
    const ub_emitter *emitter = task->emitter;
    const ub_source_scratch *scratch = task->scratch;
    const size_t width = width_of(task);
    const size_t order = emitter->order;
    const size_t states = emitter->gaussians.states;
    const ub_rows lags = ub_lags(task->source, 1, order);
    float *weights = scratch->spare;
    for (size_t k = 0; k < states; k++) {
        task->sums.lag_counts[k] +=
            scratch->rows->sum(scratch->posteriors + k * UB_BLOCK_STRIDE, width);
    }
    scratch->rows->cross((ub_rows){scratch->posteriors, UB_BLOCK_STRIDE, states}, lags, width,
                         task->sums.lag_sums, order);
    for (size_t f = 0; f < emitter->filters; f++) {
        const ub_rows posteriors = {scratch->posteriors + f * UB_BLOCK_STRIDE, UB_BLOCK_STRIDE,
                                    states / emitter->filters};
        scratch->rows->combine(posteriors, emitter->gaussians.precisions + f, NULL, width, weights);
        scratch->rows->weighted_gram(lags, weights, width, weights + UB_BLOCK_STRIDE,
                                     task->sums.lag_grams + f * order * order);
    }
}

static void pass_through_filters(const ub_source_task *task) {
    const ub_emitter *emitter = task->emitter;
    const ub_source_scratch *scratch = task->scratch;
    const size_t order = emitter->order;
    float *own_scores = scratch->scores + (emitter->filters > 1 ? UB_PADDED_STRIDE : 0);
    if (task->filter_pull) {
        scratch->rows->cross((ub_rows){own_scores, UB_PADDED_STRIDE, emitter->filters},
                             ub_lags(task->source, 1, order), width_of(task),
                             task->sums.filter_pull, order);
    }
    for (size_t f = 0; task->scores != NULL && f < emitter->filters; f++) {
        ub_filter_backward(scratch->rows, emitter->taps + f * (order + 1) + 1, order, task->block,
                           own_scores + f * UB_PADDED_STRIDE,
                           f == 0 ? scratch->scores : task->scores, task->scores);
    }
    if (task->lag_grams) {
        sum_lag_grams(task);
    }
}

/* Those of the first state stand for all. */
static void square_innovations(const ub_source_task *task) {
    ub_source_scratch *scratch = task->scratch;
    const float *innovations = innovations_of(task);
    const size_t width = width_of(task);
    scratch->rows->product(innovations, innovations, width, task->powers);
    if (task->block.warmup == 0) {
        return;
    }
    if (scratch->live_ages != task->block.age) {
        scratch->live_ages = task->block.age;
        for (size_t t = 0; t < width; t++) {
            scratch->live[t] = (float)(task->block.age[t] >= (float)task->block.warmup);
        }
    }
    scratch->rows->product(task->powers, scratch->live, width, task->powers);
}

/* From the innovations' scores to those of the source, and to the sums over its lags. */
static void finish(const ub_source_task *task) {
    ub_source_scratch *scratch = task->scratch;
    const size_t history = task->block.warmup * UB_LANES;
    if (task->emitter->order > 0) {
        pass_through_filters(task);
    } else if (task->scores != NULL) {
        memset(task->scores - history, 0, history * sizeof(float));
    }
    if (task->powers != NULL) {
        square_innovations(task);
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

void ub_source_weigh(const ub_source_task *task) {
    task->scratch->gaussians->weigh(&task->emitter->gaussians, innovations_of(task),
                                    innovation_stride(task), width_of(task),
                                    task->scratch->posteriors, UB_BLOCK_STRIDE, weighing_of(task));
    finish(task);
}

double ub_source_mix(const ub_source_task *task) {
    const bool keeps_posteriors = task->lag_grams && task->emitter->order > 0;
    const double log_likelihood = task->scratch->gaussians->mix(
        &task->emitter->gaussians, innovations_of(task), task->block,
        keeps_posteriors ? task->scratch->posteriors : NULL, weighing_of(task));
    finish(task);
    return log_likelihood;
}
