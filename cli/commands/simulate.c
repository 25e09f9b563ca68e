#include <math.h>
#include <string.h>

#include "columns.h"
#include "commands/commands.h"
#include "describe.h"
#include "files.h"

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

    const unbraid_draw draw = {
        .mixture = {UB_NEW(&self->arena, samples * model->channels, double), UNBRAID_FLOAT64},
        .sources = {UB_NEW(&self->arena, samples * model->sources, double), UNBRAID_FLOAT64},
        .states = UB_NEW(&self->arena, samples * unbraid_model_chains(model), int16_t)};
    UB_TRY(check_memory(self));
    if (!isnan(asked->snr)) {
        UB_TRY(unbraid_model_set_snr(model, asked->snr, samples, &self->settings, self->error));
    }
    UB_TRY(unbraid_sample(model, samples, &self->settings, &draw, self->error));
    mixture.values = draw.mixture.values;
    describe_model(self, model);

    application truth = {self, model, .samples = samples,
                         .whole = {.sources = draw.sources, .states = draw.states}};
    UB_TRY(write_output(self, path, &output));
    UB_TRY(write_columns(&truth, SOURCES, text(self, "%s/sources.npy", folder)));
    UB_TRY(write_columns(&truth, STATES, text(self, "%s/states.npy", folder)));
    return write_model(self, text(self, "%s/model.json", folder), model);
}
