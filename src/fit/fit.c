#include "base/data.h"
#include "coupled/coupled.h"
#include "factorial/factorial.h"
#include "fit/choose.h"
#include "fit/settings.h"
#include "independent/independent.h"

static unbraid_status fit_model(ub_job *job, const unbraid_data *data, unbraid_model **model) {
    UB_TRY(ub_settle_settings(&job->settings, data, job->error));
    switch (job->settings.model) {
    case UNBRAID_MODEL_AUTO:
        return ub_choose_and_fit(job, data, model);
    case UNBRAID_MODEL_INDEPENDENT:
        return ub_independent_fit(job, data, model);
    case UNBRAID_MODEL_FACTORIAL:
        return ub_factorial_fit(job, data, model);
    default:
        return ub_coupled_fit(job, data, model);
    }
}

unbraid_status unbraid_fit(const unbraid_data *data, const unbraid_settings *settings,
                           unbraid_model **model, unbraid_error *error) {
    *model = NULL;
    UB_TRY(ub_data_check(data, error));
    ub_job job;
    UB_TRY(ub_job_begin(&job, settings, error));
    unbraid_model *fitted = NULL;
    const unbraid_status status = fit_model(&job, data, &fitted);
    ub_job_end(&job);
    UB_TRY(status);
    fitted->rate = data->rate;
    ub_model_set_names(fitted, data->channel_names);
    if (ub_model_arena(fitted)->failed) {
        unbraid_model_free(fitted);
        return UB_NO_MEMORY(error);
    }
    *model = fitted;
    return UNBRAID_OK;
}
