#include "factorial/convert.h"

#include <math.h>
#include <string.h>

#include "base/linalg.h"
#include "model/finish.h"

void ub_estimate_import(const ub_estimate *estimate, const ub_observed *observed,
                        const unbraid_model *model) {
    const size_t m = estimate->channels;
    const size_t n = estimate->sources;
    const double *unit = observed->unit;
    for (size_t c = 0; c < m; c++) {
        for (size_t j = 0; model->mixing != NULL && j < model->sources; j++) {
            estimate->mixing[c * (n + 1) + j] = model->mixing[c * model->sources + j] / unit[c];
        }
        if (model->mean != NULL) {
            estimate->mixing[c * (n + 1) + n] = (model->mean[c] - observed->centre[c]) / unit[c];
        }
        for (size_t i = 0; model->noise_covariance != NULL && i <= c; i++) {
            estimate->noise[c * m + i] = model->noise_covariance[c * m + i] / unit[c] / unit[i];
        }
    }
    ub_mirror_lower(m, estimate->noise);
    for (size_t j = 0; model->source != NULL && j < model->sources; j++) {
        const unbraid_source source = ub_estimate_source(estimate, j);
        ub_source_overlay(&source, &model->source[j]);
    }
}

unbraid_model *ub_estimate_export(const ub_estimate *estimate, const ub_observed *observed) {
    const size_t m = estimate->channels;
    const size_t n = estimate->sources;
    unbraid_model *model = ub_model_create(UNBRAID_MODEL_FACTORIAL, m, n);
    if (model == NULL) {
        return NULL;
    }
    ub_arena *arena = ub_model_arena(model);
    model->noise_covariance = UB_NEW(arena, m * m, double);
    for (size_t j = 0; j < n; j++) {
        ub_source_allocate(arena, &model->source[j], estimate->source[j].states, 0);
    }
    if (arena->failed) {
        unbraid_model_free(model);
        return NULL;
    }
    const double *unit = observed->unit;
    for (size_t c = 0; c < m; c++) {
        for (size_t j = 0; j < n; j++) {
            model->mixing[c * n + j] = estimate->mixing[c * (n + 1) + j] * unit[c];
        }
        model->mean[c] = observed->centre[c] + estimate->mixing[c * (n + 1) + n] * unit[c];
        for (size_t i = 0; i <= c; i++) {
            model->noise_covariance[c * m + i] = estimate->noise[c * m + i] * unit[c] * unit[i];
        }
    }
    ub_mirror_lower(m, model->noise_covariance);
    for (size_t j = 0; j < n; j++) {
        const unbraid_source source = ub_estimate_source(estimate, j);
        ub_source_overlay(&model->source[j], &source);
    }
    return model;
}

static void copy_if(bool held, double *to, const double *from, size_t count) {
    if (held && from != NULL) {
        memcpy(to, from, count * sizeof *to);
    }
}

/* What was held comes back to the last digit, with the prior and the sources' labels. */
static void carry_over(const ub_constraints *constraints, const unbraid_model *init,
                       unbraid_model *model) {
    const size_t m = model->channels;
    const size_t n = model->sources;
    ub_arena *arena = ub_model_arena(model);
    copy_if(constraints->hold_mixing, model->mixing, init->mixing, m * n);
    copy_if(constraints->hold_noise, model->noise_covariance, init->noise_covariance, m * m);
    copy_if(constraints->hold_mean, model->mean, init->mean, m);
    model->mixing_prior_mean = UB_COPY(arena, init->mixing_prior_mean, m * n, double);
    model->mixing_prior_variance = UB_COPY(arena, init->mixing_prior_variance, m * n, double);
    for (size_t j = 0; init->source != NULL && j < n; j++) {
        const unbraid_source label = {.name = init->source[j].name};
        model->source[j].name = ub_source_copy(arena, &label).name;
        model->source[j].never_negative = init->source[j].never_negative;
    }
}

unbraid_status ub_estimate_finish(const ub_estimate *estimate, ub_factorial_problem problem,
                                  unbraid_model *model, unbraid_error *error) {
    const size_t m = model->channels;
    const size_t n = model->sources;
    const unbraid_model *init = problem.given;
    const ub_observed *observed = problem.observed;
    const bool as_given =
        init->mixing != NULL || init->source != NULL || init->mixing_prior_mean != NULL;
    double deviations[UNBRAID_MAX_SOURCES];
    double channel_deviations[UNBRAID_MAX_CHANNELS];
    UB_TRY(ub_estimate_linear(estimate, model->unmixing, error));
    carry_over(problem.constraints, init, model);
    for (size_t j = 0; j < n; j++) {
        const ub_source_moments moments = ub_moments_of(&model->source[j]);
        const double shift = as_given || problem.constraints->hold_mean ? 0 : moments.mean;
        deviations[j] = sqrt(moments.variance);
        ub_source_transform(&model->source[j], 1, -shift);
        for (size_t c = 0; c < m; c++) {
            model->mean[c] += shift * model->mixing[c * n + j];
            model->unmixing[j * m + c] /= observed->unit[c];
        }
    }
    for (size_t c = 0; c < m; c++) {
        channel_deviations[c] = observed->covariance[c * m + c] > 1e-6 ? observed->unit[c] : 0;
    }
    return ub_model_finish(model, deviations, channel_deviations, as_given, error);
}
