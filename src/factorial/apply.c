#include <math.h>

#include "base/data.h"
#include "factorial/beam/meters.h"
#include "factorial/beam/trellis.h"
#include "factorial/convert.h"
#include "factorial/factorial.h"
#include "factorial/infer.h"
#include "factorial/recording.h"
#include "factorial/shares.h"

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
        const ub_source_moments moments = ub_moments_of(&model->source[j]);
        for (size_t c = 0; c < m; c++) {
            const double entry = model->mixing[c * model->sources + j];
            centre[c] += entry * moments.mean;
            unit[c] += entry * entry * moments.variance;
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
        for (size_t j = 0; outputs->sources.values != NULL && j < n; j++) {
            write_value(outputs->sources, t * n + j, read ? decoded.sources[packed * n + j] : NAN);
        }
        for (size_t j = 0; decoded.path != NULL && j < n; j++) {
            outputs->states[t * n + j] = (int16_t)(skipped[t] ? -1 : decoded.path[packed * n + j]);
        }
        for (size_t k = 0; outputs->posteriors.values != NULL && k < states; k++) {
            write_value(outputs->posteriors, t * states + k,
                        skipped[t] ? NAN : decoded.posteriors[packed * states + k]);
        }
    }
}

static void caution(const unbraid_outputs *outputs, bool due, const char *sentence) {
    if (due && outputs->caution != NULL) {
        *outputs->caution = sentence;
    }
}

static unbraid_status decode_by_beam(ub_job *job, application *work, const unbraid_model *model,
                                     ub_decoded decoded, const unbraid_outputs *outputs) {
    const ub_trellis_request request = {.model = model,
                                        .observed = &work->observed,
                                        .width = ub_beam_width(model),
                                        .decoded = decoded,
                                        .stage = "decoding",
                                        .to = 1};
    ub_trellis_sums *sums = NULL;
    UB_TRY(ub_trellis_pass(job, &work->arena, &request, &sums));
    caution(outputs, ub_beam_was_narrow(model, sums),
            "So many joint states fit this total that the beam is likely to have lost the right "
            "one at times. Leave the smallest sources to the rest, or give them fewer states.");
    if (outputs->log_likelihood != NULL) {
        *outputs->log_likelihood = sums->log_likelihood;
    }
    return UNBRAID_OK;
}

static unbraid_status decode(ub_job *job, application *work, const unbraid_model *model,
                             const ub_estimate *estimate, ub_decoded decoded,
                             const unbraid_outputs *outputs) {
    const ub_observed *observed = &work->observed;
    bool beam = false;
    UB_TRY(ub_beam_is_for_model(job, model, ub_cost_of(observed, estimate).suits_pass, &beam));
    if (beam) {
        return decode_by_beam(job, work, model, decoded, outputs);
    }
    ub_method method;
    UB_TRY(ub_choose_method(job, observed, estimate, false, &method));
    const bool asked = job->settings.algorithm == UNBRAID_ALGORITHM_MEAN_FIELD;
    caution(outputs, !method.joint && !asked && model->sources > model->channels,
            "The joint states are too many for exact inference, and mean field is unreliable with "
            "more sources than channels. Prefer the algorithm em, if it is within its limits.");
    UB_TRY(ub_infer(job, &method, estimate, decoded, outputs->log_likelihood));
    if (outputs->log_likelihood != NULL) {
        *outputs->log_likelihood += ub_observed_log_scale(observed);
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
    const ub_decoded decoded = {outputs->sources.values != NULL || outputs->shares != NULL
                                    ? UB_NEW(arena, samples * n, float)
                                    : NULL,
                                outputs->posteriors.values != NULL || outputs->shares != NULL
                                    ? UB_NEW(arena, samples * estimate.states, float)
                                    : NULL,
                                outputs->states != NULL ? UB_NEW(arena, samples * n, uint8_t)
                                                        : NULL};
    if (arena->failed) {
        return UB_NO_MEMORY(job->error);
    }
    ub_estimate_import(&estimate, &work->observed, model);
    if (samples > 0) {
        UB_TRY(decode(job, work, model, &estimate, decoded, outputs));
    } else if (outputs->log_likelihood != NULL) {
        *outputs->log_likelihood = 0;
    }
    unpack(&work->observed, skipped, data->samples, model, decoded, outputs);
    if (outputs->shares != NULL) {
        ub_find_shares(model, &work->observed, decoded, outputs->shares);
    }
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
