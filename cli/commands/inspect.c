/* info and convert: recordings as they are read. */
#include "commands/commands.h"
#include "describe.h"
#include "files.h"

unbraid_status run_info(session *self) {
    const arguments *asked = &self->arguments;
    if (asked->operand_count == 1 && has_extension(asked->operands[0], "json")) {
        unbraid_model *model = NULL;
        UB_TRY(read_model(self, asked->operands[0], &model));
        describe_model(self, model);
        return UNBRAID_OK;
    }
    ub_recording *recording = NULL;
    UB_TRY(read_input(self, 0, NULL, &recording));
    describe_contents(self, recording);
    return UNBRAID_OK;
}

unbraid_status run_convert(session *self) {
    ub_recording *recording = NULL;
    UB_TRY(read_input(self, 0, NULL, &recording));
    const ub_output output = {UB_CONVERTED, .recording = recording};
    return write_output(self, self->arguments.output, &output);
}
