#include "artefacts.h"
#include "commands/commands.h"
#include "files.h"
#include "files/map.h"

unbraid_status read_references(session *self, const ub_recording *recording,
                               unbraid_data *references) {
    const size_t samples = recording->data.samples;
    bool *chosen = UB_NEW(&self->arena, recording->channel_count, bool);
    UB_TRY(check_memory(self));
    const char *list = self->arguments.reference;
    UB_TRY(list != NULL ? ub_match_channels(recording, list, "--reference", chosen, self->error)
                        : UNBRAID_OK);
    for (size_t c = 0; c < recording->channel_count; c++) {
        const ub_channel *channel = &recording->channels[c];
        if (chosen[c] && channel->samples != samples) {
            return UB_FAIL(self->error, UNBRAID_BAD_SETTING,
                           "--reference: %s is at another rate than the signal", channel->name);
        }
        chosen[c] |=
            (channel->type == UB_EOG || channel->type == UB_ECG) && channel->samples == samples;
    }
    return gather_channels(self, recording, chosen, references);
}

/* Returns the signal's names. Those that were made up are the ones that options take, too. */
static const char *const *describe_channels(session *self, const ub_recording *recording,
                                            unbraid_report_options *options) {
    const char **names = UB_NEW(&self->arena, recording->data.channels, const char *);
    unbraid_omission *left_out = UB_NEW(&self->arena, recording->channel_count, unbraid_omission);
    for (size_t c = 0; names != NULL && c < recording->data.channels; c++) {
        names[c] = recording->channels[recording->signal[c]].name;
    }
    for (size_t c = 0; left_out != NULL && c < recording->channel_count; c++) {
        const ub_channel *channel = &recording->channels[c];
        if (channel->left_out != NULL) {
            left_out[options->left_out_count++] =
                (unbraid_omission){channel->name, channel->left_out};
        }
    }
    options->sensors = sensors_of(self, recording);
    options->left_out = left_out;
    return names;
}

/* The input's own format if that is written. */
static const char *cleaned_extension(const ub_recording *recording, const char *input) {
    for (unsigned i = 0; output_formats(i) != NULL; i++) {
        if (has_extension(input, output_formats(i))) {
            return output_formats(i);
        }
    }
    return recording->biosignal ? "vhdr" : ub_natural_extension(recording);
}

/* A name that starts with a dash would read as an option. */
static const char *as_operand(session *self, const char *path) {
    return path[0] == '-' && path[1] != '\0' ? text(self, "./%s", path) : path;
}

/* clean must read the inputs as this command did. */
static void repeat_reading_options(session *self, unbraid_report_options *options) {
    const char **words = UB_NEW(&self->arena, 2 * MOST_OPTIONS, const char *);
    for (size_t i = 0; words != NULL && option_at(i) != NULL; i++) {
        const size_t field = option_at(i)->offset;
        const size_t reading = offsetof(arguments, reading);
        const bool reads = field >= reading && field < reading + sizeof(ub_read_options);
        if (reads && self->arguments.given[i] != NULL) {
            words[options->argument_count++] = text(self, "--%s", option_at(i)->name);
            words[options->argument_count++] = self->arguments.given[i];
        }
    }
    options->arguments = words;
}

static void describe_cleaning(session *self, const ub_recording *recording, const char *model_path,
                              unbraid_report_options *options) {
    const arguments *asked = &self->arguments;
    const size_t first = asked->command->flag == REPORT;
    const char **inputs = UB_NEW(&self->arena, asked->operand_count, const char *);
    for (size_t i = first; inputs != NULL && i < asked->operand_count; i++) {
        inputs[options->input_count++] = as_operand(self, asked->operands[i]);
    }
    const char *input = asked->operands[first];
    options->title = ub_file_name(input);
    options->model_file = as_operand(self, model_path);
    options->inputs = inputs;
    repeat_reading_options(self, options);
    options->cleaned_file =
        as_operand(self, text(self, "%s.%s", named_after(self, input, "cleaned"),
                              cleaned_extension(recording, input)));
}

unbraid_status write_report(const application *work, const unbraid_data *references,
                            const char *model_path, const char *path) {
    session *self = work->session;
    ub_recording *recording = work->recording;
    unbraid_report_options options = {
        .format = recording->format,
        .notes = recording->notes.lines,
        .note_count = recording->notes.count,
        .references = references->channels > 0 ? references : NULL,
        .audio = recording->audio,
        .sources = work->whole.sources,
        .states = work->whole.states,
        .shares = work->whole.shares,
        .beats = work->beats,
    };
    unbraid_data data = recording->data;
    data.channel_names = describe_channels(self, recording, &options);
    describe_cleaning(self, recording, model_path, &options);
    UB_TRY(check_memory(self));
    char *page = NULL;
    UB_TRY(about_input(
        self, unbraid_report(work->model, &data, &self->settings, &options, &page, self->error)));
    const unbraid_status status = write_text(self, path, page);
    unbraid_text_free(page);
    return status;
}

unbraid_status run_report(session *self) {
    const arguments *asked = &self->arguments;
    unbraid_model *model = NULL;
    ub_recording *recording = NULL;
    unbraid_data references = {0};
    UB_TRY(read_whole_model(self, asked->operands[0], &model));
    UB_TRY(read_input(self, 1, model, &recording));
    UB_TRY(check_text_output(self, asked->output, "html"));
    UB_TRY(model->cycles != NULL ? UNBRAID_OK : read_references(self, recording, &references));
    UB_TRY(calls_for_labels(recording, model) ? label_sources(self, recording, model) : UNBRAID_OK);
    const application work = application_of(self, model, recording);
    return write_report(&work, &references, asked->operands[0], asked->output);
}
