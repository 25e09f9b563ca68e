/* Drawing recordings from a model, a chunk of time after another. Each source and each block of
 * noise has a random stream of its own, so threads change nothing. */
#include <math.h>
#include <string.h>

#include "base/data.h"
#include "base/job.h"
#include "base/linalg.h"
#include "base/random.h"
#include "model/check.h"
#include "model/model.h"
#include "model/type.h"

enum { BLOCK = 256, CHUNK_VALUES = 1 << 18, HISTORY = UNBRAID_MAX_ORDER };

/* Streams below this one belong to chains, and those from it on to blocks of noise. */
#define NOISE_STREAMS (UNBRAID_MAX_SOURCES + 1)

typedef struct {
    ub_random random;
    int state;   /* -1 before the first sample */
    int entered; /* the state before the current chunk */
} walker;

typedef struct {
    const unbraid_model *model;
    const unbraid_draw *draw;
    uint64_t seed;
    size_t capacity; /* samples in a full chunk */
    size_t first;    /* the current chunk */
    size_t count;
    walker *walkers;      /* sources, then the shared chain */
    int16_t *states;      /* chains x capacity */
    double *rows;         /* sources x (HISTORY + capacity): innovations, then filtered in place */
    double *factors;      /* `coupled`: the Cholesky factor of each state's covariance */
    double *noise_factor; /* channels x channels, with factor' factor = covariance; or NULL */
    double *scratch;      /* per worker: BLOCK x (sources + 2 channels) */
    double *moments;      /* if wanted, per channel: the sum and sum of squares about the mean */
} sampler;

static bool is_coupled(const sampler *self) {
    return self->model->kind == UNBRAID_MODEL_COUPLED;
}

static double *row_of(const sampler *self, size_t source) {
    return self->rows + source * (HISTORY + self->capacity) + HISTORY;
}

static double *scratch_of(const sampler *self, size_t worker) {
    return self->scratch + worker * BLOCK * (self->model->sources + 2 * self->model->channels);
}

static int16_t step(const unbraid_chain *chain, walker *at) {
    const double *weights =
        at->state < 0 ? chain->initial : chain->transitions + (size_t)at->state * chain->states;
    at->state = chain->states == 1 ? 0 : (int)ub_categorical(&at->random, weights, chain->states);
    return (int16_t)at->state;
}

/* Under `coupled` the innovations are left white, for correlate_block. */
static void draw_innovations(void *context, size_t index, size_t worker) {
    (void)worker;
    const sampler *self = context;
    const unbraid_source *source = &self->model->source[index];
    double *row = row_of(self, index);
    walker at = self->walkers[index];
    at.entered = at.state;
    for (size_t t = 0; t < self->count; t++) {
        row[t] = ub_gaussian(&at.random);
        if (!is_coupled(self)) {
            const int before = at.state;
            const int16_t k = step(&source->chain, &at);
            const bool onset = source->onset_means != NULL && k != before;
            self->states[index * self->capacity + t] = k;
            row[t] = (onset ? source->onset_means : source->means)[k] +
                     sqrt((onset ? source->onset_variances : source->variances)[k]) * row[t];
        }
    }
    self->walkers[index] = at;
}

static void correlate_block(void *context, size_t block, size_t worker) {
    const sampler *self = context;
    const size_t n = self->model->sources;
    const double *means = self->model->shared_means;
    double *white = scratch_of(self, worker);
    for (size_t t = block * BLOCK; t < ub_min((block + 1) * BLOCK, self->count); t++) {
        const double *factor = self->factors + (size_t)self->states[t] * n * n;
        for (size_t i = 0; i < n; i++) {
            white[i] = row_of(self, i)[t];
            row_of(self, i)[t] = (means != NULL ? means[(size_t)self->states[t] * n + i]
                                                : self->model->source[i].means[0]) +
                                 ub_dot(i + 1, factor + i * n, white);
        }
    }
}

static void filter_source(void *context, size_t index, size_t worker) {
    (void)worker;
    const sampler *self = context;
    const unbraid_source *source = &self->model->source[index];
    double *row = row_of(self, index);
    for (size_t t = 0; source->order > 0 && t < self->count; t++) {
        const size_t k = is_coupled(self) ? 0 : (size_t)self->states[index * self->capacity + t];
        if (source->onset_means != NULL &&
            (int)k != (t > 0 ? self->states[index * self->capacity + t - 1]
                             : self->walkers[index].entered)) {
            continue;
        }
        const double *filter = source->filters + k * source->order;
        const double *last = row + t - 1;
        double sum = row[t];
        for (size_t lag = source->order; lag-- > 0;) {
            sum += filter[lag] * *(last - lag);
        }
        row[t] = sum;
    }
    memmove(row - HISTORY, row + self->count - HISTORY, HISTORY * sizeof *row);
}

static size_t block_length(const sampler *self, size_t block) {
    return ub_min(BLOCK, self->count - block * BLOCK);
}

/* Leaves the mixture, without mean or noise, at the start of the worker's scratch. */
static void mix_block(void *context, size_t block, size_t worker) {
    const sampler *self = context;
    const unbraid_model *model = self->model;
    ub_dgemm(UB_TT, block_length(self, block), model->channels, model->sources, 1,
             row_of(self, 0) + block * BLOCK, HISTORY + self->capacity, model->mixing,
             model->sources, 0, scratch_of(self, worker), model->channels);
}

static void add_moments(void *context, size_t block, size_t worker) {
    const sampler *self = context;
    const size_t m = self->model->channels;
    const double *mixture = scratch_of(self, worker);
    for (size_t i = 0; i < block_length(self, block) * m; i++) {
        self->moments[2 * (i % m)] += mixture[i];
        self->moments[2 * (i % m) + 1] += mixture[i] * mixture[i];
    }
}

static void store_mixture(void *context, size_t block, size_t worker) {
    const sampler *self = context;
    const size_t m = self->model->channels;
    const size_t count = block_length(self, block);
    const size_t first = self->first + block * BLOCK;
    double *mixture = scratch_of(self, worker);
    mix_block(context, block, worker);
    if (self->noise_factor != NULL) {
        double *white = mixture + BLOCK * m;
        ub_random random = ub_random_stream(self->seed, NOISE_STREAMS + first / BLOCK);
        for (size_t i = 0; i < count * m; i++) {
            white[i] = ub_gaussian(&random);
        }
        ub_dgemm(UB_NN, count, m, m, 1, white, m, self->noise_factor, m, 1, mixture, m);
    }
    for (size_t t = 0; t < count; t++) {
        ub_add_scaled(m, 1, self->model->mean, mixture + t * m);
    }
    ub_buffer_write(self->draw->mixture, first * m, count * m, mixture);
}

static void store_truth(void *context, size_t block, size_t worker) {
    const sampler *self = context;
    const size_t n = self->model->sources;
    const size_t chains = unbraid_model_chains(self->model);
    double *sources = scratch_of(self, worker);
    for (size_t t = block * BLOCK; t < block * BLOCK + block_length(self, block); t++) {
        if (self->draw->sources.values != NULL) {
            for (size_t i = 0; i < n; i++) {
                sources[i] = row_of(self, i)[t];
            }
            ub_buffer_write(self->draw->sources, (self->first + t) * n, n, sources);
        }
        for (size_t i = 0; self->draw->states != NULL && i < chains; i++) {
            self->draw->states[(self->first + t) * chains + i] =
                self->states[i * self->capacity + t];
        }
    }
}

static unbraid_status draw_chunk(sampler *self, ub_job *job) {
    const size_t n = self->model->sources;
    const size_t blocks = ub_divide_up(self->count, BLOCK);
    ub_parallel(job->pool, n, draw_innovations, self);
    if (is_coupled(self)) {
        for (size_t t = 0; t < self->count; t++) {
            self->states[t] = step(&self->model->shared_chain, &self->walkers[n]);
        }
        ub_parallel(job->pool, blocks, correlate_block, self);
    }
    ub_parallel(job->pool, n, filter_source, self);
    for (size_t i = 0; i < n; i++) {
        if (!(fabs(row_of(self, i)[self->count - 1]) < 1e30)) {
            return UB_FAIL(job->error, UNBRAID_BAD_MODEL,
                           "sources[%zu] grows without bound: its filter is unstable", i);
        }
    }
    ub_parallel(job->pool, blocks, store_truth, self);
    if (self->moments != NULL) {
        ub_parallel_ordered(job->pool, blocks, mix_block, add_moments, self);
    } else if (self->draw->mixture.values != NULL) {
        ub_parallel(job->pool, blocks, store_mixture, self);
    }
    return UNBRAID_OK;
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
    for (size_t i = 0; i < m * m; i++) {
        const double scale = scales[i / m] * scales[i % m];
        matrix[i] = scale > 0 ? matrix[i] / scale : 0;
    }
    UB_TRY(ub_eigen_symmetric(m, matrix, values, error));
    for (size_t i = 0; i < m * m; i++) {
        matrix[i] *= sqrt(fmax(values[i / m], 0)) * scales[i % m];
    }
    return UNBRAID_OK;
}

static unbraid_status run(sampler *self, size_t samples, ub_arena *arena, ub_job *job) {
    const unbraid_model *model = self->model;
    UB_TRY(ub_model_check(model, true, job->error));
    const ub_model_type *type = ub_model_type_of(model->kind);
    if (type->sample != NULL) {
        return type->sample(job, model, samples, self->draw, self->moments);
    }
    if (type->own_fields != NULL) {
        return UB_FAIL(job->error, UNBRAID_BAD_MODEL, "a %s model cannot be simulated",
                       unbraid_kind_name(model->kind));
    }
    const size_t m = model->channels;
    const size_t n = model->sources;
    self->seed = job->settings.seed;
    self->capacity = BLOCK * ub_divide_up(ub_min(CHUNK_VALUES / n, samples), BLOCK);
    self->walkers = UB_NEW(arena, n + 1, walker);
    self->states = UB_NEW(arena, unbraid_model_chains(model) * self->capacity, int16_t);
    self->rows = UB_NEW(arena, n * (HISTORY + self->capacity), double);
    self->factors = UB_COPY(arena, model->covariances, model->shared_chain.states * n * n, double);
    self->noise_factor = UB_COPY(arena, model->noise_covariance, m * m, double);
    self->scratch = UB_NEW(arena, ub_pool_size(job->pool) * BLOCK * (n + 2 * m), double);
    if (arena->failed) {
        return UB_NO_MEMORY(job->error);
    }
    for (size_t i = 0; i <= n; i++) {
        self->walkers[i] = (walker){.random = ub_random_stream(self->seed, i), .state = -1};
    }
    for (size_t k = 0; k < model->shared_chain.states; k++) {
        ub_cholesky(n, self->factors + k * n * n);
    }
    if (self->noise_factor != NULL) {
        UB_TRY(factor_noise(m, self->noise_factor, self->scratch, job->error));
    }
    for (self->first = 0; self->first < samples; self->first += self->count) {
        UB_TRY(ub_job_checkpoint(job, "sampling", (double)self->first / (double)samples));
        self->count = ub_min(self->capacity, samples - self->first);
        UB_TRY(draw_chunk(self, job));
    }
    return UNBRAID_OK;
}

static unbraid_status sample(sampler *self, size_t samples, const unbraid_settings *settings,
                             unbraid_error *error) {
    if (samples == 0) {
        return UB_FAIL(error, UNBRAID_BAD_SETTING, "samples must be at least 1");
    }
    ub_job job;
    UB_TRY(ub_job_begin(&job, settings, error));
    ub_arena arena = {0};
    const unbraid_status status = run(self, samples, &arena, &job);
    ub_release(&arena);
    ub_job_end(&job);
    return status;
}

unbraid_status unbraid_sample(const unbraid_model *model, size_t samples,
                              const unbraid_settings *settings, const unbraid_draw *draw,
                              unbraid_error *error) {
    UB_TRY(ub_buffer_check(draw->mixture, error));
    UB_TRY(ub_buffer_check(draw->sources, error));
    return sample(&(sampler){.model = model, .draw = draw}, samples, settings, error);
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
    const unbraid_draw nothing = {0};
    UB_TRY(sample(&(sampler){.model = model, .draw = &nothing, .moments = moments}, samples,
                  settings, error));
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
