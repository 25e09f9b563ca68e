#include <string.h>

#include "beats.h"
#include "commands/commands.h"
#include "files.h"
#include "files/map.h"
#include "platform/files.h"
#include "recording/names.h"

/* Each staged file is an open descriptor, of which a process may have as few as 256. */
enum { MOST_PLAYABLE = 64 };

/* A player would mix the channels of one file together again. */
static unbraid_status write_playable(application *work, const char *folder, const char *extension) {
    session *self = work->session;
    const size_t count = work->model->sources <= MOST_PLAYABLE ? work->model->sources : 0;
    for (size_t i = 0; i < count; i++) {
        UB_TRY(write_one_source(work, i, text(self, "%s/source%zu.%s", folder, i, extension)));
    }
    return UNBRAID_OK;
}

typedef struct {
    session *self;
    const char *folder;
} results;

/* Sources and states of an earlier run would pass for those of the new model. */
static void remove_if_stale(const char *name, void *context) {
    static const char EXTENSIONS[] =
        " npy csv tsv txt dat wav flac edf bdf vhdr vmrk eeg set fdt mat ";
    const results *run = context;
    const char *extension = ub_extension(name);
    const size_t digits = strncmp(name, "source", 6) == 0 ? strspn(name + 6, "0123456789") : 0;
    const size_t stem =
        digits > 0 ? 6 + digits
        : ub_is_listed(" sources states beats confidence ", name, strcspn(name, "."))
            ? strcspn(name, ".")
            : 0;
    if (stem > 0 && extension == name + stem + 1 &&
        ub_is_listed(EXTENSIONS, extension, strlen(extension))) {
        const char *path = text(run->self, "%s/%s", run->folder, name);
        if (ub_batch_remove(&run->self->batch, path)) {
            remark(run->self, "notes",
                   text(run->self, "%s was from an earlier run, and is removed.", path));
        }
    }
}

unbraid_status run_separate(session *self) {
    const arguments *asked = &self->arguments;
    ub_recording *recording = NULL;
    UB_TRY(prepare_fit(self, &recording));
    const char *folder = asked->output != NULL ? folder_name(self, asked->output)
                                               : named_after(self, asked->operands[0], "separated");
    const char *natural = ub_natural_extension(recording);
    const char *format = asked->format != NULL ? asked->format : natural;
    const char *sources = text(self, "%s/sources.%s", folder, format);
    const bool table = has_extension(sources, "csv") || has_extension(sources, "tsv");
    const char *states = text(self, "%s/states.%s", folder, table ? format : "npy");
    UB_TRY(make_folder(self, folder));
    const int count = asked->settings.sources;
    const ub_output any_sources = {.recording = recording,
                                   .columns = count == UNBRAID_AUTO ? recording->data.channels
                                                                    : (size_t)count};
    UB_TRY(ub_check_output(&self->batch, sources, &any_sources, self->error));
    UB_TRY(ub_check_output(&self->batch, states, NULL, self->error));
    const bool cyclic = self->settings.model == UNBRAID_MODEL_CYCLIC;
    const beat_paths beats = {.beats = cyclic ? text(self, "%s/beats.csv", folder) : NULL,
                              .confidence = cyclic ? text(self, "%s/confidence.csv", folder) : NULL,
                              .record = asked->wfdb_output};
    UB_TRY(check_beats(self, self->settings.model, beats));
    const char *page = text(self, "%s/report.html", folder);
    unbraid_data references = {0};
    if (!asked->no_report) {
        UB_TRY(check_text_output(self, page, "html"));
        UB_TRY(cyclic ? UNBRAID_OK : read_references(self, recording, &references));
    }

    const char *model_path = text(self, "%s/model.json", folder);
    unbraid_model *model = NULL;
    UB_TRY(fit_and_write(self, recording, model_path, &model));
    application work = application_of(self, model, recording);
    const bool audio = has_extension(sources, "wav") || has_extension(sources, "flac");
    work.sources_whole = audio;
    UB_TRY(decode(&work, (bool[OUTPUT_KINDS]){[SOURCES] = true, [STATES] = true}));
    UB_TRY(write_columns(&work, SOURCES, sources));
    if (audio) {
        UB_TRY(write_playable(&work, folder, format));
    }
    UB_TRY(cyclic ? write_beats(&work, beats) : write_columns(&work, STATES, states));
    if (ub_os_exists(model_path)) {
        ub_os_list_folder(folder, remove_if_stale, &(results){self, folder});
    }
    if (!asked->no_report) {
        return write_report(&work, &references, model_path, page);
    }
    if (ub_os_exists(page)) {
        remark(self, "warnings", text(self, "%s is from an earlier run.", page));
    }
    return UNBRAID_OK;
}
