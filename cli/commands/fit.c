#include <math.h>

#include "artefacts.h"
#include "beats.h"
#include "commands/commands.h"
#include "describe.h"
#include "files.h"
#include "process.h"

/* Electrodes drift, and the drift is no mixture of the sources. A slow recording is left alone,
 * since the filter would take much of its band. */
#define BIOSIGNAL_HIGHPASS_HZ 1.0
#define SLOWEST_FILTERED_HZ 20.0

/* A fit that is resumed sees what it saw before. */
static double default_highpass(const ub_recording *recording, const unbraid_model *init) {
    if (init != NULL && (init->highpass > 0 || init->fit.outcome != UNBRAID_NOT_FITTED)) {
        return init->highpass;
    }
    const bool drifts = recording->biosignal && recording->data.rate >= SLOWEST_FILTERED_HZ;
    return drifts ? BIOSIGNAL_HIGHPASS_HZ : 0;
}

/* The sources of EEG and MEG lead and follow each other, which a model of time would take for
 * mixing. Options that ask for such a model still get it. */
static bool goes_by_densities(const ub_recording *recording, const unbraid_settings *asked) {
    size_t brain = 0;
    for (size_t c = 0; c < recording->data.channels; c++) {
        const ub_channel_type type = recording->channels[recording->signal[c]].type;
        brain += type == UB_EEG || type == UB_MEG;
    }
    const bool any_model =
        asked->model == UNBRAID_MODEL_AUTO || asked->model == UNBRAID_MODEL_INDEPENDENT;
    return 2 * brain > recording->data.channels && any_model &&
           asked->structure == UNBRAID_STRUCTURE_AUTO && asked->order == UNBRAID_AUTO &&
           asked->innovations == UNBRAID_FORM_AUTO && asked->init == NULL;
}

unbraid_status prepare_fit(session *self, ub_recording **recording) {
    const arguments *asked = &self->arguments;
    unbraid_model *init = NULL;
    if (asked->init != NULL) {
        UB_TRY(read_model(self, asked->init, &init));
    } else if (asked->settings.fix != 0) {
        return UB_FAIL(self->error, UNBRAID_BAD_SETTING, "--fix needs the values, from --init");
    }
    UB_TRY(read_input(self, 0, init != NULL && init->channel_names ? init : NULL, recording));
    const bool cyclic = asked->settings.model == UNBRAID_MODEL_CYCLIC; /* it has its own filters */
    if (cyclic && (*recording)->data.rate == 0) {
        return UB_FAIL(self->error, UNBRAID_BAD_SETTING,
                       "the cyclic model needs the sampling rate: give --rate");
    }
    const double highpass =
        cyclic && isnan(asked->settings.highpass) ? 0 : asked->settings.highpass;
    self->settings.init = init;
    if (goes_by_densities(*recording, &self->settings)) {
        self->settings.structure = UNBRAID_STRUCTURE_DENSITIES;
    }
    self->settings.highpass = isnan(highpass) ? default_highpass(*recording, init) : highpass;
    if (self->settings.highpass > 0 && (*recording)->data.rate == 0) {
        return UB_FAIL(self->error, UNBRAID_BAD_SETTING,
                       "a high-pass filter needs the sampling rate: give --rate, or --highpass 0");
    }
    return UNBRAID_OK;
}

static bool until_interrupted(const unbraid_progress *progress, void *bar) {
    return progress_show(progress, bar) && !interrupted();
}

static void warn_unless_converged(session *self, const unbraid_model *model, const char *path) {
    const unbraid_fit_info *fit = &model->fit;
    if (fit->outcome == UNBRAID_INTERRUPTED && model->room != NULL) {
        remark(self, "warnings", "The fit was interrupted, so the talkers are parted less well.");
    } else if (fit->outcome == UNBRAID_INTERRUPTED && model->cycles != NULL) {
        remark(self, "warnings", "The fit was interrupted, so it saw only part of the recording.");
    } else if (fit->outcome == UNBRAID_INTERRUPTED) {
        remark(self, "warnings",
               text(self, "The fit was interrupted. To resume it, add --init %s", path));
    } else if (fit->outcome == UNBRAID_STALLED) {
        remark(self, "warnings", "The fit stalled before it converged.");
    } else if (fit->outcome == UNBRAID_ITERATION_LIMIT && self->settings.iterations != 0 &&
               self->settings.tolerance != 0) {
        remark(self, "warnings",
               "The fit reached its limit before it converged: see --iterations.");
    }
}

unbraid_status fit_and_write(session *self, ub_recording *recording, const char *path,
                             unbraid_model **model) {
    UB_TRY(check_text_output(self, path, "json"));
    unbraid_settings settings = self->settings;
    settings.progress = until_interrupted;
    catch_interrupts();
    const double start = seconds_now();
    const unbraid_status status = unbraid_fit(&recording->data, &settings, model, self->error);
    const double seconds = seconds_now() - start;
    if (status == UNBRAID_BAD_MODEL && settings.init != NULL) {
        return about_file(self, self->arguments.init, status);
    }
    UB_TRY(about_input(self, status));
    UB_TRY(hold_model(self, *model));
    UB_TRY(adopt_sensors(self, recording, *model));
    /* A fit may have taken hours, so it is saved whatever becomes of the labels. */
    if (!interrupted() && calls_for_labels(recording, *model) &&
        label_sources(self, recording, *model) != UNBRAID_OK) {
        remark(self, "warnings", text(self, "There are no labels: %s.", self->error->message));
    }
    json_object_set_new(describe_model(self, *model), "seconds", json_real(seconds));
    suggest_cyclic(self, recording, *model);
    warn_unless_converged(self, *model, path);
    return write_model(self, path, *model);
}

unbraid_status run_fit(session *self) {
    ub_recording *recording = NULL;
    unbraid_model *model = NULL;
    UB_TRY(prepare_fit(self, &recording));
    return fit_and_write(self, recording, self->arguments.output, &model);
}
