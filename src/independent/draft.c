#include <math.h>
#include <string.h>

#include "independent/stage.h"
#include "independent/trust.h"
#include "model/finish.h"
#include "solve/decode.h"
#include "solve/start.h"

/* A new model that gains less than this, in nats per sample, would hardly move the unmixing. */
static const double NOTABLE_GAIN = 0.002;

unbraid_status ub_draft_begin(ub_job *job, const ub_signal *signal, const ub_draft *draft,
                              ub_estimator *estimator) {
    const size_t n = signal->rows;
    ub_estimation estimation = {.pool = job->pool,
                                .signal = signal,
                                .sources = draft->sources,
                                .unmixing =
                                    job->settings.fix & UNBRAID_FIX_MIXING ? NULL : draft->unmixing,
                                .fixed_sources = job->settings.fix & UNBRAID_FIX_SOURCES,
                                .memory = n <= 256 ? 10 : 4};
    for (size_t i = 0; i < n; i++) {
        estimation.warmup = ub_max(estimation.warmup, draft->sources[i].parameters.order);
    }
    if (ub_timeline_live_samples(&signal->timeline, estimation.warmup) <= 2 * n) {
        *estimator = (ub_estimator){0};
        return UB_FAIL(job->error, UNBRAID_BAD_DATA,
                       "too few samples: filters of order %zu need longer segments",
                       estimation.warmup);
    }
    return ub_estimator_begin(estimator, &estimation, job->error);
}

unbraid_status ub_draft_ascend(ub_job *job, const ub_signal *signal, ub_loop loop,
                               ub_draft *draft) {
    ub_estimator estimator;
    unbraid_status status = ub_draft_begin(job, signal, draft, &estimator);
    if (status == UNBRAID_OK) {
        status = ub_iterate(job, loop, ub_estimator_step, &estimator, NULL);
        ub_estimator_read(&estimator, draft->sources, draft->unmixing);
        double freedoms = 0;
        for (size_t i = 0; i < signal->rows; i++) {
            freedoms += (double)ub_source_freedoms(&draft->sources[i]);
        }
        draft->score =
            (estimator.lbfgs.objective - freedoms / 2 * log(estimator.samples)) / estimator.samples;
    }
    ub_estimator_free(&estimator);
    return status;
}

unbraid_status ub_draft_choose(ub_job *job, const ub_signal *signal, ub_size_search search,
                               const bool *kept, ub_draft *draft, double *gains) {
    ub_signal sample;
    ub_signal rows = {0};
    unbraid_status status = ub_signal_subset(signal, ub_start_samples(1), &sample, job->error);
    if (status == UNBRAID_OK) {
        status = ub_signal_mix(job, &sample, draft->unmixing, signal->rows, &rows);
    }
    if (status == UNBRAID_OK) {
        status = ub_choose_sizes(job, &rows, search, kept, &draft->arena, draft->sources, gains);
    }
    ub_signal_free(&rows);
    ub_signal_free(&sample);
    return status;
}

/* The user lists numbers of states without knowing the order of the sources. So the largest number
 * goes to the row that would choose most by itself, and so on down. */
static unbraid_status match_listed_states(ub_job *job, const ub_signal *subset, ub_draft *draft) {
    const size_t n = subset->rows;
    double *keys = UB_NEW(&draft->arena, 2 * n, double);
    size_t *orders = UB_NEW(&draft->arena, 2 * n, size_t);
    const double *before = UB_COPY(&draft->arena, draft->unmixing, n * n, double);
    if (draft->arena.failed) {
        return UB_NO_MEMORY(job->error);
    }
    ub_job unbound = *job;
    unbound.settings.states = NULL;
    UB_TRY(ub_draft_choose(&unbound, subset, UB_SIZES_ROUGH, NULL, draft, NULL));
    UB_TRY(ub_draft_choose(&unbound, subset, UB_SIZES_FULL, NULL, draft, NULL));
    for (size_t i = 0; i < n; i++) {
        keys[i] = job->settings.states[i];
        keys[n + i] = (double)draft->sources[i].parameters.chain.states;
    }
    ub_rank_by(n, keys, orders);
    ub_rank_by(n, keys + n, orders + n);
    for (size_t i = 0; i < n; i++) {
        memcpy(draft->unmixing + orders[i] * n, before + orders[n + i] * n, n * sizeof *before);
    }
    return UNBRAID_OK;
}

/* Sizes are chosen twice: models of sources that are still mixed come out too small. */
static unbraid_status develop(ub_job *job, const ub_prepared *prepared, const ub_signal *subset,
                              ub_draft *draft) {
    const size_t n = subset->rows;
    bool *kept = UB_NEW(&draft->arena, n, bool);
    double *gains = UB_NEW(&draft->arena, n, double);
    if (draft->arena.failed) {
        return UB_NO_MEMORY(job->error);
    }
    if (!prepared->given && !draft->timeless) {
        UB_TRY(ub_start_by_time(job, subset, draft->unmixing));
    }
    if (job->settings.state_counts > 1 && job->settings.init == NULL) {
        UB_TRY(match_listed_states(job, subset, draft));
    }
    UB_TRY(ub_draft_adopt(job, prepared, subset, draft, kept));
    const bool resumes = prepared->given && memchr(kept, false, n) == NULL;
    if (resumes) {
        return UNBRAID_OK;
    }
    UB_TRY(ub_draft_choose(job, subset, draft->timeless ? UB_SIZES_TIMELESS : UB_SIZES_ROUGH, kept,
                           draft, NULL));
    const size_t limit = job->settings.iterations == 0 ? 0 : 30;
    if (draft->timeless) {
        const bool worthwhile = 3 * subset->timeline.samples < prepared->signal.timeline.samples ||
                                job->settings.restarts > 1;
        return worthwhile
                   ? ub_draft_ascend(job, subset,
                                     (ub_loop){"drafting", 2 * limit, 0.5, 1, 0.3, 0.5}, draft)
                   : UNBRAID_OK;
    }
    UB_TRY(ub_draft_ascend(job, subset, (ub_loop){"drafting", limit, 1, 0, 0.3, 0.4}, draft));
    if (job->interrupted) {
        return UNBRAID_OK;
    }
    UB_TRY(ub_draft_choose(job, subset, UB_SIZES_FULL, kept, draft, gains));
    bool changed = false;
    for (size_t i = 0; i < n; i++) {
        changed = changed || gains[i] > NOTABLE_GAIN;
    }
    return changed
               ? ub_draft_ascend(job, subset, (ub_loop){"drafting", limit, 1, 0, 0.4, 0.5}, draft)
               : UNBRAID_OK;
}

static unbraid_status try_start(ub_job *job, const ub_prepared *prepared, const ub_opening *opening,
                                size_t start, ub_draft *draft) {
    const size_t n = opening->subset.rows;
    draft->unmixing = UB_COPY(&draft->arena, opening->unmixing, n * n, double);
    draft->sources = UB_NEW(&draft->arena, n, ub_source);
    if (draft->arena.failed) {
        return UB_NO_MEMORY(job->error);
    }
    if (start > 0) {
        ub_start_at_random(job->settings.seed, start, n, draft->unmixing);
        UB_TRY(ub_start_by_densities(job, &opening->subset, draft->unmixing));
    }
    return develop(job, prepared, &opening->subset, draft);
}

static unbraid_status try_starts(ub_job *job, const ub_prepared *prepared,
                                 const ub_opening *opening, ub_draft *draft) {
    UB_TRY(try_start(job, prepared, opening, 0, draft));
    for (int start = 1; start < job->settings.restarts && !prepared->given && !job->interrupted;
         start++) {
        ub_draft other = {.timeless = draft->timeless};
        const unbraid_status status = try_start(job, prepared, opening, (size_t)start, &other);
        if (status == UNBRAID_OK && other.score > draft->score) {
            ub_release(&draft->arena);
            *draft = other;
        } else {
            ub_release(&other.arena);
        }
        UB_TRY(status);
    }
    return UNBRAID_OK;
}

/* A given model that has filters trusted time, and goes on doing so. */
static bool was_timeless(const unbraid_model *init) {
    return init->source == NULL || ub_model_warmup(init) == 0;
}

unbraid_status ub_independent_draft(ub_job *job, ub_prepared *prepared, const ub_opening *opening,
                                    ub_draft *draft) {
    const bool described = ub_given_sources(&job->settings) != NULL && !prepared->given;
    const bool doubted = opening->asymmetry > UB_DOUBTFUL_ASYMMETRY &&
                         job->settings.order == UNBRAID_AUTO && !described;
    bool timeless =
        doubted && (prepared->given ? was_timeless(job->settings.init) : ub_is_asymmetric(opening));
    if (job->settings.structure != UNBRAID_STRUCTURE_AUTO) {
        *draft = (ub_draft){.timeless = job->settings.structure == UNBRAID_STRUCTURE_DENSITIES};
        return try_starts(job, prepared, opening, draft);
    }
    *draft = (ub_draft){.timeless = timeless};
    UB_TRY(try_starts(job, prepared, opening, draft));
    if (doubted && !timeless && !prepared->given && !job->interrupted) {
        UB_TRY(ub_time_misleads(job, opening, draft, &timeless));
    }
    if (timeless && !draft->timeless) {
        ub_release(&draft->arena);
        *draft = (ub_draft){.timeless = true};
        UB_TRY(try_starts(job, prepared, opening, draft));
    }
    if (timeless) {
        ub_note(&prepared->notes,
                "Separated by the sources' densities alone: the lagged covariances are asymmetric "
                "(by %.1f "
                "standard errors), as those of independent processes are not, so time structure "
                "would mislead.",
                opening->asymmetry);
    }
    return UNBRAID_OK;
}
