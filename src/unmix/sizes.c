#include "unmix/sizes.h"

#include <math.h>

#include "base/linalg.h"
#include "chain/priors.h"
#include "prepare/traits.h"
#include "unmix/clusters.h"
#include "unmix/optimiser.h"

/* A rough model must not see the last traces of other sources, 40 dB down. It would learn to
 * predict them, and a tone that is predicted no longer pulls at the unmixing. */
static const double ROUGH_DITHER = 1e-4;

/* Steps that a model gets to show its worth, and within how many standard errors it may stop. */
enum { BRIEF_TRIAL = 4, TRIAL = 8, MOST_STATES = 8 };
static const double TRIAL_TOLERANCE = 0.7;

/* A source with a bound tells most about the unmixing at its edges. They hold few samples, so they
 * go on sharpening long after the likelihood has all but stopped rising. */
enum { EDGE_STEPS = 48 };
static const double EDGE_TOLERANCE = 0.05;

typedef struct {
    ub_group group;
    bool levels; /* its states began with different means */
    double bic;  /* the penalised log-likelihood less BIC's penalty */
} candidate;

/* States of one family around one set of filters. */
typedef struct {
    ub_group base; /* one state */
    ub_family family;
    ub_innovation_sample *clusters;
    double bic; /* of its first trial */
} state_family;

/* The search for one group. */
typedef struct {
    ub_arena arena;
    unbraid_error error;
    unbraid_status status;
    ub_job *job; /* NULL in a worker thread */
    ub_search_depth depth;
    ub_signal rows;
    ub_order_range orders;
    ub_wish wish;
    const double *rounding;
    const ub_group *present;
    ub_traits *traits; /* of the rows */
    double present_bic;
    candidate best;
    state_family families[3];
    size_t family_count;
} searcher;

static ub_pool *pool_of(const searcher *self) {
    return self->job != NULL ? self->job->pool : NULL;
}

static void consider(searcher *self, const candidate *own) {
    const bool allowed = self->wish.states == 0 || self->wish.states == own->group.chain.states;
    if (allowed && own->bic > self->best.bic) {
        self->best = *own;
    }
}

/* Many sources' filters cost more to move than they change the verdict on their states. */
static unbraid_status improve(searcher *self, candidate *own, size_t steps) {
    const ub_score_plan plan = {.pool = pool_of(self),
                                .group = &own->group,
                                .groups = 1,
                                .held.filters = steps == 0 || own->group.count > 1,
                                .warmup = self->orders.most};
    const ub_loop loop = {.stage = "choosing sizes",
                          .limit = steps,
                          .tolerance = steps > TRIAL ? EDGE_TOLERANCE : TRIAL_TOLERANCE};
    ub_arena arena = {0};
    ub_optimiser optimiser;
    unbraid_status status =
        self->arena.failed
            ? UB_NO_MEMORY(&self->error)
            : ub_optimiser_begin_groups(&optimiser, &arena, &self->rows, plan, &self->error);
    if (status == UNBRAID_OK) {
        status = ub_iterate(self->job, loop, ub_optimiser_step, &optimiser, NULL);
        own->bic = optimiser.lbfgs.objective - ub_bic_penalty(ub_group_parameters(&own->group),
                                                              (double)self->rows.timeline.samples);
    }
    ub_release(&arena);
    return status;
}

static unbraid_status try_states(searcher *self, const state_family *family, size_t states,
                                 double *bic) {
    candidate own = {.group = ub_group_with_states(&self->arena, &family->base, states),
                     .levels = family->family == UB_LEVELS};
    if (!self->arena.failed) {
        ub_guess_states(family->clusters, &own.group);
    }
    UB_TRY(improve(self, &own, self->depth == UB_SEARCH_FULL ? TRIAL : BRIEF_TRIAL));
    consider(self, &own);
    *bic = own.bic;
    return UNBRAID_OK;
}

/* What any source of the group shows. Its shape is that of the most telling one. */
static ub_traits pool_traits(size_t count, const ub_traits *traits) {
    ub_traits pooled = traits[0];
    for (size_t i = 1; i < count; i++) {
        const ub_traits before = pooled;
        pooled = traits[i].shape_test > before.shape_test ? traits[i] : before;
        pooled.colour_test = fmax(before.colour_test, traits[i].colour_test);
        pooled.burst_test = fmax(before.burst_test, traits[i].burst_test);
    }
    return pooled;
}

static void add_family(searcher *self, const ub_group *base, ub_rows innovations, ub_traits traits,
                       ub_family kind) {
    const bool persists =
        self->depth != UB_SEARCH_MIXTURE && (ub_has_time_structure(traits) || base->count > 1);
    const bool shaped = traits.shape_test > UB_SUGGESTIVE || self->wish.states > 1 ||
                        self->depth == UB_SEARCH_MIXTURE;
    /* A skewed density has a kurtosis of 1.5 times its squared skewness if it is a gamma. */
    const bool peaked = traits.kurtosis > 2.5 * traits.skewness * traits.skewness;
    if (kind == UB_SCALES ? !persists && !(shaped && traits.kurtosis > 0)
                          : !shaped || peaked || base->correlations != NULL) {
        return;
    }
    state_family *family = &self->families[self->family_count++];
    *family = (state_family){.base = *base, .family = kind};
    family->base.memoryless = !persists;
    family->base.centred = base->centred && kind == UB_SCALES;
    family->clusters = ub_sample_innovations(
        &self->arena, &(ub_cluster_plan){.timeline = &self->rows.timeline,
                                         .innovations = innovations,
                                         .group = base,
                                         .warmup = self->orders.most,
                                         .family = kind,
                                         .persists = persists,
                                         .most = ub_max(self->wish.states, MOST_STATES)});
}

/* Adds states while BIC rises, and then tries one fewer where their exact number means something.
 * Levels get a second chance, because three states may fit four levels no better than two do. */
static unbraid_status grow(searcher *self, const state_family *family) {
    static const size_t counts[] = {4, 6, MOST_STATES};
    size_t chances = family->family == UB_LEVELS ? 2 : 1;
    size_t best = 3;
    double best_bic = family->bic;
    for (size_t i = 0; i < sizeof counts / sizeof *counts && chances > 0; i++) {
        double bic = 0;
        UB_TRY(try_states(self, family, counts[i], &bic));
        chances -= bic <= best_bic;
        best = bic > best_bic ? counts[i] : best;
        best_bic = fmax(best_bic, bic);
    }
    const bool countable = family->family == UB_LEVELS || family->base.count > 1;
    return best == 3 || (countable && best > 4) ? try_states(self, family, best - 1, &best_bic)
                                                : UNBRAID_OK;
}

static unbraid_status choose_states(searcher *self) {
    const size_t usual = self->depth == UB_SEARCH_MIXTURE ? 4 : 3;
    const size_t states = self->wish.states > 0 ? self->wish.states : usual;
    const state_family *winner = NULL;
    for (size_t i = 0; i < self->family_count && states > 1; i++) {
        state_family *family = &self->families[i];
        UB_TRY(try_states(self, family, states, &family->bic));
        winner = winner == NULL || family->bic > winner->bic ? family : winner;
    }
    if (winner == NULL || self->wish.states > 0 || self->depth == UB_SEARCH_ROUGH) {
        return UNBRAID_OK;
    }
    if (self->depth == UB_SEARCH_MIXTURE) {
        return try_states(self, winner, 6, &(double){0});
    }
    /* Too few levels lose to a filter that follows the steps, so unfiltered ones grow regardless.
     */
    for (size_t i = 0; i < self->family_count; i++) {
        const state_family *family = &self->families[i];
        const bool unfiltered =
            ub_groups_order(&family->base, 1) < ub_groups_order(&winner->base, 1);
        UB_TRY(family == winner || unfiltered ? grow(self, family) : UNBRAID_OK);
    }
    return UNBRAID_OK;
}

static unbraid_status choose_orders(searcher *self, ub_order_range range, ub_group *group) {
    const ub_order_search search = {pool_of(self), &self->rows, self->orders.most, range};
    return self->arena.failed ? UB_NO_MEMORY(&self->error)
                              : ub_choose_orders(&search, &self->arena, group, NULL, &self->error);
}

/* The one-state regression was led by the loudest moments. Weighted by the states, it may differ.
 */
static unbraid_status choose_orders_again(searcher *self) {
    const ub_group *best = &self->best.group;
    ub_order_range range = self->orders;
    range.most = ub_min(range.most, ub_max(range.least, 2 * ub_groups_order(best, 1) + 2));
    if (best->chain.states == 1 || range.most == 0 || self->wish.given.filters) {
        return UNBRAID_OK;
    }
    candidate own = {.group = ub_group_copy(&self->arena, best), .levels = self->best.levels};
    UB_TRY(choose_orders(self, range, &own.group));
    if (best->count > 1 || ub_group_parameters(&own.group) != ub_group_parameters(best)) {
        UB_TRY(improve(self, &own, BRIEF_TRIAL - 1));
        consider(self, &own);
    }
    return UNBRAID_OK;
}

static void set_dither(const searcher *self, const ub_group *group) {
    const double share = self->depth == UB_SEARCH_ROUGH ? ROUGH_DITHER : UB_DITHER;
    for (size_t i = 0; i < group->count && !self->arena.failed; i++) {
        group->source[i].dither = share * self->traits[i].variance + self->rounding[i];
    }
}

/* Gives one state the moments of its innovations, with these traits. */
static void take_moments(const ub_group *group, const ub_traits *traits) {
    for (size_t i = 0; i < group->count; i++) {
        ub_source *source = &group->source[i];
        source->means[0] = group->centred ? 0 : traits[i].mean;
        source->typical_variance = source->variances[0] =
            traits[i].variance + pow(traits[i].mean - source->means[0], 2) + ub_dithered(source, 0);
    }
}

static unbraid_status innovate(searcher *self, const ub_group *group, ub_rows *rows,
                               ub_traits *traits) {
    const size_t width = ub_timeline_width(&self->rows.timeline);
    float *values = UB_NEW(&self->arena, group->count * width, float);
    if (values == NULL) {
        return UB_NO_MEMORY(&self->error);
    }
    for (size_t i = 0; i < group->count; i++) {
        ub_filter_row(group, i, ub_signal_row(&self->rows, i), width, values + i * width);
        traits[i] = ub_row_traits(&self->rows.timeline, values + i * width, self->orders.most);
    }
    *rows = (ub_rows){values, (ptrdiff_t)width, group->count};
    return UNBRAID_OK;
}

static unbraid_status search_afresh(searcher *self) {
    const size_t count = self->present->count;
    const ub_traits raw = pool_traits(count, self->traits);
    ub_group *white = UB_NEW(&self->arena, 1, ub_group);
    ub_group *filtered = UB_NEW(&self->arena, 1, ub_group);
    ub_traits *traits = UB_COPY(&self->arena, self->traits, count, ub_traits);
    const ub_group blank =
        ub_group_create(&self->arena, count, self->present->correlations != NULL);
    if (self->arena.failed) {
        return UB_NO_MEMORY(&self->error);
    }
    *white = blank;
    white->centred = self->present->shared;
    white->shared = self->present->shared;
    set_dither(self, white);
    take_moments(white, traits);
    *filtered = ub_group_copy(&self->arena, white);
    for (size_t i = 0; self->wish.given.filters && i < count && !self->arena.failed; i++) {
        filtered->source[i].order = self->present->source[i].order;
        filtered->source[i].filters = self->present->source[i].filters;
    }
    if (!self->wish.given.filters &&
        (self->orders.least > 0 || (self->orders.most > 0 && raw.colour_test > 2))) {
        UB_TRY(choose_orders(self, self->orders, filtered));
    }
    UB_TRY(self->arena.failed ? UB_NO_MEMORY(&self->error) : UNBRAID_OK);
    ub_rows innovations = ub_signal_rows(&self->rows);
    const bool has_filters = ub_groups_order(filtered, 1) > 0;
    if (has_filters) {
        UB_TRY(innovate(self, filtered, &innovations, traits));
        take_moments(filtered, traits);
    }
    if (self->depth != UB_SEARCH_MIXTURE || self->wish.states == 1) {
        candidate gaussian = {.group = ub_group_copy(&self->arena, filtered)};
        UB_TRY(improve(self, &gaussian, filtered->correlations != NULL ? TRIAL : 0));
        consider(self, &gaussian);
        filtered->correlations = gaussian.group.correlations;
    }
    const ub_traits pooled = pool_traits(count, traits);
    add_family(self, filtered, innovations, pooled, UB_SCALES);
    add_family(self, filtered, innovations, pooled, UB_LEVELS);
    /* A source that steps between levels looks coloured, but needs no filter. */
    if (has_filters && self->orders.least == 0 && !self->wish.given.filters) {
        add_family(self, white, ub_signal_rows(&self->rows), raw, UB_LEVELS);
    }
    UB_TRY(self->arena.failed ? UB_NO_MEMORY(&self->error) : choose_states(self));
    if (self->depth != UB_SEARCH_FULL) {
        return UNBRAID_OK;
    }
    UB_TRY(choose_orders_again(self));
    /* An edge is a narrow state beside wider ones, so two states have none. */
    const bool has_edges = count == 1 && self->best.levels && self->best.group.chain.states > 2;
    return has_edges ? improve(self, &self->best, EDGE_STEPS) : UNBRAID_OK;
}

/* A mixture's states are far from a chain's, so a quarter of the samples leads most of the way. */
static unbraid_status add_memory(searcher *self, candidate *own) {
    const ub_signal whole = self->rows;
    own->group.memoryless = false;
    ub_make_sticky(&own->group.chain, own->group.chain.initial, 0.8);
    self->rows = ub_signal_start(&whole, UB_BLOCK_STEPS * UB_LANES);
    const unbraid_status status =
        self->rows.arena.failed ? UB_NO_MEMORY(&self->error) : improve(self, own, TRIAL);
    ub_signal_free(&self->rows);
    self->rows = whole;
    return status == UNBRAID_OK ? improve(self, own, 2) : status;
}

static unbraid_status take_present(searcher *self, bool with_memory) {
    candidate own = {.group = ub_group_copy(&self->arena, self->present)};
    set_dither(self, &own.group);
    UB_TRY(with_memory && !self->arena.failed ? add_memory(self, &own) : improve(self, &own, 0));
    consider(self, &own);
    return UNBRAID_OK;
}

static unbraid_status search(searcher *self) {
    self->traits = UB_NEW(&self->arena, self->rows.rows, ub_traits);
    if (self->traits == NULL) {
        return UB_NO_MEMORY(&self->error);
    }
    for (size_t i = 0; i < self->rows.rows; i++) {
        self->traits[i] =
            ub_row_traits(&self->rows.timeline, ub_signal_row(&self->rows, i), self->orders.most);
        self->traits[i].variance = fmax(self->traits[i].variance, 1e-12);
    }
    if (self->wish.given.states) {
        self->best.group = ub_group_copy(&self->arena, self->present);
        return self->orders.most > 0 ? choose_orders(self, self->orders, &self->best.group)
                                     : UNBRAID_OK;
    }
    if (self->depth == UB_SEARCH_FULL || self->depth == UB_SEARCH_MEMORY) {
        UB_TRY(take_present(self, false));
        self->present_bic = self->best.bic;
    }
    if (self->depth != UB_SEARCH_MEMORY) {
        return search_afresh(self);
    }
    return ub_has_time_structure(self->traits[0]) ? take_present(self, true) : UNBRAID_OK;
}

static bool is_open(const searcher *self) {
    return !self->wish.given.filters || !self->wish.given.states;
}

static void search_group(void *context, size_t index, size_t worker) {
    (void)worker;
    searcher *self = (searcher *)context + index;
    self->status = is_open(self) ? search(self) : UNBRAID_OK;
    if (is_open(self) && self->status == UNBRAID_OK) {
        ub_arena kept = {.failed = self->arena.failed};
        self->best.group = ub_group_copy(&kept, &self->best.group);
        ub_release(&self->arena);
        self->arena = kept;
    }
}

unbraid_status ub_choose_sizes(ub_job *job, const ub_size_search *search, ub_arena *arena,
                               ub_group *group, size_t groups, double *gain) {
    ub_arena scratch = {0};
    searcher *searchers = UB_NEW(&scratch, groups, searcher);
    if (searchers == NULL) {
        return UB_NO_MEMORY(job->error);
    }
    /* Threads share out the groups, or else the one group's blocks. */
    for (size_t g = 0, first = 0; g < groups; first += group[g++].count) {
        searchers[g] = (searcher){.job = groups == 1 ? job : NULL,
                                  .depth = search->depth,
                                  .rows = ub_signal_view(search->rows, first, group[g].count),
                                  .orders = search->orders,
                                  .wish = search->wishes[g],
                                  .rounding = search->rounding + first,
                                  .present = &group[g],
                                  .present_bic = -INFINITY,
                                  .best.bic = -INFINITY};
    }
    ub_parallel(groups > 1 ? job->pool : NULL, groups, search_group, searchers);
    unbraid_status status = UNBRAID_OK;
    *gain = 0;
    for (size_t g = 0; g < groups; g++) {
        searcher *own = &searchers[g];
        if (own->status != UNBRAID_OK) {
            status = UB_FAIL(job->error, own->status, "%s", own->error.message);
        } else if (own->arena.failed) {
            status = UB_NO_MEMORY(job->error);
        } else if (is_open(own)) {
            group[g] = ub_group_copy(arena, &own->best.group);
            *gain = fmax(*gain, (own->best.bic - own->present_bic) /
                                    (double)(own->rows.timeline.samples * own->rows.rows));
        }
        ub_release(&own->arena);
    }
    ub_release(&scratch);
    return status == UNBRAID_OK && arena->failed ? UB_NO_MEMORY(job->error) : status;
}
