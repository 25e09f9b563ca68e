/* A fitted room on a recording of any length, a chunk at a time. Chunks overlap by the filters'
 * reach and start on their frames, so the cuts change nothing. */
#include <math.h>

#include "convolutive/convolutive.h"
#include "convolutive/render.h"
#include "convolutive/talkers.h"

enum { BLOCK = 1024, CHUNK_VALUES = 1 << 21 };

/* The chains forget in about a second. */
static const double CHAIN_SECONDS = 2;

static size_t common_multiple(size_t a, size_t b) {
    size_t multiple = a;
    while (multiple % b != 0) {
        multiple += a;
    }
    return multiple;
}

static size_t reach_of(const ub_layer *layer) {
    const size_t hops = layer->remix.rows != NULL
                            ? ub_bank_reach(&layer->demix) + ub_bank_reach(&layer->remix)
                            : UB_CLUSTER_ROUNDS + 1;
    return layer->frame + layer->frame / UB_HOPS_PER_FRAME * hops;
}

/* At least `more` beyond the filters' reach, and a multiple of `grid` and of their hops. */
static size_t margin_of(const struct unbraid_room *room, size_t more, size_t grid) {
    size_t reach = more + reach_of(&room->separation);
    grid = common_multiple(grid, room->separation.frame / UB_HOPS_PER_FRAME);
    if (room->echoes != NULL) {
        reach += reach_of(room->echoes);
        grid = common_multiple(grid, room->echoes->frame / UB_HOPS_PER_FRAME);
    }
    return ub_divide_up(reach, grid) * grid;
}

size_t ub_convolutive_margin(const unbraid_model *model) {
    const struct unbraid_room *room = model->room;
    return room != NULL && room->microphones > 0
               ? margin_of(room, (size_t)(CHAIN_SECONDS * model->rate), room->step)
               : 0;
}

typedef struct {
    ub_job *job;
    const unbraid_model *model;
    const unbraid_data *data;
    const bool *remove; /* to clean; else NULL */
    unbraid_buffer result;
    ub_envelopes envelopes;
    uint8_t *gaps; /* a bit per sample: a microphone's value is missing */
    bool gapped;
    size_t start, first,
        end; /* the chunk is from `first` to `end`, and its waves begin at `start` */
    double rows[BLOCK * UB_MAX_ROWS];
} chunking;

static bool is_gap(const chunking *self, size_t t) {
    return self->gapped && (self->gaps[t / 8] >> (t % 8) & 1U);
}

static void read_chunk(chunking *self, const ub_waves *mixture) {
    const struct unbraid_room *room = self->model->room;
    const size_t channels = self->data->channels;
    for (size_t t = 0; t < mixture->samples; t++) {
        if (t % BLOCK == 0) {
            ub_data_read(self->data, self->start + t, ub_min(BLOCK, mixture->samples - t),
                         self->rows);
        }
        bool whole = true;
        for (size_t i = 0; i < mixture->rows; i++) {
            const size_t c = room->used[i];
            const double value =
                (self->rows[t % BLOCK * channels + c] - self->model->mean[c]) / room->scale;
            whole &= fabs(value) < 1e12; /* past that, squares of spectra overflow */
            mixture->values[i * mixture->samples + t] = whole ? (float)value : 0;
        }
        for (size_t i = 0; !whole && i < mixture->rows; i++) {
            mixture->values[i * mixture->samples + t] = 0;
            self->gaps[(self->start + t) / 8] |= 1U << ((self->start + t) % 8);
            self->gapped = true;
        }
    }
}

static unbraid_status write_sources(chunking *self, const ub_rendering *rendering,
                                    const ub_waves *sources) {
    const struct unbraid_room *room = self->model->room;
    UB_TRY(ub_render_sources(rendering, sources));
    ub_envelopes_add(&self->envelopes, room->step, sources, self->first - self->start,
                     self->end - self->first, self->first);
    for (size_t first = self->first; self->result.values != NULL && first < self->end;
         first += BLOCK) {
        const size_t count = ub_min(BLOCK, self->end - first);
        for (size_t j = 0; j < sources->rows; j++) {
            const float *wave = ub_wave_row(sources, j).values + first - self->start;
            for (size_t t = 0; t < count; t++) {
                self->rows[t * sources->rows + j] =
                    is_gap(self, first + t) ? NAN : wave[t] * room->scale;
            }
        }
        ub_buffer_write(self->result, first * sources->rows, count * sources->rows, self->rows);
    }
    return UNBRAID_OK;
}

/* `removed` starts as zeros. */
static unbraid_status write_cleaned(chunking *self, const ub_rendering *rendering,
                                    const ub_waves *image, const ub_waves *removed) {
    const struct unbraid_room *room = self->model->room;
    const size_t channels = self->data->channels;
    for (size_t j = 0; j < self->model->sources; j++) {
        UB_TRY(self->remove[j] ? ub_render_image(rendering, j, image) : UNBRAID_OK);
        for (size_t i = 0; self->remove[j] && i < image->rows * image->samples; i++) {
            removed->values[i] += image->values[i];
        }
    }
    for (size_t first = self->first; first < self->end; first += BLOCK) {
        const size_t count = ub_min(BLOCK, self->end - first);
        ub_data_read(self->data, first, count, self->rows);
        for (size_t i = 0; i < channels * removed->rows; i++) {
            const float *wave =
                ub_wave_row(removed, i % removed->rows).values + first - self->start;
            const double gain = room->spread[i] * room->scale;
            for (size_t t = 0; gain != 0 && t < count; t++) {
                self->rows[t * channels + i / removed->rows] -= gain * wave[t];
            }
        }
        ub_buffer_write(self->result, first * channels, count * channels, self->rows);
    }
    return UNBRAID_OK;
}

static unbraid_status run_chunk(chunking *self, size_t span, ub_arena *arena) {
    const size_t microphones = self->model->room->microphones;
    const ub_waves mixture = ub_waves_create(arena, microphones, span);
    const ub_waves result =
        ub_waves_create(arena, self->remove != NULL ? microphones : self->model->sources, span);
    if (arena->failed) {
        return UB_NO_MEMORY(self->job->error);
    }
    read_chunk(self, &mixture);
    ub_rendering rendering;
    UB_TRY(ub_render_begin(self->job, arena, self->model, &mixture, &rendering));
    return self->remove != NULL ? write_cleaned(self, &rendering, &mixture, &result)
                                : write_sources(self, &rendering, &result);
}

static unbraid_status run_chunks(chunking *self) {
    const size_t samples = self->data->samples;
    const size_t margin = margin_of(self->model->room, 0, 1);
    const size_t length = margin * ub_max(CHUNK_VALUES / self->data->channels / margin, 8);
    for (self->first = 0; self->first < samples; self->first = self->end) {
        UB_TRY(ub_job_checkpoint(self->job, "applying the model",
                                 (double)self->first / (double)samples));
        self->start = self->first - ub_min(self->first, margin);
        self->end = ub_min(self->first + length, samples);
        ub_arena arena = {0};
        const unbraid_status status =
            run_chunk(self, ub_min(self->end + margin, samples) - self->start, &arena);
        ub_release(&arena);
        UB_TRY(status);
    }
    return UNBRAID_OK;
}

static unbraid_status decode(const chunking *self, const unbraid_outputs *outputs) {
    const size_t sources = self->model->sources;
    UB_TRY(
        ub_decode_talkers(self->job, &self->envelopes, self->model, self->data->samples, outputs));
    for (size_t i = 0; self->gapped && i < self->data->samples * sources; i++) {
        if (is_gap(self, i / sources) && outputs->states != NULL) {
            outputs->states[i] = -1;
        }
        if (is_gap(self, i / sources) && outputs->posteriors.values != NULL) {
            ub_buffer_write(outputs->posteriors, 2 * i, 2, (double[]){NAN, NAN});
        }
    }
    return UNBRAID_OK;
}

static unbraid_status check_use(const unbraid_model *model, const unbraid_data *data,
                                unbraid_error *error) {
    if (model->room->microphones == 0) {
        return UB_FAIL(error, UNBRAID_BAD_MODEL,
                       "this model is a room to simulate, and has no filters: fit one");
    }
    if (data->rate > 0 && fabs(data->rate / model->rate - 1) > 1e-4) {
        return UB_FAIL(error, UNBRAID_BAD_MODEL,
                       "the model's filters are for %g Hz, but the recording has %g Hz",
                       model->rate, data->rate);
    }
    return UNBRAID_OK;
}

/* `outputs` has the cleaned samples as its sources. */
static unbraid_status run(ub_job *job, const unbraid_model *model, const unbraid_data *data,
                          const bool *remove, const unbraid_outputs *outputs) {
    UB_TRY(check_use(model, data, job->error));
    const size_t steps = ub_divide_up(data->samples, model->room->step);
    ub_arena arena = {0};
    chunking *self = UB_NEW(&arena, 1, chunking);
    if (self != NULL) {
        self->job = job;
        self->model = model;
        self->data = data;
        self->remove = remove;
        self->result = outputs->sources;
        self->envelopes = (ub_envelopes){steps, UB_NEW(&arena, steps * model->sources, float)};
        self->gaps = UB_NEW(&arena, ub_divide_up(data->samples, 8), uint8_t);
    }
    unbraid_status status =
        arena.failed || self == NULL ? UB_NO_MEMORY(job->error) : run_chunks(self);
    if (status == UNBRAID_OK && (outputs->states != NULL || outputs->posteriors.values != NULL)) {
        status = decode(self, outputs);
    }
    ub_release(&arena);
    return status;
}

unbraid_status ub_convolutive_apply(ub_job *job, const unbraid_model *model,
                                    const unbraid_data *data, const unbraid_outputs *outputs) {
    if (outputs->log_likelihood != NULL) {
        *outputs->log_likelihood = NAN;
    }
    return run(job, model, data, NULL, outputs);
}

unbraid_status ub_convolutive_clean(ub_job *job, const unbraid_model *model,
                                    const unbraid_data *data, const bool *remove,
                                    unbraid_buffer cleaned) {
    return run(job, model, data, remove, &(unbraid_outputs){.sources = cleaned});
}
