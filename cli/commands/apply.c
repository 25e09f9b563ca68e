/* apply: a model at work on a recording. */
#include "beats.h"
#include "commands/commands.h"
#include "files.h"

unbraid_status run_apply(session *self) {
    const arguments *asked = &self->arguments;
    const char *const paths[OUTPUT_KINDS] = {asked->output, asked->states_output,
                                             asked->posteriors_output};
    const bool wanted[OUTPUT_KINDS] = {paths[SOURCES], paths[STATES], paths[POSTERIORS]};
    const beat_paths beats = {.beats = asked->beats_output,
                              .confidence = asked->confidence_output,
                              .record = asked->wfdb_output};
    if (!wanted[SOURCES] && !wanted[STATES] && !wanted[POSTERIORS] && !wants_beats(beats)) {
        return UB_FAIL(self->error, UNBRAID_BAD_SETTING,
                       "apply needs an output: -o, --states-out, --posteriors-out or --beats-out");
    }
    unbraid_model *model = NULL;
    ub_recording *recording = NULL;
    UB_TRY(read_whole_model(self, asked->operands[0], &model));
    UB_TRY(check_beats(self, model->kind, beats));
    UB_TRY(read_input(self, 1, model, &recording));
    application work = application_of(self, model, recording);
    for (output_kind kind = 0; kind < OUTPUT_KINDS; kind++) {
        UB_TRY(wanted[kind] ? check_columns(&work, kind, paths[kind]) : UNBRAID_OK);
    }
    UB_TRY(decode(&work, wanted));
    for (output_kind kind = 0; kind < OUTPUT_KINDS; kind++) {
        UB_TRY(wanted[kind] ? write_columns(&work, kind, paths[kind]) : UNBRAID_OK);
    }
    return work.beats != NULL ? write_beats(&work, beats) : UNBRAID_OK;
}
