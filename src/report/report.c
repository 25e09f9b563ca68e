#include "base/data.h"
#include "model/check.h"
#include "report/page/page.h"

static unbraid_status check_request(const ub_study *study, unbraid_error *error) {
    const unbraid_data *references = study->options->references;
    UB_TRY(ub_data_check(study->data, error));
    UB_TRY(ub_model_check(study->model, true, error));
    UB_TRY(ub_buffer_check(study->options->sources, error));
    if (study->model->channels != study->data->channels) {
        return UB_FAIL(error, UNBRAID_BAD_MODEL,
                       "the model has %zu channels, but the recording has %zu",
                       study->model->channels, study->data->channels);
    }
    if (references == NULL || references->channels == 0) {
        return UNBRAID_OK;
    }
    if (references->samples != study->data->samples) {
        return UB_FAIL(error, UNBRAID_BAD_DATA,
                       "the references have %zu samples, but the recording has %zu",
                       references->samples, study->data->samples);
    }
    return ub_data_check(references, error);
}

static unbraid_status make_report(ub_job *job, ub_study *study, char **page) {
    UB_TRY(check_request(study, job->error));
    UB_TRY(ub_study_plan(job, study));
    UB_TRY(ub_study_scan(job, study));
    *page = ub_page_write(study);
    return *page != NULL ? UNBRAID_OK : UB_NO_MEMORY(job->error);
}

unbraid_status unbraid_report(const unbraid_model *model, const unbraid_data *data,
                              const unbraid_settings *settings,
                              const unbraid_report_options *options, char **page,
                              unbraid_error *error) {
    if (model == NULL || page == NULL) {
        return UB_FAIL(error, UNBRAID_BAD_SETTING,
                       "a report needs a model and a place for the page");
    }
    *page = NULL;
    const unbraid_report_options none = {0};
    ub_study study = {.model = model, .data = data, .options = options != NULL ? options : &none};
    ub_job job;
    UB_TRY(ub_job_begin(&job, settings, error));
    const unbraid_status status = make_report(&job, &study, page);
    ub_release(&study.arena);
    ub_job_end(&job);
    return status;
}
