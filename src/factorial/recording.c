#include "factorial/recording.h"

#include <math.h>

#include "factorial/search.h"
#include "prepare/prepare.h"

/* This model can use some of what the others leave out: samples that lack values, and on one
 * channel the constant runs, piles and short bursts of a meter. An evaluation takes all. */
static void readmit(const unbraid_data *data, bool evaluating, uint8_t *skipped) {
    bool after_glitch = false;
    for (size_t t = 0; t < data->samples; t++) {
        const bool glitch = skipped[t] == UB_GLITCH;
        const bool lone =
            glitch && !after_glitch && (t + 1 == data->samples || skipped[t + 1] != UB_GLITCH);
        if (skipped[t] != UB_MARKED_UNUSABLE &&
            (skipped[t] == UB_MISSING || evaluating || (data->channels == 1 && !lone))) {
            skipped[t] = UB_KEPT;
        }
        after_glitch = glitch;
    }
}

static unbraid_status screen_and_pack(ub_job *job, ub_arena *arena, const unbraid_data *data,
                                      uint8_t *skipped, ub_observed *observed) {
    const size_t m = data->channels;
    ub_channel_survey *survey = UB_NEW(arena, m, ub_channel_survey);
    uint8_t *starts = UB_NEW(arena, data->samples, uint8_t);
    double *centre = UB_NEW(arena, m, double);
    double *unit = UB_NEW(arena, m, double);
    if (arena->failed) {
        return UB_NO_MEMORY(job->error);
    }
    UB_TRY(ub_survey_channels(job, data, survey));
    UB_TRY(ub_screen(job, data, survey, starts, skipped));
    readmit(data, job->settings.iterations == 0, skipped);
    for (size_t c = 0; c < m; c++) {
        centre[c] = survey[c].centre;
        unit[c] = survey[c].spread > 0 ? survey[c].spread : centre[c] != 0 ? fabs(centre[c]) : 1;
    }
    const ub_reading reading = {.skipped = skipped,
                                .centre = centre,
                                .unit = unit,
                                .standardise = true,
                                .highpass = job->settings.highpass};
    return ub_observed_read(job, data, reading, observed);
}

static unbraid_status check_amount(const ub_job *job, const ub_observed *observed,
                                   size_t recorded) {
    const unbraid_settings *settings = &job->settings;
    const bool evaluating =
        settings->iterations == 0 && settings->init != NULL && ub_is_whole(settings->init);
    const size_t sources =
        settings->sources != UNBRAID_AUTO ? (size_t)settings->sources : observed->channels;
    const size_t needed = evaluating ? 1 : ub_samples_needed(sources);
    if (observed->samples - observed->bridged < needed) {
        return UB_FAIL(job->error, UNBRAID_BAD_DATA,
                       "too few samples: %zu of %zu are usable, where at least %zu are needed",
                       observed->samples - observed->bridged, recorded, needed);
    }
    /* A channel that varies at all now has variance 1. */
    bool varies = evaluating;
    for (size_t i = 0; i < observed->samples * observed->channels && !varies; i++) {
        varies = fabsf(observed->values[i]) > 0.5F;
    }
    return varies ? UNBRAID_OK : UB_FAIL(job->error, UNBRAID_BAD_DATA, "every channel is constant");
}

unbraid_status ub_factorial_read(ub_job *job, const unbraid_data *data, uint8_t *skipped,
                                 ub_notes *notes, ub_observed *observed) {
    ub_arena arena = {0};
    const unbraid_status status = screen_and_pack(job, &arena, data, skipped, observed);
    ub_release(&arena);
    UB_TRY(status);
    ub_note_skipped(notes, skipped, data->samples);
    if (observed->incomplete > 0) {
        ub_note(notes, "Marginalised the missing values of %zu sample%s.", observed->incomplete,
                observed->incomplete == 1 ? "" : "s");
    }
    UB_TRY(ub_job_checkpoint(job, "preparing", 0.05));
    return check_amount(job, observed, data->samples);
}
