/* The score of Markov groups. A lone source with a memoryless chain and one filter is a mixture,
 * and needs no forward-backward recursion. */
#include <float.h>
#include <math.h>
#include <string.h>

#include "base/linalg.h"
#include "scores/groups.h"
#include "scores/states.h"

/* The lags' grams cost more than the rest of a pass, and this many samples settle them. One block
 * serves the trial of a lone source, which takes only a few steps. */
enum { GRAM_SAMPLES = 16384, TRIAL_GRAM_SAMPLES = UB_BLOCK_STEPS * UB_LANES };

/* Sharply separated states make the slope a noisy sum of rare, large terms. It counts as at least
 * this share of what it would be if the states were known. */
static const double LEAST_CERTAINTY = 0.01;

typedef struct {
    const ub_source *present;
    ub_source *trial;
    ub_emitter emitter;
    ub_source_coordinates coordinates;
    double dither_per_power; /* over the squared length of its row of the unmixing */
    size_t first_coordinate, first_sum;
} scored_source;

typedef struct {
    const ub_group *present;
    ub_group trial;
    ub_states states;
    bool mixture;
    size_t first_source, first_coordinate, first_sum;
} scored_group;

typedef struct {
    ub_score score;
    ub_pool *pool;
    size_t n, groups;
    size_t interval; /* the lags' grams come from one block in this many */
    scored_source *source;
    scored_group *group;
    ub_source_scratch *scratch; /* per worker */
    ub_pairs pairs;
    bool lag_grams;     /* the pass under way sums them */
    double *statistics; /* those of the pass being evaluated */
} markov_score;

static ub_source_sums source_sums(const markov_score *self, size_t i, double *statistics) {
    return ub_source_sums_at(self->source[i].present, self->score.warmup,
                             statistics + self->source[i].first_sum);
}

static ub_state_sums state_sums(const scored_group *group, double *statistics) {
    return ub_state_sums_at(group->trial.chain.states, statistics + group->first_sum);
}

static const double *counts_of(const markov_score *self, const scored_group *group,
                               double *statistics) {
    return ub_states_counts(&group->trial, state_sums(group, statistics),
                            source_sums(self, group->first_source, statistics).occupancy);
}

/* The dither is noise in the white signal, so it follows the unmixing as real noise would. If it
 * did not, a source that it dominates could gain just by growing. */
static void move_dither(const markov_score *self, const double *unmixing) {
    const size_t n = self->n;
    ub_multiply(UB_NT, n, n, n, unmixing, unmixing, self->pairs.dither);
    for (size_t i = 0; i < n; i++) {
        ub_scale(n, self->source[i].dither_per_power, self->pairs.dither + i * n);
        self->source[i].trial->dither = self->pairs.dither[i * n + i];
    }
}

static size_t move(ub_score *score, ub_direction step, const double *unmixing, bool renews) {
    markov_score *self = (markov_score *)score;
    for (scored_group *group = self->group; group < self->group + self->groups; group++) {
        ub_group_assign(&group->trial, group->present);
        ub_states_move(&group->states, step.own != NULL ? step.own + group->first_coordinate : NULL,
                       &group->trial);
    }
    if (unmixing != NULL) {
        move_dither(self, unmixing);
    }
    for (size_t i = 0; i < self->n; i++) {
        scored_source *source = &self->source[i];
        const scored_group *group = &self->group[self->groups > 1 ? i : 0];
        if (step.own != NULL) {
            ub_source_move(&source->coordinates, step.own + source->first_coordinate,
                           source->trial);
        }
        ub_emitter_set(&source->emitter, source->trial,
                       group->mixture ? group->trial.chain.initial : NULL);
    }
    self->lag_grams = renews && !score->resting;
    return score->statistics;
}

static ub_source_task task_of(const markov_score *self, size_t i, const ub_pass_block *rows) {
    const bool moves = !self->score.resting && self->source[i].coordinates.filters > 0;
    return (ub_source_task){.emitter = &self->source[i].emitter,
                            .scratch = &self->scratch[rows->worker],
                            .block = rows->block,
                            .source = ub_row(rows->sources, i),
                            .scores = rows->scores != NULL ? rows->scores + i * rows->stride : NULL,
                            .slopes = rows->slopes != NULL ? rows->slopes + i * rows->stride : NULL,
                            .powers = rows->powers != NULL ? rows->powers + i * rows->stride : NULL,
                            .filter_pull = moves,
                            .lag_grams =
                                moves && self->lag_grams && rows->index % self->interval == 0};
}

static ub_source_task summing_task_of(const markov_score *self, size_t i,
                                      const ub_pass_block *rows) {
    ub_source_task task = task_of(self, i, rows);
    task.sums = source_sums(self, i, rows->statistics);
    return task;
}

static void emit(const ub_score *score, size_t chain, const ub_pass_block *rows, float *emissions,
                 size_t stride) {
    const markov_score *self = (const markov_score *)score;
    const scored_group *group = &self->group[chain];
    for (size_t i = 0; i < group->trial.count; i++) {
        const ub_source_task task = task_of(self, group->first_source + i, rows);
        ub_source_innovate(&task);
        ub_source_emit(&task, i > 0, emissions, stride);
    }
}

static void score_group(const markov_score *self, size_t index, const ub_pass_block *rows) {
    const scored_group *group = &self->group[index];
    const ub_source_scratch *scratch = &self->scratch[rows->worker];
    ub_state_sums sums = state_sums(group, rows->statistics);
    if (group->mixture) {
        const ub_source_task task = summing_task_of(self, group->first_source, rows);
        ub_source_innovate(&task);
        *sums.log_likelihood += ub_source_mix(&task);
        return;
    }
    sums.counts = self->score.resting ? NULL : sums.counts;
    emit(&self->score, index, rows, scratch->posteriors, UB_BLOCK_STRIDE);
    ub_states_infer(&group->states, rows, scratch->posteriors, scratch->spare, sums);
    /* The last source's innovations are still at hand. */
    for (size_t i = group->trial.count; i-- > 0;) {
        const ub_source_task task = summing_task_of(self, group->first_source + i, rows);
        if (i + 1 < group->trial.count) {
            ub_source_innovate(&task);
        }
        ub_source_weigh(&task);
    }
}

static void score_block(void *score, const ub_pass_block *rows) {
    const markov_score *self = score;
    for (size_t g = 0; g < self->groups; g++) {
        score_group(self, g, rows);
    }
}

static void exchange_links(void *context, size_t index, size_t worker) {
    (void)worker;
    const markov_score *self = context;
    scored_group *group = &self->group[index];
    if (!group->mixture) {
        *state_sums(group, self->statistics).log_likelihood +=
            ub_links_exchange(&group->states.links);
    }
}

/* Adds what the dither would have added to the products of a source's score. */
static void add_dither(const markov_score *self, size_t i, const ub_pass_sums *sums) {
    const ub_source *source = self->source[i].trial;
    const double *occupancy = source_sums(self, i, sums->statistics).occupancy;
    double slope = 0;
    for (size_t k = 0; k < source->states; k++) {
        const double *filter = source->filters + k * source->order;
        slope += occupancy[k] * (1 + ub_dot(source->order, filter, filter)) / source->variances[k];
    }
    ub_add_scaled(self->n, slope, self->pairs.dither + i * self->n,
                  sums->score_source + i * self->n);
}

static double evaluate(ub_score *score, const ub_pass_sums *sums, double *gradient) {
    markov_score *self = (markov_score *)score;
    self->statistics = sums->statistics;
    ub_parallel(self->pool, self->groups, exchange_links, self);
    double objective = 0;
    for (const scored_group *group = self->group; group < self->group + self->groups; group++) {
        objective += *state_sums(group, sums->statistics).log_likelihood;
        objective += ub_states_gradient(&group->states, &group->trial,
                                        counts_of(self, group, sums->statistics),
                                        gradient + group->first_coordinate);
    }
    for (size_t i = 0; i < self->n; i++) {
        const scored_source *source = &self->source[i];
        const ub_source_sums own = source_sums(self, i, sums->statistics);
        objective += ub_source_add_priors(&source->coordinates, source->trial, own);
        ub_source_gradient(&source->coordinates, own, gradient + source->first_coordinate);
        if (sums->score_source != NULL) {
            add_dither(self, i, sums);
        }
    }
    return objective;
}

static void describe_to_pairs(const markov_score *self, size_t i, const ub_pass_sums *sums) {
    const ub_pairs *pairs = &self->pairs;
    const ub_source *source = self->source[i].present;
    const ub_source_sums own = source_sums(self, i, sums->statistics);
    double precision = 0;
    for (size_t k = 0; k < source->states; k++) {
        precision += own.occupancy[k] / source->variances[k];
    }
    const double certainty = fmax(*own.slope / precision, LEAST_CERTAINTY);
    double *lags = pairs->score_lags + i * pairs->lags;
    memset(lags, 0, pairs->lags * sizeof *lags);
    for (size_t k = 0; k < source->states; k++) {
        ub_add_filter_lags(source->filters + k * source->order, source->order,
                           certainty * own.occupancy[k] / source->variances[k] / pairs->samples,
                           lags);
    }
    memcpy(pairs->source_lags + i * pairs->lags, own.source_lags, pairs->lags * sizeof *lags);
    pairs->source_lags[i * pairs->lags] *=
        1 + source->dither * pairs->samples / fmax(sums->power[i], DBL_MIN);
    pairs->mean_slope[i] = *own.slope / pairs->samples;
    pairs->gaussian[i] = source->states == 1 || self->group->trial.shared;
}

static void accept(ub_score *score, const ub_pass_sums *sums) {
    const markov_score *self = (markov_score *)score;
    for (const scored_group *group = self->group; group < self->group + self->groups; group++) {
        ub_group_assign(group->present, &group->trial);
        if (!score->resting) {
            ub_states_measure(&group->states, group->present,
                              counts_of(self, group, sums->statistics));
        }
    }
    for (size_t i = 0; i < self->n; i++) {
        if (!score->resting) {
            ub_source_measure(&self->source[i].coordinates, self->source[i].present,
                              source_sums(self, i, sums->statistics), self->lag_grams);
        }
        if (sums->power != NULL) {
            describe_to_pairs(self, i, sums);
        }
    }
    if (sums->power != NULL) {
        ub_pairs_measure(&self->pairs, sums);
    }
}

static void precondition(const ub_score *score, ub_direction vector) {
    const markov_score *self = (const markov_score *)score;
    for (size_t g = 0; vector.own != NULL && g < self->groups; g++) {
        ub_states_precondition(&self->group[g].states,
                               vector.own + self->group[g].first_coordinate);
    }
    for (size_t i = 0; vector.own != NULL && i < self->n; i++) {
        const scored_source *source = &self->source[i];
        ub_source_precondition(&source->coordinates, source->present,
                               vector.own + source->first_coordinate);
    }
    if (vector.unmixing != NULL) {
        ub_pairs_precondition(&self->pairs, vector.unmixing);
    }
}

static void add_group(markov_score *self, ub_arena *arena, const ub_score_plan *plan, size_t index,
                      size_t first_source) {
    const ub_group *present = &plan->group[index];
    ub_score *score = &self->score;
    scored_group *group = &self->group[index];
    *group = (scored_group){
        .present = present,
        .trial = ub_group_copy(arena, present),
        .states = ub_states_create(arena, plan->timeline, present, plan->held.states),
        .mixture = present->count == 1 && present->memoryless &&
                   (present->source->order == 0 || ub_source_filters(present->source) == 1),
        .first_source = first_source,
        .first_coordinate = score->coordinates,
        .first_sum = score->statistics};
    score->coordinates += ub_states_coordinates(&group->states);
    score->statistics += ub_state_sum_count(present->chain.states);
    for (size_t i = 0; i < present->count && !arena->failed; i++) {
        const ub_source *own = &present->source[i];
        scored_source *source = &self->source[first_source + i];
        *source = (scored_source){
            .present = own,
            .trial = &group->trial.source[i],
            .emitter = ub_emitter_create(arena, own),
            .coordinates = ub_source_coordinates_create(arena, own, present->centred, plan->held),
            .first_coordinate = score->coordinates,
            .first_sum = score->statistics};
        if (plan->unmixing != NULL) {
            const double *row = plan->unmixing + (first_source + i) * self->n;
            source->dither_per_power = own->dither / ub_dot(self->n, row, row);
        }
        score->coordinates += ub_source_coordinate_count(&source->coordinates);
        score->statistics += ub_source_sum_count(own, plan->warmup);
    }
}

ub_score *ub_markov_score(ub_arena *arena, const ub_score_plan *plan) {
    static const ub_score_methods methods = {move,   score_block,  evaluate,
                                             accept, precondition, emit};
    markov_score *self = UB_NEW(arena, 1, markov_score);
    if (arena->failed) {
        return NULL;
    }
    const size_t n = ub_groups_sources(plan->group, plan->groups);
    const double samples = (double)ub_timeline_live_samples(plan->timeline, plan->warmup);
    const size_t gram_samples =
        n == 1 && plan->unmixing == NULL ? TRIAL_GRAM_SAMPLES : GRAM_SAMPLES;
    *self = (markov_score){.score = {.methods = &methods,
                                     .sources = n,
                                     .warmup = plan->warmup,
                                     .samples = samples,
                                     .scales = plan->held.states},
                           .pool = plan->pool,
                           .n = n,
                           .groups = plan->groups,
                           /* Odd, so that two threads that take blocks in turn share these ones. */
                           .interval = plan->all_products ? 1 : (size_t)samples / gram_samples | 1U,
                           .source = UB_NEW(arena, n, scored_source),
                           .group = UB_NEW(arena, plan->groups, scored_group),
                           .scratch = UB_NEW(arena, ub_pool_size(plan->pool), ub_source_scratch)};
    size_t states = 0;
    for (size_t g = 0, first = 0; g < plan->groups && !arena->failed; g++) {
        add_group(self, arena, plan, g, first);
        first += plan->group[g].count;
        states = ub_max(states, plan->group[g].chain.states);
    }
    for (size_t worker = 0; worker < ub_pool_size(plan->pool) && !arena->failed; worker++) {
        self->scratch[worker] = ub_source_scratch_create(arena, states);
    }
    if (plan->unmixing != NULL) {
        self->pairs = ub_pairs_create(arena, n, plan->warmup, samples);
        self->pairs.scales = plan->held.states;
        self->score.variance = self->pairs.variance;
        self->score.pairs = &self->pairs;
    }
    return arena->failed ? NULL : &self->score;
}

ub_source_statistics ub_markov_statistics(const ub_score *score, const ub_pass_sums *sums,
                                          size_t source) {
    const markov_score *self = (const markov_score *)score;
    return (ub_source_statistics){source_sums(self, source, sums->statistics),
                                  &self->source[source].coordinates};
}

double ub_group_log_likelihood(const ub_score *score, const ub_pass_sums *sums, size_t group) {
    const markov_score *self = (const markov_score *)score;
    return *state_sums(&self->group[group], sums->statistics).log_likelihood;
}
