/* Drawing a recording from a room's responses. While a talker's chain says that it speaks, it
 * babbles: syllables of a gliding pitch or a hiss, through three formants. */
#include <math.h>
#include <string.h>

#include "base/fourier.h"
#include "base/linalg.h"
#include "convolutive/convolutive.h"
#include "convolutive/render.h"
#include "convolutive/talkers.h"

enum { FORMANTS = 3 };

static double between(ub_random *random, double low, double high) {
    return low + (high - low) * ub_uniform(random);
}

static void say_syllable(ub_random *random, double rate, double pitch, size_t count, float *wave) {
    static const double ranges[FORMANTS][2] = {{300, 800}, {900, 2200}, {2400, 3400}}; /* Hz */
    const double pi = acos(-1);
    const double radius = exp(-pi * 150 / rate); /* a bandwidth of 150 Hz */
    const bool voiced = ub_uniform(random) < 0.8;
    const double start = pitch * between(random, 0.8, 1.25) / rate;
    const double glide = between(random, -0.2, 0.2) * start / (double)count;
    double feedback[FORMANTS];
    double past[FORMANTS][2] = {{0}};
    for (size_t k = 0; k < FORMANTS; k++) {
        feedback[k] = 2 * radius * cos(2 * pi * between(random, ranges[k][0], ranges[k][1]) / rate);
    }
    double phase = 0;
    double energy = 0;
    for (size_t t = 0; t < count; t++) {
        phase += start + glide * (double)t;
        const double source = (voiced && phase >= 1 ? 1 : 0) + 0.01 * ub_gaussian(random);
        phase -= floor(phase);
        double sum = 0;
        for (size_t k = 0; k < FORMANTS; k++) {
            const double value = source + feedback[k] * past[k][0] - radius * radius * past[k][1];
            sum += (value - past[k][1]) / (double)(k + 1);
            past[k][1] = past[k][0];
            past[k][0] = value;
        }
        wave[t] = (float)(sum * sqrt(sin(pi * ((double)t + 0.5) / (double)count)));
        energy += wave[t] * wave[t];
    }
    const double level = UB_VOICE_LEVEL * between(random, 0.7, 2) / sqrt(energy / (double)count);
    for (size_t t = 0; t < count; t++) {
        wave[t] *= (float)level;
    }
}

typedef struct {
    const unbraid_model *model;
    const unbraid_draw *draw;
    uint64_t seed;
    ub_waves dry, sources, mixture;
    size_t length; /* of the transforms */
    struct {
        ub_fourier *forward, *inverse;
        float *frame, *spectrum, *response;
    } * benches; /* per worker */
} drawing;

static void talk(void *context, size_t j, size_t worker) {
    (void)worker;
    const drawing *self = context;
    const unbraid_model *model = self->model;
    const unbraid_chain *chain = &model->source[j].chain;
    const size_t samples = self->dry.samples;
    const size_t step = model->room->step;
    ub_random random = ub_random_stream(self->seed, j);
    const double pitch = between(&random, 100, 240);
    size_t state = ub_categorical(&random, chain->initial, 2);
    for (size_t first = 0, end = 0; first < samples; first = end, state = 1 - state) {
        do {
            end = ub_min(end + step, samples);
        } while (end < samples &&
                 ub_categorical(&random, chain->transitions + 2 * state, 2) == state);
        for (size_t t = first; self->draw->states != NULL && t < end; t++) {
            self->draw->states[t * model->sources + j] = (int16_t)state;
        }
        for (size_t t = first, count = 0; state == 1 && t < end; t += count) {
            count = ub_min((size_t)(between(&random, 0.1, 0.3) * model->rate), end - t);
            say_syllable(&random, model->rate, pitch, count, ub_wave_row(&self->dry, j).values + t);
        }
    }
}

/* Adds one talker's image at one channel to `sum`, by overlap and add. */
static void convolve(const drawing *self, size_t j, size_t c, size_t worker, float *sum) {
    const size_t taps = self->model->room->response_length;
    const double *response = self->model->room->responses + (j * self->model->channels + c) * taps;
    const size_t samples = self->dry.samples;
    const size_t block = self->length - taps;
    float *frame = self->benches[worker].frame;
    float *spectrum = self->benches[worker].spectrum;
    float *gains = self->benches[worker].response;
    for (size_t t = 0; t < self->length; t++) {
        frame[t] = t < taps ? (float)(response[t] / (double)self->length) : 0;
    }
    ub_fourier_forward(self->benches[worker].forward, frame, gains);
    for (size_t first = 0; first < samples; first += block) {
        memset(frame, 0, self->length * sizeof *frame);
        memcpy(frame, ub_wave_row(&self->dry, j).values + first,
               ub_min(block, samples - first) * sizeof *frame);
        ub_fourier_forward(self->benches[worker].forward, frame, spectrum);
        for (size_t i = 0; i <= self->length; i += 2) {
            const float re = spectrum[i] * gains[i] - spectrum[i + 1] * gains[i + 1];
            spectrum[i + 1] = spectrum[i] * gains[i + 1] + spectrum[i + 1] * gains[i];
            spectrum[i] = re;
        }
        ub_fourier_inverse(self->benches[worker].inverse, spectrum, frame);
        for (size_t t = 0; t < ub_min(self->length, samples - first); t++) {
            sum[first + t] += frame[t];
        }
    }
}

/* The tasks are the channels, and then the sources at the first of them. */
static void hear(void *context, size_t index, size_t worker) {
    const drawing *self = context;
    const size_t channels = self->mixture.rows;
    if (index >= channels) {
        convolve(self, index - channels, 0, worker,
                 ub_wave_row(&self->sources, index - channels).values);
    }
    for (size_t j = 0; index < channels && j < self->dry.rows; j++) {
        convolve(self, j, index, worker, ub_wave_row(&self->mixture, index).values);
    }
}

/* `noise` is the Cholesky factor of its covariance, or NULL. */
static void store(const drawing *self, const double *noise, double *moments) {
    const size_t m = self->mixture.rows;
    const size_t n = self->sources.rows;
    const size_t samples = self->dry.samples;
    ub_random random = ub_random_stream(self->seed, UB_MAX_ROWS);
    for (size_t t = 0; t < samples; t++) {
        double row[UB_MAX_ROWS];
        double white[UB_MAX_ROWS];
        for (size_t c = 0; c < m; c++) {
            row[c] = self->mixture.values[c * samples + t];
            if (moments != NULL) {
                moments[2 * c] += row[c];
                moments[2 * c + 1] += row[c] * row[c];
            }
            white[c] = noise != NULL ? ub_gaussian(&random) : 0;
            row[c] +=
                self->model->mean[c] + (noise != NULL ? ub_dot(c + 1, noise + c * m, white) : 0);
        }
        if (self->draw->mixture.values != NULL) {
            ub_buffer_write(self->draw->mixture, t * m, m, row);
        }
        for (size_t j = 0; self->draw->sources.values != NULL && j < n; j++) {
            ub_buffer_write(self->draw->sources, t * n + j, 1,
                            &(double){self->sources.values[j * samples + t]});
        }
    }
}

static unbraid_status run(ub_job *job, drawing *self, ub_arena *arena, double *moments) {
    const unbraid_model *model = self->model;
    const size_t m = model->channels;
    double *noise = UB_COPY(arena, model->noise_covariance, m * m, double);
    self->benches = ub_allocate(arena, ub_pool_size(job->pool), sizeof *self->benches);
    for (size_t i = 0; !arena->failed && i < ub_pool_size(job->pool); i++) {
        self->benches[i].forward = ub_fourier_create(arena, self->length, false);
        self->benches[i].inverse = ub_fourier_create(arena, self->length, true);
        self->benches[i].frame = UB_NEW(arena, self->length, float);
        self->benches[i].spectrum = UB_NEW(arena, self->length + 2, float);
        self->benches[i].response = UB_NEW(arena, self->length + 2, float);
    }
    if (arena->failed) {
        return UB_NO_MEMORY(job->error);
    }
    if (noise != NULL && !ub_cholesky(m, noise)) {
        return UB_FAIL(job->error, UNBRAID_BAD_MODEL, "noise_covariance is not positive definite");
    }
    UB_TRY(ub_job_checkpoint(job, "sampling", 0));
    ub_parallel(job->pool, model->sources, talk, self);
    UB_TRY(ub_job_checkpoint(job, "sampling", 0.3));
    ub_parallel(job->pool, m + model->sources, hear, self);
    UB_TRY(ub_job_checkpoint(job, "sampling", 0.7));
    store(self, noise, moments);
    return UNBRAID_OK;
}

unbraid_status ub_room_sample(ub_job *job, const unbraid_model *model, size_t samples,
                              const unbraid_draw *draw, double *moments) {
    if (model->room->responses == NULL) {
        return UB_FAIL(
            job->error, UNBRAID_BAD_MODEL,
            "only a convolutive model with responses can be simulated, as a room's preset has");
    }
    ub_arena arena = {0};
    drawing self = {.model = model,
                    .draw = draw,
                    .seed = job->settings.seed,
                    .dry = ub_waves_create(&arena, model->sources, samples),
                    .sources = ub_waves_create(&arena, model->sources, samples),
                    .mixture = ub_waves_create(&arena, model->channels, samples),
                    .length = ub_frame_length(4.0 * (double)model->room->response_length)};
    const unbraid_status status = run(job, &self, &arena, moments);
    ub_release(&arena);
    return status;
}
