/* A model is the sources of the best of up to a dozen excerpts, spread over the recording. */
#include <stdio.h>

#include "cyclic/cyclic.h"
#include "cyclic/hearts.h"
#include "cyclic/spans.h"
#include "model/model.h"

/* From this many excerpts on, a source must show in two of them. */
enum { MOST_EXCERPTS = 12, CONFIRMED_FROM = 4 };

typedef struct {
    ub_span span;
    unbraid_model *model; /* NULL if nothing was found */
    double least_score;   /* of its sources */
} trial;

typedef struct {
    const unbraid_data *data;
    size_t most;
    size_t count;
    trial trials[MOST_EXCERPTS];
} fitting;

static double power_of(const ub_leads *leads, size_t row) {
    return leads->kernels->dot(leads->samples, ub_lead(leads, row), ub_lead(leads, row));
}

static void describe(unbraid_model *model, size_t index, const ub_excerpt *excerpt,
                     const ub_hearts *hearts) {
    const ub_heart *heart = &hearts->heart[index];
    const ub_beat_extent extent = ub_extent_of(heart->track.rhythm.period, excerpt->wide.rate);
    unbraid_cycle *cycle = &model->cycles[index];
    *cycle = (unbraid_cycle){
        .period = heart->track.rhythm.period,
        .variability = heart->track.rhythm.variability,
        .length = extent.length,
        .peak = extent.before,
        .waveform = UB_NEW(ub_model_arena(model), model->channels * extent.length, double)};
    double clearest = 0;
    for (size_t c = 0; cycle->waveform != NULL && c < model->channels; c++) {
        for (size_t l = 0; l < extent.length; l++) {
            cycle->waveform[c * extent.length + l] =
                heart->mean[c * extent.length + l] * excerpt->scales[c];
        }
        double total = power_of(&excerpt->wide, c) + 1e-30;
        for (size_t k = 0; k < hearts->count; k++) {
            total += power_of(&hearts->heart[k].waveform, c);
        }
        const double own = power_of(&heart->waveform, c),
                     clarity = own / (power_of(&excerpt->band, c) + 1e-30);
        model->fit.variance_share[index] += own / total / (double)model->channels;
        cycle->channel = clarity > clearest ? c : cycle->channel;
        clearest = fmax(clearest, clarity);
    }
}

static unbraid_status try_excerpt(void *context, size_t index, ub_pool *pool, ub_arena *arena) {
    fitting *self = context;
    trial *result = &self->trials[index];
    ub_excerpt excerpt;
    ub_hearts hearts;
    UB_TRY(ub_excerpt_read(arena, self->data, result->span, true, &excerpt));
    UB_TRY(ub_find_hearts(arena, &excerpt, (ub_heart_request){.pool = pool, .most = self->most},
                          &hearts));
    if (hearts.count == 0) {
        return UNBRAID_OK;
    }
    UB_TRY(ub_hearts_widen(arena, pool, &excerpt, &hearts));
    unbraid_model *model = result->model = ub_model_empty(UNBRAID_MODEL_CYCLIC);
    if (model == NULL) {
        return UNBRAID_NO_MEMORY;
    }
    model->channels = self->data->channels;
    model->sources = hearts.count;
    model->mean = UB_NEW(ub_model_arena(model), model->channels, double);
    model->cycles = UB_NEW(ub_model_arena(model), hearts.count, unbraid_cycle);
    model->fit.variance_share = UB_NEW(ub_model_arena(model), hearts.count, double);
    model->fit.samples = result->span.samples;
    result->least_score = INFINITY;
    for (size_t k = 0; k < hearts.count && !ub_model_arena(model)->failed; k++) {
        describe(model, k, &excerpt, &hearts);
        result->least_score = fmin(result->least_score, hearts.heart[k].track.score);
    }
    return ub_model_arena(model)->failed ? UNBRAID_NO_MEMORY : UNBRAID_OK;
}

static unbraid_status choose_excerpts(fitting *self, unbraid_error *error) {
    ub_arena arena = {0};
    size_t count = 0, usable = 0;
    ub_span *spans = ub_plan_spans(&arena, self->data, &count);
    if (spans == NULL) {
        return UB_NO_MEMORY(error);
    }
    for (size_t i = 0; i < count; i++) {
        spans[usable] = spans[i];
        usable += !ub_span_is_short(spans[i], self->data->rate);
    }
    self->count = ub_min(usable, MOST_EXCERPTS);
    for (size_t i = 0; i < self->count; i++) {
        self->trials[i].span = spans[(2 * i + 1) * usable / (2 * self->count)];
    }
    ub_release(&arena);
    return UNBRAID_OK;
}

static size_t sources_in(const trial *one) {
    return one->model != NULL ? one->model->sources : 0;
}

/* The most sources that are confirmed, and of those excerpts the one whose faintest is clearest. */
static trial *best_trial(fitting *self) {
    trial *best = NULL;
    size_t best_rank = 0;
    for (trial *one = self->trials; one < self->trials + self->count; one++) {
        size_t as_many = 0;
        for (size_t i = 0; i < self->count; i++) {
            as_many += sources_in(&self->trials[i]) >= sources_in(one);
        }
        const bool confirmed = as_many > 1 || self->count < CONFIRMED_FROM;
        const size_t rank = one->model == NULL ? 0 : confirmed ? 1 + sources_in(one) : 1;
        if (rank > best_rank ||
            (rank == best_rank && best != NULL && one->least_score > best->least_score)) {
            best = one;
            best_rank = rank;
        }
    }
    return best;
}

static void write_notes(const ub_job *job, const fitting *self, const trial *best) {
    unbraid_model *model = best->model;
    ub_notes notes = {0};
    if (self->count > 1) {
        ub_note(&notes, "The beats were learned from %.0f to %.0f s, the clearest of %zu excerpts.",
                (double)best->span.first / self->data->rate,
                (double)(best->span.first + best->span.samples) / self->data->rate, self->count);
    }
    if (job->settings.sources != UNBRAID_AUTO && model->sources < self->most) {
        ub_note(&notes, "%zu sources were asked for, but only %zu could be found.", self->most,
                model->sources);
    }
    ub_model_set_notes(model, &notes);
    model->fit.algorithm = UNBRAID_ALGORITHM_EM;
    model->fit.outcome = job->interrupted ? UNBRAID_INTERRUPTED : UNBRAID_CONVERGED;
}

unbraid_status ub_cyclic_fit(ub_job *job, const unbraid_data *data, unbraid_model **model) {
    const int asked = job->settings.sources;
    if (asked > UNBRAID_MAX_CYCLES) {
        return UB_FAIL(job->error, UNBRAID_BAD_SETTING,
                       "the cyclic model takes up to %d sources, not %d", UNBRAID_MAX_CYCLES,
                       asked);
    }
    UB_TRY(ub_cyclic_check_data(data, job->error));
    fitting self = {.data = data,
                    .most = asked != UNBRAID_AUTO ? (size_t)asked : UNBRAID_MAX_CYCLES};
    UB_TRY(choose_excerpts(&self, job->error));
    const unbraid_status status =
        ub_for_spans(job, "finding the beats", self.count, try_excerpt, &self);
    trial *best = status == UNBRAID_OK ? best_trial(&self) : NULL;
    if (best != NULL) {
        write_notes(job, &self, best);
        *model = best->model;
        best->model = NULL;
    }
    for (size_t i = 0; i < self.count; i++) {
        unbraid_model_free(self.trials[i].model);
    }
    if (status != UNBRAID_OK || best != NULL) {
        return status;
    }
    UB_TRY(ub_job_checkpoint(job, "finding the beats", 1));
    return UB_FAIL(
        job->error, UNBRAID_BAD_DATA,
        "nothing in the recording repeats %.0f to %.0f times a minute, as a heartbeat would",
        60 / UB_LONGEST_PERIOD, 60 / UB_SHORTEST_PERIOD);
}
