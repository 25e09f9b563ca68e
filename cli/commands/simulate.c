#include <math.h>
#include <string.h>

#include "commands/commands.h"
#include "describe.h"
#include "files.h"
#include "files/batch.h"
#include "model/sample.h"

enum { USUAL_SAMPLES = 10000 };

/* Sets `samples` to the preset's usual length. */
static unbraid_status choose_model(session *self, unbraid_model **model, size_t *samples) {
    const arguments *asked = &self->arguments;
    if (asked->operand_count > 0) {
        if (asked->preset != NULL || asked->sensors != UNBRAID_AUTO ||
            asked->settings.sources != UNBRAID_AUTO) {
            return UB_FAIL(self->error, UNBRAID_BAD_SETTING,
                           "give either a model, or --preset, --sources and --sensors");
        }
        return read_whole_model(self, asked->operands[0], model);
    }
    const char *name = asked->preset != NULL ? asked->preset : unbraid_preset_at(0)->name;
    UB_TRY(unbraid_preset_model(name, asked->settings.sources, asked->sensors, asked->settings.seed,
                                model, self->error));
    for (size_t i = 0; unbraid_preset_at(i) != NULL; i++) {
        if (strcmp(name, unbraid_preset_at(i)->name) == 0) {
            *samples = unbraid_preset_at(i)->samples;
        }
    }
    return hold_model(self, *model);
}

/* Arrays grow as the draw goes on. Other formats may need to see all of the mixture first. */
typedef struct {
    const unbraid_model *model;
    ub_staged *mixture, *sources, *states;
    double *whole_mixture; /* where `mixture` is NULL */
} destination;

static unbraid_status append(ub_staged *file, const void *bytes, size_t size,
                             unbraid_error *error) {
    ub_append(file, bytes, size);
    return ub_staged_status(file, error);
}

static unbraid_status store_rows(void *context, const ub_drawn_rows *rows, unbraid_error *error) {
    const destination *to = context;
    const size_t m = to->model->channels, chains = unbraid_model_chains(to->model);
    if (to->mixture != NULL) {
        UB_TRY(append(to->mixture, rows->mixture, rows->count * m * sizeof(double), error));
    } else {
        memcpy(to->whole_mixture + rows->first * m, rows->mixture,
               rows->count * m * sizeof(double));
    }
    UB_TRY(append(to->sources, rows->sources, rows->count * to->model->sources * sizeof(double),
                  error));
    return append(to->states, rows->states, rows->count * chains * sizeof(int16_t), error);
}

unbraid_status run_simulate(session *self) {
    const arguments *asked = &self->arguments;
    unbraid_model *model = NULL;
    size_t samples = USUAL_SAMPLES;
    UB_TRY(choose_model(self, &model, &samples));
    samples = asked->samples != UNBRAID_AUTO ? (size_t)asked->samples : samples;
    model->rate = asked->reading.rate > 0 ? asked->reading.rate : model->rate;
    const char *folder = folder_name(self, asked->output);
    const char *usual = model->room != NULL ? "wav" : "npy";
    const char *path = text(self, "%s/mixture.%s", folder, asked->format ? asked->format : usual);
    unbraid_data mixture = {.samples = samples, .channels = model->channels};
    const ub_output output = {.rows = ub_rows_of_data,
                              .context = &mixture,
                              .samples = samples,
                              .columns = model->channels,
                              .type = model->room != NULL ? UNBRAID_FLOAT32 : UNBRAID_FLOAT64,
                              .names = (const char *const *)model->channel_names,
                              .rate = model->rate};
    UB_TRY(make_folder(self, folder));
    UB_TRY(ub_check_output(&self->batch, path, &output, self->error));

    if (!isnan(asked->snr)) {
        UB_TRY(unbraid_model_set_snr(model, asked->snr, samples, &self->settings, self->error));
    }
    destination to = {.model = model};
    if (has_extension(path, "npy") && output.type == UNBRAID_FLOAT64) {
        UB_TRY(begin_array(self, path, output.type, samples, model->channels, &to.mixture));
    } else {
        mixture.values = to.whole_mixture = UB_NEW(&self->arena, samples * model->channels, double);
    }
    UB_TRY(begin_array(self, text(self, "%s/sources.npy", folder), UNBRAID_FLOAT64, samples,
                       model->sources, &to.sources));
    UB_TRY(begin_array(self, text(self, "%s/states.npy", folder), UNBRAID_INT16, samples,
                       unbraid_model_chains(model), &to.states));
    UB_TRY(ub_sample_in_order(model, samples, &self->settings, store_rows, &to, self->error));
    UB_TRY(to.mixture == NULL ? write_output(self, path, &output) : UNBRAID_OK);
    describe_model(self, model);
    return write_model(self, text(self, "%s/model.json", folder), model);
}
