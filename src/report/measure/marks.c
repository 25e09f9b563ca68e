#include "report/measure/marks.h"

#include "prepare/screen.h"

/* Clipped samples still show. Under `factorial`, so do those with only some values missing. */
static unbraid_status mark(ub_job *job, const unbraid_model *model, const unbraid_data *data,
                           uint8_t *marks, ub_arena *scratch) {
    ub_channel_survey *channels = UB_NEW(scratch, data->channels, ub_channel_survey);
    uint8_t *reasons = UB_NEW(scratch, data->samples, uint8_t);
    if (scratch->failed || marks == NULL) {
        return UB_NO_MEMORY(job->error);
    }
    UB_TRY(ub_survey_channels(job, data, channels));
    UB_TRY(ub_screen(job, data, channels, marks, reasons));
    const bool bridged = model->kind == UNBRAID_MODEL_FACTORIAL;
    for (size_t t = 0; t < data->samples; t++) {
        const bool shown = reasons[t] == UB_KEPT || reasons[t] == UB_CLIPPED ||
                           (reasons[t] == UB_MISSING && bridged);
        marks[t] = (marks[t] ? UB_BEGINS : 0) | (shown ? 0 : UB_HIDDEN);
    }
    return UNBRAID_OK;
}

unbraid_status ub_mark_samples(ub_job *job, const unbraid_model *model, const unbraid_data *data,
                               uint8_t *marks) {
    ub_arena scratch = {0};
    const unbraid_status status = mark(job, model, data, marks, &scratch);
    ub_release(&scratch);
    return status;
}

unbraid_status ub_check_references(const unbraid_data *references, const unbraid_data *data,
                                   unbraid_error *error) {
    if (references == NULL || references->channels == 0) {
        return UNBRAID_OK;
    }
    if (references->samples != data->samples) {
        return UB_FAIL(error, UNBRAID_BAD_DATA,
                       "the references have %zu samples, but the recording has %zu",
                       references->samples, data->samples);
    }
    return ub_data_check(references, error);
}
