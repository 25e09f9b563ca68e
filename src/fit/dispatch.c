#include "fit/dispatch.h"

#include "convolutive/convolutive.h"
#include "fit/settings.h"
#include "fit/unmixed.h"

bool ub_may_be_room(const unbraid_settings *settings, const unbraid_data *data) {
    return data->audio && data->channels > 1 && ub_convolutive_takes(data, NULL) == UNBRAID_OK &&
           ub_refused_setting(settings, UNBRAID_MODEL_CONVOLUTIVE) == NULL &&
           settings->structure == UNBRAID_STRUCTURE_AUTO &&
           settings->innovations == UNBRAID_FORM_AUTO;
}

unbraid_status ub_dispatch_fit(ub_job *job, const unbraid_data *data, unbraid_model **model) {
    bool delays = false;
    if (ub_may_be_room(&job->settings, data)) {
        UB_TRY(ub_hears_delays(job, data, &delays));
    }
    if (delays) {
        return ub_convolutive_fit(job, data, model);
    }
    return job->settings.sources > (int)data->channels
               ? ub_model_type_of(UNBRAID_MODEL_FACTORIAL)->fit(job, data, model)
               : ub_unmixed_fit(job, data, model);
}
