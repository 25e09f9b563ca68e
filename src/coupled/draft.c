#include <math.h>
#include <string.h>

#include "base/linalg.h"
#include "coupled/given.h"
#include "coupled/start.h"
#include "coupled/states.h"
#include "independent/sizes.h"
#include "solve/start.h"

/* A gain of this many nats per sample and source means that the sources have changed enough to
 * choose their sizes again. */
static const double NOTABLE_GAIN = 0.003;

/* The full form's curvature has sources x lags rows; unless asked, it stays within this many. */
enum { MOST_STACKED_ROWS = 384 };

typedef struct {
    ub_job *job;
    const ub_signal *subset;
    ub_coupled_draft *draft;
    ub_freedom chosen; /* the parts that have to be found: no init gives them */
    ub_state_search states;
    double *scratch; /* 2 n x n */
} drafter;

static unbraid_status ascend(const drafter *self, ub_coupling *coupling, size_t limit,
                             double *score) {
    const double from = self->states.progress;
    if (self->chosen.states) {
        ub_coupling_normalise(coupling, self->scratch);
    }
    return ub_em_improve(self->job, self->subset, self->chosen,
                         (ub_loop){"drafting", limit, 1, 0, from, from + 0.05}, coupling, score);
}

/* Finds the missing parts. Sizes are chosen again while the sources change: those of sources that
 * are still mixed come out wrong. */
static unbraid_status develop(drafter *self, ub_coupling *coupling, double *score) {
    ub_job *job = self->job;
    bool changed = false;
    if (self->chosen.filters) {
        UB_TRY(ub_choose_orders(job, self->subset, self->draft->orders, self->chosen.states,
                                coupling, &changed));
    }
    for (size_t round = 0; round < 3; round++) {
        double before = 0;
        if (self->chosen.states) {
            UB_TRY(ub_choose_states(job, self->subset, self->states, coupling));
        }
        UB_TRY(ascend(self, coupling, 0, &before));
        UB_TRY(ascend(self, coupling, 20, score));
        changed = false;
        if (self->chosen.filters && !job->interrupted) {
            UB_TRY(ub_choose_orders(job, self->subset, self->draft->orders, false, coupling,
                                    &changed));
        }
        UB_TRY(changed ? ascend(self, coupling, 10, score) : UNBRAID_OK);
        if (*score - before < NOTABLE_GAIN * (double)coupling->n || job->interrupted) {
            break;
        }
    }
    return UNBRAID_OK;
}

static unbraid_status try_start(drafter *self, const double *start, bool started,
                                ub_coupling *coupling, double *score) {
    const size_t n = coupling->n;
    memcpy(coupling->unmixing, start, n * n * sizeof *start);
    if (self->states.stream > 0) {
        ub_start_at_random(self->job->settings.seed, self->states.stream, n, coupling->unmixing);
        UB_TRY(ub_start_by_densities(self->job, self->subset, coupling->unmixing));
    }
    if (n > 1 && (!started || self->states.stream > 0)) {
        UB_TRY(coupling->full ? ub_start_by_eigenvectors(self->job, self->subset, coupling->metric,
                                                         self->draft->orders, coupling->unmixing)
                              : ub_start_by_time(self->job, self->subset, coupling->unmixing));
    }
    ub_coupling_normalise(coupling, self->scratch);
    return develop(self, coupling, score);
}

/* Leaves the best of the starts in the draft, whose coupling is still blank. */
static unbraid_status search(drafter *self, const double *start, bool started) {
    ub_coupled_draft *draft = self->draft;
    const ub_coupling blank = ub_coupling_copy(&draft->arena, &draft->coupling);
    ub_coupling other = ub_coupling_copy(&draft->arena, &draft->coupling);
    if (draft->arena.failed) {
        return UB_NO_MEMORY(self->job->error);
    }
    UB_TRY(try_start(self, start, started, &draft->coupling, &draft->score));
    for (int i = 1; i < self->job->settings.restarts && !self->job->interrupted; i++) {
        double score = 0;
        self->states.stream = (uint64_t)i;
        ub_coupling_assign(&other, &blank);
        UB_TRY(try_start(self, start, started, &other, &score));
        if (score > draft->score) {
            draft->score = score;
            ub_coupling_assign(&draft->coupling, &other);
        }
    }
    return UNBRAID_OK;
}

/* Takes what the init describes, with the unmixing of the blind fit, or else the identity. */
static unbraid_status adopt(drafter *self, bool blind, ub_freedom missing) {
    ub_coupled_draft *draft = self->draft;
    ub_coupling *coupling = &draft->coupling;
    const size_t n = coupling->n;
    ub_coupling described =
        ub_coupling_create(&draft->arena, n, coupling->full, coupling->capacity, coupling->metric);
    draft->scales = UB_NEW(&draft->arena, n, double);
    if (draft->arena.failed) {
        return UB_NO_MEMORY(self->job->error);
    }
    if (!missing.filters) {
        ub_take_filters(self->job->settings.init, &described);
    }
    if (!missing.states) {
        ub_take_states(self->job->settings.init, &described);
    }
    if (blind) {
        UB_TRY(ub_match_sources(&described, !missing.filters, !missing.states, coupling,
                                draft->scales, self->job->error));
    }
    for (size_t i = 0; i < n; i++) {
        if (!blind) {
            const double variance = coupling->metric[i * n + i];
            coupling->unmixing[i * n + i] = draft->scales[i] =
                variance > 0 ? 1 / sqrt(variance) : 1;
        }
        ub_scale_innovation(&described, i, missing.states ? 1 : draft->scales[i]);
        described.typical[i] = 0;
        for (size_t k = 0; k < described.chain.states; k++) {
            described.typical[i] += (missing.states ? 1 : described.occupancy[k]) *
                                    described.covariances[ub_own_entry(&described, k, i)];
        }
    }
    memcpy(described.unmixing, coupling->unmixing, n * n * sizeof(double));
    ub_coupling_assign(coupling, &described);
    self->chosen = missing;
    return missing.filters || missing.states ? develop(self, coupling, &draft->score)
                                             : ascend(self, coupling, 0, &draft->score);
}

static size_t states_asked(const unbraid_settings *settings) {
    if (settings->states != NULL) {
        return (size_t)settings->states[0];
    }
    return ub_described(settings) != NULL ? settings->init->shared_chain.states : 0;
}

/* What the init leaves to be found. A size that the settings name overrules it. */
static ub_freedom find_missing(const unbraid_settings *settings) {
    const unbraid_model *init = ub_described(settings);
    ub_freedom missing = {.filters = !ub_gives_filters(init), .states = !ub_gives_states(init)};
    if (!(settings->fix & UNBRAID_FIX_SOURCES)) {
        missing.states = missing.states || states_asked(settings) != init->shared_chain.states;
        for (size_t i = 0; !missing.filters && i < init->sources; i++) {
            missing.filters =
                settings->order != UNBRAID_AUTO && init->source[i].order != (size_t)settings->order;
        }
    }
    return missing;
}

static ub_orders allowed_orders(const unbraid_settings *settings, const ub_signal *subset,
                                bool full) {
    if (settings->order != UNBRAID_AUTO) {
        return (ub_orders){(size_t)settings->order, (size_t)settings->order};
    }
    const size_t limit = ub_order_limit(&subset->timeline);
    return (ub_orders){0, full ? ub_min(limit, ub_max(MOST_STACKED_ROWS / subset->rows, 3) - 1)
                               : limit};
}

unbraid_status ub_coupled_draft_form(ub_job *job, const ub_prepared *prepared,
                                     const ub_opening *opening, bool full, const double *start,
                                     ub_coupled_draft *draft) {
    const unbraid_settings *settings = &job->settings;
    const size_t n = opening->subset.rows;
    const bool fixed = settings->fix & UNBRAID_FIX_SOURCES;
    const ub_freedom missing = find_missing(settings);
    *draft = (ub_coupled_draft){.free = {!(settings->fix & UNBRAID_FIX_MIXING),
                                         !fixed || missing.filters, !fixed || missing.states},
                                .orders = allowed_orders(settings, &opening->subset, full)};
    if (fixed && missing.filters && missing.states) {
        return UB_FAIL(job->error, UNBRAID_BAD_MODEL,
                       "to be fixed, a coupled model's sources need filters, or covariances and a "
                       "shared_chain");
    }
    const size_t asked =
        missing.states ? states_asked(settings) : settings->init->shared_chain.states;
    drafter self = {job,
                    &opening->subset,
                    draft,
                    {true, true, true},
                    {asked, 0, full ? 0.4 : 0.3},
                    UB_NEW(&draft->arena, 2 * n * n, double)};
    double *metric = UB_NEW(&draft->arena, n * n, double);
    draft->coupling = ub_coupling_create(
        &draft->arena, n, full,
        asked > 0 ? ub_min(asked + asked / 2 + 1, UNBRAID_MAX_STATES) : UB_MOST_SHARED_STATES,
        metric);
    if (draft->arena.failed) {
        return UB_NO_MEMORY(job->error);
    }
    ub_identity(n, metric);
    if (prepared->given) {
        UB_TRY(ub_signal_covariance(job, &opening->subset, metric));
    }
    if (prepared->given && !(ub_init_is_provisional(settings) && draft->free.unmixing)) {
        return adopt(&self, false, missing);
    }
    UB_TRY(search(&self, start != NULL ? start : opening->unmixing, start != NULL));
    return missing.filters && missing.states ? UNBRAID_OK : adopt(&self, true, missing);
}

unbraid_status ub_keep_better_draft(unbraid_status status, ub_coupled_draft *rival,
                                    ub_coupled_draft *best) {
    if (status == UNBRAID_OK && rival->score > best->score) {
        ub_release(&best->arena);
        *best = *rival;
    } else {
        ub_release(&rival->arena);
    }
    return status;
}
