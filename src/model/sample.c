/* Drawing recordings from a model: chunks of its sources are mixed, and handed on in parts that
 * stay in the cache. Each block of noise has a random stream of its own, so threads change nothing.
 */
#include "model/sample.h"

#include <math.h>
#include <string.h>

#include "base/linalg.h"
#include "model/check.h"
#include "model/model.h"
#include "model/source_draw.h"
#include "model/type.h"

/* A part is one task, of whole blocks, and a chunk has parts for many threads. */
enum { BLOCK = 256, PART_VALUES = 1 << 15, CHUNK_VALUES = 1 << 20 };

/* The rows go to one of `draw`, `sink` and `moments`. */
typedef struct {
    const unbraid_model *model;
    unbraid_draw draw;
    ub_row_sink sink;
    void *context;
    double *moments; /* per channel: the sum and sum of squares about the mean, without noise */

    ub_job job;
    unbraid_status status; /* of the sink */
    ub_source_draw chunk;
    size_t first;         /* of the chunk */
    size_t part;          /* samples in a full part */
    double *noise_factor; /* channels x channels, with factor' factor = covariance; or NULL */
    double *scratch;      /* per worker: part x (sources + 2 channels) */
    int16_t *states;      /* per worker: part x chains */
} sampler;

typedef struct {
    size_t offset, count; /* within the chunk */
    double *mixture, *white, *sources;
    int16_t *states;
} part;

static part part_of(const sampler *self, size_t index, size_t worker) {
    const size_t m = self->model->channels;
    double *scratch = self->scratch + worker * self->part * (self->model->sources + 2 * m);
    return (part){.offset = index * self->part,
                  .count = ub_min(self->part, self->chunk.count - index * self->part),
                  .mixture = scratch,
                  .white = scratch + self->part * m,
                  .sources = scratch + 2 * self->part * m,
                  .states = self->states + worker * self->part * unbraid_model_chains(self->model)};
}

/* Without mean or noise. */
static void mix(void *context, size_t index, size_t worker) {
    const sampler *self = context;
    const unbraid_model *model = self->model;
    const part rows = part_of(self, index, worker);
    ub_dgemm(UB_TT, rows.count, model->channels, model->sources, 1,
             self->chunk.sources + rows.offset, self->chunk.stride, model->mixing, model->sources,
             0, rows.mixture, model->channels);
}

static void add_moments(void *context, size_t index, size_t worker) {
    const sampler *self = context;
    const size_t m = self->model->channels;
    const part rows = part_of(self, index, worker);
    for (size_t t = 0; t < rows.count; t++) {
        for (size_t c = 0; c < m; c++) {
            const double value = rows.mixture[t * m + c];
            self->moments[2 * c] += value;
            self->moments[2 * c + 1] += value * value;
        }
    }
}

static void add_noise_and_mean(const sampler *self, const part *rows) {
    const size_t m = self->model->channels;
    if (self->noise_factor != NULL) {
        for (size_t t = 0; t < rows->count; t += BLOCK) {
            const size_t stream = UB_SOURCE_STREAMS + (self->first + rows->offset + t) / BLOCK;
            self->chunk.kernels->gaussians(ub_random_stream(self->job.settings.seed, stream),
                                           UB_GAUSSIAN_DRAWS, ub_min(BLOCK, rows->count - t) * m,
                                           rows->white + t * m);
        }
        ub_dgemm(UB_NN, rows->count, m, m, 1, rows->white, m, self->noise_factor, m, 1,
                 rows->mixture, m);
    }
    for (size_t t = 0; t < rows->count; t++) {
        ub_add_scaled(m, 1, self->model->mean, rows->mixture + t * m);
    }
}

/* Turns `lines` rows of the chunk into columns. A few at a time keep both sides in the cache. */
static inline __attribute__((always_inline)) void transpose(const sampler *self, const part *rows,
                                                            size_t lines, size_t bytes,
                                                            const void *from, void *to) {
    enum { RUN = 8 };
    const size_t stride = self->chunk.stride, count = rows->count;
    const char *start = (const char *)from + rows->offset * bytes;
    for (size_t run = 0; run < lines; run += RUN) {
        for (size_t t = 0; t < count; t++) {
            for (size_t i = run; i < ub_min(run + RUN, lines); i++) {
                memcpy((char *)to + (t * lines + i) * bytes, start + (i * stride + t) * bytes,
                       bytes);
            }
        }
    }
}

static void make_part(void *context, size_t index, size_t worker) {
    const sampler *self = context;
    const unbraid_draw *draw = &self->draw;
    const size_t m = self->model->channels, n = self->model->sources;
    const size_t chains = unbraid_model_chains(self->model);
    const part rows = part_of(self, index, worker);
    const size_t first = self->first + rows.offset;
    if (self->sink != NULL || draw->mixture.values != NULL) {
        mix(context, index, worker);
        add_noise_and_mean(self, &rows);
    }
    if (draw->mixture.values != NULL) {
        ub_buffer_write(draw->mixture, first * m, rows.count * m, rows.mixture);
    }
    if (self->sink != NULL || draw->sources.values != NULL) {
        transpose(self, &rows, n, sizeof(double), self->chunk.sources, rows.sources);
    }
    if (draw->sources.values != NULL) {
        ub_buffer_write(draw->sources, first * n, rows.count * n, rows.sources);
    }
    if (self->sink != NULL || draw->states != NULL) {
        transpose(self, &rows, chains, sizeof(int16_t), self->chunk.states,
                  self->sink != NULL ? rows.states : draw->states + first * chains);
    }
}

static void hand_on(void *context, size_t index, size_t worker) {
    sampler *self = context;
    const part rows = part_of(self, index, worker);
    const ub_drawn_rows drawn = {self->first + rows.offset, rows.count, rows.mixture, rows.sources,
                                 rows.states};
    if (self->status == UNBRAID_OK) {
        self->status = self->sink(self->context, &drawn, self->job.error);
    }
}

/* From eigenvectors, as an estimated covariance may be singular; and of the correlations, so that
 * a channel in small units is not lost to rounding. */
static unbraid_status factor_noise(size_t m, double *matrix, double *scratch,
                                   unbraid_error *error) {
    double *scales = scratch;
    double *values = scratch + m;
    for (size_t i = 0; i < m; i++) {
        scales[i] = sqrt(matrix[i * m + i]);
    }
    for (size_t i = 0; i < m; i++) {
        for (size_t j = 0; j < m; j++) {
            const double scale = scales[i] * scales[j];
            matrix[i * m + j] = scale > 0 ? matrix[i * m + j] / scale : 0;
        }
    }
    UB_TRY(ub_eigen_symmetric(m, matrix, values, error));
    for (size_t i = 0; i < m; i++) {
        for (size_t j = 0; j < m; j++) {
            matrix[i * m + j] *= sqrt(fmax(values[i], 0)) * scales[j];
        }
    }
    return UNBRAID_OK;
}

/* For a kind of model that draws in its own way. */
static unbraid_status draw_whole(sampler *self, size_t samples, ub_arena *arena) {
    const unbraid_model *model = self->model;
    unbraid_draw *draw = &self->draw;
    if (self->sink != NULL) {
        *draw = (unbraid_draw){
            .mixture = {UB_NEW(arena, samples * model->channels, double), UNBRAID_FLOAT64},
            .sources = {UB_NEW(arena, samples * model->sources, double), UNBRAID_FLOAT64},
            .states = UB_NEW(arena, samples * unbraid_model_chains(model), int16_t)};
    }
    if (arena->failed) {
        return UB_NO_MEMORY(self->job.error);
    }
    UB_TRY(ub_model_type_of(model->kind)->sample(&self->job, model, samples, draw, self->moments));
    const ub_drawn_rows drawn = {0, samples, draw->mixture.values, draw->sources.values,
                                 draw->states};
    return self->sink != NULL ? self->sink(self->context, &drawn, self->job.error) : UNBRAID_OK;
}

static unbraid_status draw_in_chunks(sampler *self, size_t samples, ub_arena *arena) {
    const unbraid_model *model = self->model;
    ub_job *job = &self->job;
    const size_t m = model->channels, n = model->sources, workers = ub_pool_size(job->pool);
    self->part = BLOCK * ub_divide_up(ub_min(PART_VALUES / ub_max(m, n), samples), BLOCK);
    const size_t capacity =
        self->part * ub_divide_up(ub_min(CHUNK_VALUES / n, samples), self->part);
    self->noise_factor = UB_COPY(arena, model->noise_covariance, m * m, double);
    self->scratch = UB_NEW(arena, workers * self->part * (n + 2 * m), double);
    self->states = UB_NEW(arena, workers * self->part * unbraid_model_chains(model), int16_t);
    UB_TRY(ub_source_draw_begin(&self->chunk, model, capacity, arena, job));
    if (self->noise_factor != NULL && self->moments == NULL) {
        UB_TRY(factor_noise(m, self->noise_factor, self->scratch, job->error));
    }
    for (self->first = 0; self->first < samples; self->first += capacity) {
        UB_TRY(ub_job_checkpoint(job, "sampling", (double)self->first / (double)samples));
        UB_TRY(ub_source_draw_next(&self->chunk, ub_min(capacity, samples - self->first), job));
        const size_t parts = ub_divide_up(self->chunk.count, self->part);
        if (self->moments != NULL) {
            ub_parallel_ordered(job->pool, parts, mix, add_moments, self);
        } else {
            ub_parallel_ordered(job->pool, parts, make_part, self->sink ? hand_on : NULL, self);
        }
        UB_TRY(self->status);
    }
    return UNBRAID_OK;
}

static unbraid_status run(sampler *self, size_t samples, ub_arena *arena) {
    const ub_job *job = &self->job;
    UB_TRY(ub_model_check(self->model, true, job->error));
    const ub_model_type *type = ub_model_type_of(self->model->kind);
    if (type->sample == NULL && type->own_fields != NULL) {
        return UB_FAIL(job->error, UNBRAID_BAD_MODEL, "a %s model cannot be simulated",
                       unbraid_kind_name(self->model->kind));
    }
    return type->sample != NULL ? draw_whole(self, samples, arena)
                                : draw_in_chunks(self, samples, arena);
}

static unbraid_status sample(sampler *self, size_t samples, const unbraid_settings *settings,
                             unbraid_error *error) {
    if (samples == 0) {
        return UB_FAIL(error, UNBRAID_BAD_SETTING, "samples must be at least 1");
    }
    UB_TRY(ub_job_begin(&self->job, settings, error));
    ub_arena arena = {0};
    const unbraid_status status = run(self, samples, &arena);
    ub_release(&arena);
    ub_job_end(&self->job);
    return status;
}

unbraid_status unbraid_sample(const unbraid_model *model, size_t samples,
                              const unbraid_settings *settings, const unbraid_draw *draw,
                              unbraid_error *error) {
    UB_TRY(ub_buffer_check(draw->mixture, error));
    UB_TRY(ub_buffer_check(draw->sources, error));
    return sample(&(sampler){.model = model, .draw = *draw}, samples, settings, error);
}

unbraid_status ub_sample_in_order(const unbraid_model *model, size_t samples,
                                  const unbraid_settings *settings, ub_row_sink sink, void *context,
                                  unbraid_error *error) {
    sampler self = {.model = model, .sink = sink, .context = context};
    return sample(&self, samples, settings, error);
}

unbraid_status unbraid_model_set_snr(unbraid_model *model, double snr, size_t samples,
                                     const unbraid_settings *settings, unbraid_error *error) {
    if (!(fabs(snr) <= 200) || samples < 2) {
        return UB_FAIL(error, UNBRAID_BAD_SETTING,
                       "an SNR must be from -200 to 200 dB, and needs at least 2 samples");
    }
    const size_t m = model->channels;
    ub_arena *arena = ub_model_arena(model);
    double *moments = UB_NEW(arena, 2 * m, double);
    double *noise = UB_NEW(arena, m * m, double);
    if (moments == NULL || noise == NULL) {
        return UB_NO_MEMORY(error);
    }
    UB_TRY(sample(&(sampler){.model = model, .moments = moments}, samples, settings, error));
    double power = 0;
    for (size_t c = 0; c < m; c++) {
        const double mean = moments[2 * c] / (double)samples;
        power += (moments[2 * c + 1] / (double)samples - mean * mean) / (double)m;
    }
    for (size_t c = 0; c < m; c++) {
        noise[c * m + c] = power * pow(10, -snr / 10);
    }
    model->noise_covariance = noise;
    return UNBRAID_OK;
}
