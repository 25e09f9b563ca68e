#include "model/check.h"
#include "model/type.h"
#include "prepare/baselines.h"

typedef struct {
    const unbraid_model *model;
    const unbraid_outputs *outputs;
    const bool *flags;
    unbraid_buffer cleaned;
    double *baselines;
} request;

static unbraid_status apply(ub_job *job, const unbraid_data *data, void *context) {
    const request *asked = context;
    UB_TRY(ub_model_check_use(asked->model, data, job->error));
    if (asked->outputs->shares != NULL &&
        (asked->model->kind != UNBRAID_MODEL_FACTORIAL || data->channels != 1)) {
        return UB_FAIL(job->error, UNBRAID_BAD_SETTING,
                       "only a factorial model of one channel splits a total into shares");
    }
    return ub_model_type_of(asked->model->kind)->apply(job, asked->model, data, asked->outputs);
}

unbraid_status unbraid_apply(const unbraid_model *model, const unbraid_data *data,
                             const unbraid_settings *settings, const unbraid_outputs *outputs,
                             unbraid_error *error) {
    if (outputs->beats != NULL) {
        *outputs->beats = NULL;
    }
    if (outputs->caution != NULL) {
        *outputs->caution = NULL;
    }
    UB_TRY(ub_buffer_check(outputs->sources, error));
    UB_TRY(ub_buffer_check(outputs->posteriors, error));
    return ub_job_run(data, settings, apply, &(request){.model = model, .outputs = outputs}, error);
}

static unbraid_status clean(ub_job *job, const unbraid_data *data, void *context) {
    const request *asked = context;
    UB_TRY(ub_model_check_use(asked->model, data, job->error));
    return ub_model_type_of(asked->model->kind)
        ->clean(job, asked->model, data, asked->flags, asked->cleaned);
}

unbraid_status unbraid_clean(const unbraid_model *model, const unbraid_data *data,
                             const bool *remove, const unbraid_settings *settings,
                             unbraid_buffer cleaned, unbraid_error *error) {
    UB_TRY(ub_buffer_check(cleaned, error));
    if (remove == NULL || cleaned.values == NULL) {
        return UB_FAIL(error, UNBRAID_BAD_SETTING, "cleaning needs a flag per source and a buffer");
    }
    return ub_job_run(data, settings, clean,
                      &(request){.model = model, .flags = remove, .cleaned = cleaned}, error);
}

static unbraid_status keep_flagged(ub_job *job, const unbraid_data *data, void *context) {
    const request *asked = context;
    UB_TRY(ub_model_check_use(asked->model, data, job->error));
    const ub_model_type *type = ub_model_type_of(asked->model->kind);
    if (type->keep != NULL) {
        return type->keep(job, asked->model, data, asked->flags, asked->cleaned);
    }
    bool remove[UNBRAID_MAX_SOURCES];
    for (size_t i = 0; i < asked->model->sources; i++) {
        remove[i] = !asked->flags[i];
    }
    return type->clean(job, asked->model, data, remove, asked->cleaned);
}

unbraid_status unbraid_keep(const unbraid_model *model, const unbraid_data *data, const bool *keep,
                            const unbraid_settings *settings, unbraid_buffer kept,
                            unbraid_error *error) {
    UB_TRY(ub_buffer_check(kept, error));
    if (keep == NULL || kept.values == NULL) {
        return UB_FAIL(error, UNBRAID_BAD_SETTING, "keeping needs a flag per source and a buffer");
    }
    return ub_job_run(data, settings, keep_flagged,
                      &(request){.model = model, .flags = keep, .cleaned = kept}, error);
}

static unbraid_status find_baselines(ub_job *job, const unbraid_data *data, void *context) {
    const request *asked = context;
    UB_TRY(ub_model_check_use(asked->model, data, job->error));
    return ub_measure_baselines(job, data, data->unusable, asked->model->mean, asked->baselines,
                                &(bool){false});
}

unbraid_status unbraid_find_baselines(const unbraid_model *model, const unbraid_data *data,
                                      const unbraid_settings *settings, double *baselines,
                                      unbraid_error *error) {
    request asked = {.model = model};
    asked.baselines = baselines;
    return baselines == NULL ? UB_FAIL(error, UNBRAID_BAD_SETTING, "the baselines need a buffer")
                             : ub_job_run(data, settings, find_baselines, &asked, error);
}
