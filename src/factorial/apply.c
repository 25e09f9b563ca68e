#include <math.h>
#include <string.h>

#include "base/data.h"
#include "factorial/cost.h"
#include "factorial/factorial.h"
#include "factorial/run.h"

typedef struct {
    ub_arena arena;
    ub_observed observed;
} application;

/* The channels are standardised by what the model expects of them, whatever the data hold. */
static void expect_channels(const unbraid_model *model, double *centre, double *unit) {
    const size_t m = model->channels;
    for (size_t c = 0; c < m; c++) {
        centre[c] = model->mean[c];
        unit[c] = model->noise_covariance[c * m + c];
    }
    for (size_t j = 0; j < model->sources; j++) {
        double mean = 0;
        double variance = 0;
        ub_source_spread(&model->source[j], &mean, &variance);
        for (size_t c = 0; c < m; c++) {
            const double entry = model->mixing[c * model->sources + j];
            centre[c] += entry * mean;
            unit[c] += entry * entry * variance;
        }
    }
    for (size_t c = 0; c < m; c++) {
        unit[c] = sqrt(unit[c]);
    }
}

static void write_value(unbraid_buffer buffer, size_t index, double value) {
    ub_buffer_write(buffer, index, 1, &value);
}

/* A bridged sample has states, but no sources. */
static void unpack(const ub_observed *observed, const uint8_t *skipped, size_t samples,
                   const unbraid_model *model, ub_decoded decoded, const unbraid_outputs *outputs) {
    const size_t n = model->sources;
    const size_t states = unbraid_model_states(model);
    for (size_t t = 0, packed = 0; t < samples; packed += !skipped[t++]) {
        const bool read = !skipped[t] && !ub_observed_bridged(observed, packed);
        for (size_t j = 0; decoded.sources != NULL && j < n; j++) {
            write_value(outputs->sources, t * n + j, read ? decoded.sources[packed * n + j] : NAN);
        }
        for (size_t j = 0; decoded.path != NULL && j < n; j++) {
            outputs->states[t * n + j] = (int16_t)(skipped[t] ? -1 : decoded.path[packed * n + j]);
        }
        for (size_t k = 0; decoded.posteriors != NULL && k < states; k++) {
            write_value(outputs->posteriors, t * states + k,
                        skipped[t] ? NAN : decoded.posteriors[packed * states + k]);
        }
    }
}

static unbraid_status decode(ub_job *job, const ub_observed *observed, const ub_estimate *estimate,
                             ub_decoded decoded, double *log_likelihood) {
    const unbraid_algorithm asked = job->settings.algorithm;
    if (asked == UNBRAID_ALGORITHM_EM) {
        UB_TRY(ub_check_exact(observed, estimate, job->error));
    }
    ub_method method = {.observed = observed, .pool = job->pool, .error = job->error};
    method.joint =
        asked == UNBRAID_ALGORITHM_EM || (asked != UNBRAID_ALGORITHM_MEAN_FIELD &&
                                          ub_joint_is_affordable(observed, estimate, false));
    UB_TRY(ub_infer(job, &method, estimate, decoded, log_likelihood));
    if (log_likelihood != NULL) {
        *log_likelihood += ub_observed_log_scale(observed);
    }
    return UNBRAID_OK;
}

static unbraid_status apply(ub_job *job, const unbraid_model *model, const unbraid_data *data,
                            const unbraid_outputs *outputs, application *work) {
    const size_t n = model->sources;
    ub_arena *arena = &work->arena;
    uint8_t *skipped = UB_NEW(arena, data->samples, uint8_t);
    double *centre = UB_NEW(arena, model->channels, double);
    double *unit = UB_NEW(arena, model->channels, double);
    size_t *states = UB_NEW(arena, n, size_t);
    if (arena->failed) {
        return UB_NO_MEMORY(job->error);
    }
    for (size_t j = 0; j < n; j++) {
        states[j] = model->source[j].chain.states;
    }
    expect_channels(model, centre, unit);
    unbraid_data timed = *data;
    timed.rate = data->rate > 0 ? data->rate : model->rate;
    UB_TRY(ub_observed_read(
        job, &timed,
        (ub_reading){
            .skipped = skipped, .centre = centre, .unit = unit, .highpass = model->highpass},
        &work->observed));
    const size_t samples = work->observed.samples;
    const ub_estimate estimate = ub_estimate_create(arena, model->channels, n, states);
    const ub_decoded decoded = {
        outputs->sources.values != NULL ? UB_NEW(arena, samples * n, float) : NULL,
        outputs->posteriors.values != NULL ? UB_NEW(arena, samples * estimate.states, float) : NULL,
        outputs->states != NULL ? UB_NEW(arena, samples * n, uint8_t) : NULL};
    if (arena->failed) {
        return UB_NO_MEMORY(job->error);
    }
    ub_estimate_import(&estimate, &work->observed, model);
    if (samples > 0) {
        UB_TRY(decode(job, &work->observed, &estimate, decoded, outputs->log_likelihood));
    } else if (outputs->log_likelihood != NULL) {
        *outputs->log_likelihood = 0;
    }
    unpack(&work->observed, skipped, data->samples, model, decoded, outputs);
    return UNBRAID_OK;
}

unbraid_status ub_factorial_apply(ub_job *job, const unbraid_model *model, const unbraid_data *data,
                                  const unbraid_outputs *outputs) {
    application work = {0};
    const unbraid_status status = apply(job, model, data, outputs, &work);
    ub_release(&work.observed.arena);
    ub_release(&work.arena);
    return status;
}
