#include "independent/sizes.h"

#include <math.h>
#include <string.h>

#include "independent/guess.h"
#include "independent/order.h"
#include "model/model.h"
#include "solve/traits.h"

enum { HIGHEST_ORDER = 32, HIGHEST_ORDER_PER_STATE = 16 };

/* A rough model must not see the last traces of other sources. It would learn to predict them, and
 * a tone that is predicted no longer pulls at the unmixing. */
static const double ROUGH_DITHER = 1e-4;

typedef struct {
    ub_source source;
    double score; /* the penalised log-likelihood less BIC's penalty */
} candidate;

/* States of one family around one filter. */
typedef struct {
    const ub_source *base; /* one state */
    bool memoryless;
    ub_guess_sample sample;
} lineage;

/* The search for one source, on one thread. */
typedef struct {
    ub_arena arena;
    unbraid_error error;
    unbraid_status status;
    ub_signal row;
    ub_size_search search;
    size_t states; /* asked for, or 0 */
    size_t warmup;
    ub_order_range orders;
    const ub_source *present;
    double present_score;
    candidate best;
} searcher;

size_t ub_order_limit(const ub_timeline *timeline) {
    size_t limit = ub_min(HIGHEST_ORDER, timeline->samples / 40);
    while (limit > 0 && 8 * ub_timeline_live_samples(timeline, limit) < 7 * timeline->samples) {
        limit /= 2;
    }
    return limit;
}

static unbraid_status improve(searcher *self, candidate *own, size_t iterations) {
    ub_estimator estimator;
    const ub_estimation estimation = {
        .signal = &self->row, .sources = &own->source, .warmup = self->warmup, .memory = 6};
    unbraid_status status = ub_estimator_begin(&estimator, &estimation, &self->error);
    if (status == UNBRAID_OK) {
        status = ub_iterate(NULL, (ub_loop){.limit = iterations, .tolerance = 0.7},
                            ub_estimator_step, &estimator, NULL);
        ub_estimator_read(&estimator, &own->source, NULL);
        own->score = estimator.lbfgs.objective -
                     self->orders.penalty * (double)ub_source_freedoms(&own->source);
    }
    ub_estimator_free(&estimator);
    return status;
}

static void consider(searcher *self, const candidate *own) {
    const bool allowed = self->states == 0 || self->states == own->source.parameters.chain.states;
    if (allowed && own->score > self->best.score) {
        self->best = *own;
    }
}

static unbraid_status try_states(searcher *self, const lineage *line, size_t states,
                                 size_t iterations, candidate *own) {
    const unbraid_source *base = &line->base->parameters;
    own->source = *line->base;
    own->source.memoryless = line->memoryless;
    own->source.typical_variance = base->variances[0];
    ub_source_allocate(&self->arena, &own->source.parameters, states, base->order);
    if (self->arena.failed) {
        return UB_NO_MEMORY(&self->error);
    }
    for (size_t k = 0; k < states; k++) {
        memcpy(own->source.parameters.filters + k * base->order, base->filters,
               base->order * sizeof(double));
    }
    ub_guess_states(&line->sample, &own->source);
    UB_TRY(improve(self, own, iterations));
    consider(self, own);
    return UNBRAID_OK;
}

static unbraid_status white_gaussian(searcher *self, ub_traits traits, ub_source *source) {
    const double variance = fmax(traits.variance, 1e-12);
    *source = (ub_source){.memoryless = true,
                          .dither = (self->search == UB_SIZES_ROUGH ? ROUGH_DITHER : UB_DITHER) *
                                    variance,
                          .typical_variance = variance};
    ub_source_allocate(&self->arena, &source->parameters, 1, 0);
    if (self->arena.failed) {
        return UB_NO_MEMORY(&self->error);
    }
    source->parameters.chain.initial[0] = source->parameters.chain.transitions[0] = 1;
    source->parameters.means[0] = traits.mean;
    source->parameters.variances[0] = variance;
    return UNBRAID_OK;
}

/* The families worth trying for innovations with these traits. */
static size_t list_lineages(const searcher *self, const ub_source *base, const float *innovations,
                            ub_traits traits, bool with_scales, lineage *lines) {
    const bool timed = self->search != UB_SIZES_TIMELESS;
    const bool persists = timed && ub_has_time_structure(traits);
    const bool needed = self->states > 1 || self->search == UB_SIZES_TIMELESS;
    const bool shaped = traits.shape_test > 3;
    const bool peaked = traits.kurtosis > 2.5 * traits.skewness * traits.skewness;
    const bool wanted[] = {[UB_SCALES] = with_scales &&
                                         (persists || ((shaped || needed) && traits.kurtosis > 0)),
                           [UB_LEVELS] = (shaped || needed) && !peaked};
    size_t count = 0;
    for (ub_family family = UB_SCALES; family <= UB_LEVELS; family++) {
        if (wanted[family]) {
            lines[count] = (lineage){.base = base, .memoryless = !persists};
            ub_guess_draw(&self->row.timeline, innovations, self->warmup, family, persists,
                          traits.mean, base->parameters.variances[0], &lines[count++].sample);
        }
    }
    return count;
}

static unbraid_status filter_row(searcher *self, const unbraid_source *source,
                                 const float **result) {
    const size_t width = ub_timeline_width(&self->row.timeline);
    float *innovations = UB_NEW(&self->arena, width, float);
    if (innovations == NULL) {
        return UB_NO_MEMORY(&self->error);
    }
    float minus[UNBRAID_MAX_ORDER];
    for (size_t l = 0; l < source->order; l++) {
        minus[l] = (float)-source->filters[l];
    }
    ub_filter_forward(ub_row_kernels_for(ub_best_isa()), minus, source->order, self->row.values,
                      width, innovations);
    *result = innovations;
    return UNBRAID_OK;
}

/* Grows the winning family while BIC rises. Levels get a second chance, because three states may
 * fit four levels no better than two do. */
static unbraid_status grow(searcher *self, const lineage *line, double score) {
    static const size_t counts[] = {4, 6, 8};
    size_t chances = line->sample.family == UB_LEVELS ? 2 : 1;
    for (size_t i = 0; i < sizeof counts / sizeof *counts && chances > 0; i++) {
        candidate own;
        UB_TRY(try_states(self, line, counts[i], 8, &own));
        chances -= own.score <= score;
        score = fmax(score, own.score);
    }
    candidate two;
    return self->best.source.parameters.chain.states <= 3 ? try_states(self, line, 2, 8, &two)
                                                          : UNBRAID_OK;
}

static unbraid_status choose_states(searcher *self, const lineage *lines, size_t count) {
    const size_t usual = self->search == UB_SIZES_TIMELESS ? 4 : 3;
    const size_t states = self->states > 0 ? self->states : usual;
    const lineage *winner = NULL;
    double score = -INFINITY;
    for (size_t i = 0; i < count && states > 1; i++) {
        candidate own;
        UB_TRY(try_states(self, &lines[i], states, self->search == UB_SIZES_FULL ? 8 : 4, &own));
        winner = own.score > score ? &lines[i] : winner;
        score = fmax(score, own.score);
    }
    if (winner == NULL || self->states > 0 || self->search == UB_SIZES_ROUGH) {
        return UNBRAID_OK;
    }
    candidate larger;
    return self->search == UB_SIZES_FULL ? grow(self, winner, score)
                                         : try_states(self, winner, 6, 4, &larger);
}

/* The one-state regression was led by the loudest moments. Weighted by the states, it may differ.
 */
static unbraid_status choose_filters_again(searcher *self) {
    const unbraid_source *best = &self->best.source.parameters;
    ub_order_range range = self->orders;
    range.most = ub_min(range.most, ub_max(range.least, 2 * best->order + 2));
    if (best->chain.states == 1 || range.most == 0) {
        return UNBRAID_OK;
    }
    candidate own;
    UB_TRY(ub_choose_filters(&self->row, self->warmup, &self->best.source, range, &self->arena,
                             &own.source, &self->error));
    if (own.source.parameters.order != best->order ||
        own.source.parameters.shared_filter != best->shared_filter) {
        UB_TRY(improve(self, &own, 3));
        consider(self, &own);
    }
    return UNBRAID_OK;
}

static unbraid_status search_afresh(searcher *self) {
    const ub_timeline *timeline = &self->row.timeline;
    const ub_traits raw = ub_row_traits(timeline, self->row.values, self->warmup);
    ub_source *white = UB_NEW(&self->arena, 1, ub_source);
    candidate *gaussian = UB_NEW(&self->arena, 1, candidate);
    lineage *lines = UB_NEW(&self->arena, 3, lineage);
    UB_TRY(self->arena.failed ? UB_NO_MEMORY(&self->error) : white_gaussian(self, raw, white));
    gaussian->source = *white;
    const float *innovations = self->row.values;
    ub_traits traits = raw;
    if (self->orders.least > 0 || (self->orders.most > 0 && raw.colour_test > 2)) {
        UB_TRY(ub_choose_filters(&self->row, self->warmup, white, self->orders, &self->arena,
                                 &gaussian->source, &self->error));
        UB_TRY(filter_row(self, &gaussian->source.parameters, &innovations));
        traits = ub_row_traits(timeline, innovations, self->warmup);
    }
    gaussian->source.typical_variance = gaussian->source.parameters.variances[0];
    UB_TRY(improve(self, gaussian, 0));
    if (self->search != UB_SIZES_TIMELESS || self->states == 1) {
        consider(self, gaussian);
    }
    size_t count = list_lineages(self, &gaussian->source, innovations, traits, true, lines);
    /* A source that steps between levels looks coloured, but needs no filter. */
    if (gaussian->source.parameters.order > 0 && self->orders.least == 0 && traits.shape_test > 3) {
        count += list_lineages(self, white, self->row.values, raw, false, lines + count);
    }
    UB_TRY(choose_states(self, lines, count));
    return self->search == UB_SIZES_FULL ? choose_filters_again(self) : UNBRAID_OK;
}

static unbraid_status take_present(searcher *self, double stay, size_t iterations) {
    candidate own = {*self->present, 0};
    own.source.parameters = ub_source_copy(&self->arena, &self->present->parameters);
    if (self->arena.failed) {
        return UB_NO_MEMORY(&self->error);
    }
    own.source.dither *= self->search == UB_SIZES_FULL ? UB_DITHER / ROUGH_DITHER : 1;
    if (stay > 0) {
        own.source.memoryless = false;
        ub_make_sticky(&own.source.parameters.chain, own.source.parameters.chain.initial, stay);
    }
    UB_TRY(improve(self, &own, iterations));
    consider(self, &own);
    return UNBRAID_OK;
}

static unbraid_status search(searcher *self) {
    if (self->search == UB_SIZES_FULL || self->search == UB_SIZES_ADD_CHAIN) {
        UB_TRY(take_present(self, 0, 0));
        self->present_score = self->best.score;
    }
    if (self->search != UB_SIZES_ADD_CHAIN) {
        return search_afresh(self);
    }
    const ub_traits traits = ub_row_traits(&self->row.timeline, self->row.values, 0);
    return ub_has_time_structure(traits) ? take_present(self, 0.8, 8) : UNBRAID_OK;
}

static void search_row(void *context, size_t row, size_t worker) {
    (void)worker;
    searcher *self = (searcher *)context + row;
    if (self->present == NULL) {
        return;
    }
    self->status = search(self);
    ub_arena kept = {0};
    self->best.source.parameters = ub_source_copy(&kept, &self->best.source.parameters);
    ub_release(&self->arena);
    self->arena = kept;
}

bool ub_init_is_provisional(const unbraid_settings *settings) {
    const unbraid_model *init = settings->init;
    const bool insisted = (settings->fix & UNBRAID_FIX_SOURCES) || settings->iterations == 0;
    return init != NULL && init->fit.outcome == UNBRAID_INTERRUPTED && init->fit.iterations == 0 &&
           !insisted;
}

const unbraid_source *ub_given_sources(const unbraid_settings *settings) {
    const unbraid_model *init = settings->init;
    return init == NULL || init->kind == UNBRAID_MODEL_COUPLED || ub_init_is_provisional(settings)
               ? NULL
               : init->source;
}

static size_t states_asked(const unbraid_settings *settings, size_t source) {
    const unbraid_source *given = ub_given_sources(settings);
    if (settings->states != NULL) {
        return (size_t)settings->states[source < settings->state_counts ? source : 0];
    }
    return given != NULL ? given[source].chain.states : 0;
}

static searcher plan_search(const unbraid_settings *settings, const ub_timeline *timeline,
                            ub_size_search search) {
    searcher plan = {.search = search, .best.score = -INFINITY};
    if (settings->order != UNBRAID_AUTO) {
        plan.orders.least = plan.orders.most = plan.orders.most_per_state = (size_t)settings->order;
    } else if (search == UB_SIZES_ROUGH || search == UB_SIZES_FULL) {
        plan.orders.most = ub_order_limit(timeline);
        plan.orders.most_per_state = HIGHEST_ORDER_PER_STATE;
    }
    plan.warmup = plan.orders.most;
    plan.orders.penalty = 0.5 * log((double)timeline->samples);
    return plan;
}

unbraid_status ub_choose_sizes(ub_job *job, const ub_signal *rows, ub_size_search search,
                               const bool *kept, ub_arena *arena, ub_source *sources,
                               double *gains) {
    ub_arena scratch = {0};
    searcher *searchers = UB_NEW(&scratch, rows->rows, searcher);
    if (searchers == NULL) {
        return UB_NO_MEMORY(job->error);
    }
    const searcher plan = plan_search(&job->settings, &rows->timeline, search);
    for (size_t i = 0; i < rows->rows; i++) {
        searchers[i] = plan;
        searchers[i].row = ub_signal_view(rows, i, 1);
        searchers[i].states = states_asked(&job->settings, i);
        searchers[i].present = kept != NULL && kept[i] ? NULL : &sources[i];
    }
    ub_parallel(job->pool, rows->rows, search_row, searchers);
    unbraid_status status = UNBRAID_OK;
    for (size_t i = 0; i < rows->rows; i++) {
        searcher *own = &searchers[i];
        if (own->present != NULL) {
            sources[i] = own->best.source;
            sources[i].parameters = ub_source_copy(arena, &own->best.source.parameters);
        }
        if (gains != NULL) {
            gains[i] = own->present != NULL
                           ? (own->best.score - own->present_score) / (double)rows->timeline.samples
                           : 0;
        }
        if (own->status != UNBRAID_OK) {
            status = UB_FAIL(job->error, own->status, "%s", own->error.message);
        } else if (own->arena.failed || arena->failed) {
            status = UB_NO_MEMORY(job->error);
        }
        ub_release(&own->arena);
    }
    ub_release(&scratch);
    return status;
}
