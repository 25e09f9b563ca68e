/* apply and clean: a model at work on a recording. */
#include "columns.h"
#include "commands/commands.h"
#include "files.h"

unbraid_status run_apply(session *self) {
    const arguments *asked = &self->arguments;
    const char *const paths[OUTPUT_KINDS] = {asked->output, asked->states_output,
                                             asked->posteriors_output};
    const bool wanted[OUTPUT_KINDS] = {paths[SOURCES], paths[STATES], paths[POSTERIORS]};
    if (!wanted[SOURCES] && !wanted[STATES] && !wanted[POSTERIORS]) {
        return UB_FAIL(self->error, UNBRAID_BAD_SETTING,
                       "apply needs an output: -o, --states-out or --posteriors-out");
    }
    unbraid_model *model = NULL;
    ub_recording *recording = NULL;
    UB_TRY(read_whole_model(self, asked->operands[0], &model));
    UB_TRY(read_input(self, 1, model, &recording));
    application work = application_of(self, model, recording);
    for (output_kind kind = 0; kind < OUTPUT_KINDS; kind++) {
        UB_TRY(wanted[kind] ? check_columns(&work, kind, paths[kind]) : UNBRAID_OK);
    }
    UB_TRY(decode(&work, wanted));
    for (output_kind kind = 0; kind < OUTPUT_KINDS; kind++) {
        UB_TRY(wanted[kind] ? write_columns(&work, kind, paths[kind]) : UNBRAID_OK);
    }
    return UNBRAID_OK;
}

static unbraid_status choose_removed(session *self, size_t sources, bool *remove) {
    const char *keep = self->arguments.keep;
    UB_TRY(parse_sources(keep != NULL ? "--keep" : "--remove",
                         keep != NULL ? keep : self->arguments.remove, sources, remove,
                         self->error));
    json_t *removed = json_array();
    for (size_t i = 0; i < sources; i++) {
        remove[i] ^= keep != NULL;
        if (remove[i]) {
            json_array_append_new(removed, json_integer((json_int_t)i));
        }
    }
    if (json_array_size(removed) == 0) {
        remark(self, "notes", "No source is removed, so the output equals the input.");
    }
    json_object_set_new(self->result, "removed", removed);
    return UNBRAID_OK;
}

unbraid_status run_clean(session *self) {
    const arguments *asked = &self->arguments;
    if (asked->keep != NULL && (asked->remove != NULL || asked->keep[0] == '\0')) {
        return UB_FAIL(self->error, UNBRAID_BAD_SETTING, "%s",
                       asked->remove ? "give --remove or --keep, not both" : "--keep is empty");
    }
    unbraid_model *model = NULL;
    ub_recording *recording = NULL;
    UB_TRY(read_whole_model(self, asked->operands[0], &model));
    bool *remove = UB_NEW(&self->arena, model->sources, bool);
    if (remove == NULL) {
        return UB_NO_MEMORY(self->error);
    }
    UB_TRY(choose_removed(self, model->sources, remove));
    UB_TRY(read_input(self, 1, model, &recording));
    application work = application_of(self, model, recording);
    work.remove = remove;
    return write_cleaned(&work, asked->output);
}
