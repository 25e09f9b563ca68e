#include <math.h>
#include <string.h>

#include "base/linalg.h"
#include "base/order.h"
#include "convolutive/convolutive.h"
#include "convolutive/excerpt.h"
#include "convolutive/learn.h"
#include "convolutive/render.h"
#include "convolutive/talkers.h"

/* A few syllables are the least that tells talkers apart, and a few words make it reliable. */
static const double LEAST_SECONDS = 0.5, RELIABLE_SECONDS = 3;

/* Without a number of sources, at most this many are looked for: time grows with their cube. */
enum { MOST_COUNTED = 8 };

unbraid_status ub_convolutive_takes(const unbraid_data *data, unbraid_error *error) {
    if (data->rate == 0) {
        return UB_FAIL(error, UNBRAID_BAD_SETTING, "the convolutive model needs the sampling rate");
    }
    if (data->rate < UB_LOWEST_RATE || data->rate > UB_HIGHEST_RATE) {
        return UB_FAIL(error, UNBRAID_BAD_DATA,
                       "the convolutive model takes rates from %g to %g Hz, not %g", UB_LOWEST_RATE,
                       UB_HIGHEST_RATE, data->rate);
    }
    if (data->channels > UB_MAX_ROWS) {
        return UB_FAIL(error, UNBRAID_TOO_LARGE,
                       "the convolutive model takes up to %d microphones, not %zu", UB_MAX_ROWS,
                       data->channels);
    }
    if ((double)data->samples < LEAST_SECONDS * data->rate) {
        return UB_FAIL(error, UNBRAID_BAD_DATA,
                       "the convolutive model needs at least %g s of sound, and this has %.2g s",
                       LEAST_SECONDS, (double)data->samples / data->rate);
    }
    return UNBRAID_OK;
}

typedef struct {
    ub_learner learner;
    unbraid_model *model;
    ub_arena arena;
    ub_notes notes;
    ub_waves mixture;
} fitting;

static unbraid_status separate(fitting *self) {
    ub_job *job = self->learner.job;
    ub_layer *layer = &self->model->room->separation;
    const size_t microphones = self->mixture.rows;
    const bool count = job->settings.sources == UNBRAID_AUTO;
    const size_t sources =
        count ? ub_min(microphones, MOST_COUNTED) : (size_t)job->settings.sources;
    if (microphones == 1 && (sources > 1 || !job->settings.dereverberate)) {
        return UB_FAIL(
            job->error, UNBRAID_BAD_DATA,
            "parting talkers takes 2 microphones, and %s. One can only be dereverberated",
            self->model->channels == 1 ? "this recording is mono"
                                       : "all channels but one are dead or copies");
    }
    if (sources > microphones) {
        self->model->sources = sources;
        ub_note(
            &self->notes,
            "With %zu sources on %zu microphones, masks part them, and leave more of the others.",
            sources, microphones);
        return ub_learn_clusters(&self->learner, &self->mixture, sources, layer);
    }
    UB_TRY(ub_learn_separation(&self->learner, &self->mixture, sources, count, layer));
    self->model->sources = layer->demix.outputs;
    if (self->model->sources < sources) {
        ub_note(
            &self->notes,
            "The %zu microphones hold %zu talker%s; the rest is noise or echoes. To get another "
            "number, give the sources.",
            microphones, self->model->sources, self->model->sources > 1 ? "s" : "");
    }
    return UNBRAID_OK;
}

static unbraid_status learn_echoes(fitting *self, const ub_rendering *rendering) {
    const ub_waves image = ub_waves_create(
        &self->arena, ub_min(self->mixture.rows, UB_ECHO_MICROPHONES), self->mixture.samples);
    ub_layer *echoes = UB_NEW(self->learner.keep, self->model->sources, ub_layer);
    if (self->arena.failed || echoes == NULL) {
        return UB_NO_MEMORY(self->learner.job->error);
    }
    for (size_t j = 0; j < self->model->sources; j++) {
        UB_TRY(ub_render_image(rendering, j, &image));
        UB_TRY(ub_learn_echoes(&self->learner, &image, &echoes[j]));
    }
    self->model->room->echoes = echoes;
    return UNBRAID_OK;
}

static void put_loudest_first(const unbraid_model *model, const ub_envelopes *envelopes) {
    const struct unbraid_room *room = model->room;
    const ub_layer *layer = &room->separation;
    const size_t n = model->sources;
    const size_t groups = ub_grid_of(layer->frame, 0).groups;
    const size_t rows = ub_room_masks(model) ? room->microphones : 1; /* to a source */
    const size_t row_bytes = rows * room->microphones * sizeof(ub_complex);
    double quietness[UNBRAID_MAX_SOURCES] = {0};
    size_t order[UNBRAID_MAX_SOURCES];
    ub_add_scaled(n, -1, room->levels, quietness);
    ub_rank_by(n, quietness, order);
    ub_reorder(layer->demix.rows, groups, n, row_bytes, order);
    ub_reorder(layer->remix.rows, groups * layer->remix.outputs * (layer->remix.taps + 1), n,
               sizeof(ub_complex), order);
    ub_reorder(room->echoes, 1, n, sizeof(ub_layer), order);
    ub_reorder(room->levels, 1, n, sizeof(double), order);
    ub_reorder(envelopes->powers, envelopes->steps, n, sizeof(float), order);
}

static unbraid_status describe_sources(fitting *self, const ub_rendering *rendering) {
    unbraid_model *model = self->model;
    struct unbraid_room *room = model->room;
    ub_arena *keep = self->learner.keep;
    const size_t n = model->sources;
    const size_t samples = self->mixture.samples;
    const size_t steps = ub_divide_up(samples, room->step);
    const ub_waves sources = ub_waves_create(&self->arena, n, samples);
    const ub_envelopes envelopes = {steps, UB_NEW(&self->arena, steps * n, float)};
    room->levels = UB_NEW(keep, n, double);
    model->fit.variance_share = UB_NEW(keep, n, double);
    model->source = UB_NEW(keep, n, unbraid_source);
    for (size_t j = 0; !keep->failed && j < n; j++) {
        ub_talker_create(keep, &model->source[j]);
    }
    if (self->arena.failed || keep->failed) {
        return UB_NO_MEMORY(self->learner.job->error);
    }
    UB_TRY(ub_render_sources(rendering, &sources));
    ub_envelopes_add(&envelopes, room->step, &sources, 0, samples, 0);
    for (size_t i = 0; i < steps * n; i++) {
        room->levels[i % n] += (envelopes.powers[i] + UB_LEAST_POWER) / (double)steps;
    }
    put_loudest_first(model, &envelopes);
    double heard = 0;
    for (size_t t = 0; t < samples; t++) {
        heard += self->mixture.values[t] * self->mixture.values[t] / (double)samples;
    }
    for (size_t j = 0; j < n; j++) {
        model->fit.variance_share[j] = room->levels[j] / heard;
    }
    return ub_learn_chains(self->learner.job, &envelopes, model);
}

static unbraid_status fit(fitting *self, const unbraid_data *data) {
    ub_job *job = self->learner.job;
    unbraid_model *model = self->model;
    model->channels = data->channels;
    model->rate = data->rate;
    model->mean = UB_NEW(self->learner.keep, data->channels, double);
    model->room = UB_NEW(self->learner.keep, 1, struct unbraid_room);
    self->learner.trace = UB_NEW(&self->arena, 1, ub_trace);
    if (self->learner.keep->failed || self->arena.failed) {
        return UB_NO_MEMORY(job->error);
    }
    model->room->step = ub_chain_step(data->rate);
    if ((double)data->samples < RELIABLE_SECONDS * data->rate) {
        ub_note(&self->notes, "Under %g s of sound part talkers badly, and may miscount them.",
                RELIABLE_SECONDS);
    }
    UB_TRY(ub_take_excerpt(job, data, &self->arena, model, &self->notes, &self->mixture));
    UB_TRY(separate(self));
    ub_rendering rendering;
    UB_TRY(ub_render_begin(job, &self->arena, model, &self->mixture, &rendering));
    UB_TRY(job->settings.dereverberate ? learn_echoes(self, &rendering) : UNBRAID_OK);
    UB_TRY(describe_sources(self, &rendering));
    ub_trace_record(self->learner.trace, model);
    model->fit.outcome = job->interrupted ? UNBRAID_INTERRUPTED : model->fit.outcome;
    model->fit.algorithm = UNBRAID_ALGORITHM_EM;
    model->fit.samples = self->mixture.samples;
    ub_model_set_notes(model, &self->notes);
    return UNBRAID_OK;
}

unbraid_status ub_convolutive_fit(ub_job *job, const unbraid_data *data, unbraid_model **model) {
    UB_TRY(ub_convolutive_takes(data, job->error));
    if (job->settings.sources > UB_MAX_ROWS) {
        return UB_FAIL(job->error, UNBRAID_TOO_LARGE,
                       "the convolutive model takes up to %d sources, not %d", UB_MAX_ROWS,
                       job->settings.sources);
    }
    *model = ub_model_empty(UNBRAID_MODEL_CONVOLUTIVE);
    if (*model == NULL) {
        return UB_NO_MEMORY(job->error);
    }
    fitting self = {.learner = {.job = job, .rate = data->rate, .keep = ub_model_arena(*model)},
                    .model = *model};
    const unbraid_status status = fit(&self, data);
    ub_release(&self.arena);
    return status;
}
