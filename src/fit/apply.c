#include <string.h>

#include "base/data.h"
#include "coupled/coupled.h"
#include "factorial/factorial.h"
#include "fit/linear.h"
#include "independent/independent.h"
#include "model/check.h"

static unbraid_status check_match(const unbraid_model *model, const unbraid_data *data,
                                  unbraid_error *error) {
    UB_TRY(ub_data_check(data, error));
    UB_TRY(ub_model_check(model, true, error));
    if (model->channels != data->channels) {
        return UB_FAIL(error, UNBRAID_BAD_MODEL,
                       "the model has %zu channels, but the recording has %zu", model->channels,
                       data->channels);
    }
    return UNBRAID_OK;
}

static unbraid_status apply_model(ub_job *job, const unbraid_model *model, const unbraid_data *data,
                                  const unbraid_outputs *outputs) {
    if (model->kind == UNBRAID_MODEL_FACTORIAL) {
        return ub_factorial_apply(job, model, data, outputs);
    }
    if (outputs->sources.values != NULL) {
        UB_TRY(ub_unmix(job, model, data, outputs->sources));
    }
    if (outputs->states == NULL && outputs->posteriors.values == NULL &&
        outputs->log_likelihood == NULL) {
        return UNBRAID_OK;
    }
    return model->kind == UNBRAID_MODEL_COUPLED ? ub_coupled_decode(job, model, data, outputs)
                                                : ub_independent_decode(job, model, data, outputs);
}

unbraid_status unbraid_apply(const unbraid_model *model, const unbraid_data *data,
                             const unbraid_settings *settings, const unbraid_outputs *outputs,
                             unbraid_error *error) {
    UB_TRY(ub_buffer_check(outputs->sources, error));
    UB_TRY(ub_buffer_check(outputs->posteriors, error));
    ub_job job;
    UB_TRY(ub_job_begin(&job, settings, error));
    unbraid_status status = check_match(model, data, error);
    if (status == UNBRAID_OK) {
        status = apply_model(&job, model, data, outputs);
    }
    ub_job_end(&job);
    return status;
}

static unbraid_status clean_with(ub_job *job, const unbraid_model *model, const unbraid_data *data,
                                 const bool *remove, unbraid_buffer cleaned, ub_arena *arena) {
    UB_TRY(check_match(model, data, job->error));
    unbraid_outputs outputs = {.sources.type = UNBRAID_FLOAT64};
    if (model->kind == UNBRAID_MODEL_FACTORIAL && memchr(remove, true, model->sources) != NULL) {
        outputs.sources.values = UB_NEW(arena, data->samples * model->sources, double);
        UB_TRY(arena->failed ? UB_NO_MEMORY(job->error) : apply_model(job, model, data, &outputs));
    }
    return ub_subtract(job, model, data, remove, outputs.sources.values, cleaned);
}

unbraid_status unbraid_clean(const unbraid_model *model, const unbraid_data *data,
                             const bool *remove, const unbraid_settings *settings,
                             unbraid_buffer cleaned, unbraid_error *error) {
    UB_TRY(ub_buffer_check(cleaned, error));
    if (remove == NULL || cleaned.values == NULL) {
        return UB_FAIL(error, UNBRAID_BAD_SETTING, "cleaning needs a flag per source and a buffer");
    }
    ub_job job;
    UB_TRY(ub_job_begin(&job, settings, error));
    ub_arena arena = {0};
    const unbraid_status status = clean_with(&job, model, data, remove, cleaned, &arena);
    ub_release(&arena);
    ub_job_end(&job);
    return status;
}
