#include "fit/settings.h"
#include "model/model.h"
#include "model/type.h"

static unbraid_status fit(ub_job *job, const unbraid_data *data, void *result) {
    unbraid_model **model = result;
    UB_TRY(ub_settle_settings(&job->settings, data, job->error));
    UB_TRY(ub_model_type_of(job->settings.model)->fit(job, data, model));
    (*model)->rate = data->rate;
    ub_model_set_names(*model, data->channel_names);
    return ub_model_arena(*model)->failed ? UB_NO_MEMORY(job->error) : UNBRAID_OK;
}

unbraid_status unbraid_fit(const unbraid_data *data, const unbraid_settings *settings,
                           unbraid_model **model, unbraid_error *error) {
    *model = NULL;
    const unbraid_status status = ub_job_run(data, settings, fit, model, error);
    if (status != UNBRAID_OK) {
        unbraid_model_free(*model);
        *model = NULL;
    }
    return status;
}
