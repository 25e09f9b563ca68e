#include "base/data.h"
#include "model/check.h"
#include "prepare/baselines.h"
#include "report/measure/marks.h"
#include "report/page/page.h"

static unbraid_status check_request(const ub_study *study, unbraid_error *error) {
    UB_TRY(ub_model_check_use(study->model, study->data, error));
    UB_TRY(ub_buffer_check(study->options->sources, error));
    return ub_check_references(study->options->references, study->data, error);
}

typedef struct {
    ub_study study;
    ub_levelled levelled;
    char *page;
} report;

/* Shows the sources as the fit saw them. */
static unbraid_status level_segments(ub_job *job, report *self) {
    ub_study *study = &self->study;
    const unbraid_data *data = study->data;
    double *baselines = UB_NEW(&study->arena, ub_count_segments(data) * data->channels, double);
    UB_TRY(baselines == NULL ? UB_NO_MEMORY(job->error)
                             : ub_measure_baselines(job, data, data->unusable, study->model->mean,
                                                    baselines, &(bool){false}));
    study->data = ub_level(&self->levelled, &study->arena, data, baselines, study->model->mean);
    return study->arena.failed ? UB_NO_MEMORY(job->error) : UNBRAID_OK;
}

static unbraid_status make_report(ub_job *job, const unbraid_data *data, void *context) {
    report *self = context;
    self->study.data = data;
    UB_TRY(check_request(&self->study, job->error));
    if (self->study.model->kind == UNBRAID_MODEL_CYCLIC) {
        return ub_beats_page_write(job, &self->study, &self->page);
    }
    UB_TRY(self->study.model->own_baselines ? level_segments(job, self) : UNBRAID_OK);
    self->study.stack = ub_stack_create(&self->study.arena, self->study.model, data->samples);
    UB_TRY(ub_study_plan(job, &self->study));
    UB_TRY(ub_study_scan(job, &self->study));
    self->page = ub_page_write(&self->study);
    return self->page != NULL ? UNBRAID_OK : UB_NO_MEMORY(job->error);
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
    unbraid_report_options watched = options != NULL ? *options : (unbraid_report_options){0};
    watched.audio |= model->room != NULL;
    ub_watch references;
    watched.references = ub_watch_data(&references, watched.references);
    report self = {.study = {.model = model, .options = &watched}};
    const unbraid_status status =
        ub_watch_result(&references, ub_job_run(data, settings, make_report, &self, error), error);
    ub_release(&self.study.arena);
    if (status == UNBRAID_OK) {
        *page = self.page;
    } else {
        unbraid_text_free(self.page);
    }
    return status;
}
