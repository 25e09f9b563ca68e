/* apply: a model at work on a recording. */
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
