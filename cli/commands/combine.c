#include <string.h>

#include "commands/commands.h"
#include "describe.h"
#include "files.h"
#include "files/map.h"

/* Sources without a name take their file's, as valid UTF-8. */
static void name_sources(session *self, const char *path, const unbraid_model *part) {
    const char *file = ub_file_name(path);
    const char *dot = strrchr(file, '.');
    const size_t length = dot != NULL && dot > file ? (size_t)(dot - file) : strlen(file);
    json_t *stem = json_text(self, text(self, "%.*s", (int)length, file));
    for (size_t j = 0; stem != NULL && part->source != NULL && j < part->sources; j++) {
        if (part->source[j].name == NULL) {
            part->source[j].name =
                UB_COPY(&self->arena, json_string_value(stem), json_string_length(stem) + 1, char);
        }
    }
    json_decref(stem);
}

unbraid_status run_combine(session *self) {
    const arguments *asked = &self->arguments;
    const unbraid_model **parts = UB_NEW(&self->arena, asked->operand_count, const unbraid_model *);
    if (parts == NULL) {
        return UB_NO_MEMORY(self->error);
    }
    for (size_t i = 0, first = 0; i < asked->operand_count; i++) {
        unbraid_model *part = NULL;
        UB_TRY(read_whole_model(self, asked->operands[i], &part));
        parts[i] = part;
        name_sources(self, asked->operands[i], part);
        const size_t last = first + part->sources - 1;
        remark(self, "notes",
               first == last
                   ? text(self, "Source %zu is %s.", first, asked->operands[i])
                   : text(self, "Sources %zu to %zu are %s.", first, last, asked->operands[i]));
        first = last + 1;
    }
    UB_TRY(check_text_output(self, asked->output, "json"));
    unbraid_model *model = NULL;
    UB_TRY(unbraid_model_combine(parts, asked->operand_count, !asked->no_residual, &model,
                                 self->error));
    UB_TRY(hold_model(self, model));
    describe_model(self, model);
    if (!asked->no_residual) {
        remark(self, "notes",
               text(self,
                    "Source %zu is for the rest, and is learnt from the total: unbraid separate "
                    "TOTAL --init %s --fix mixing,sources,mean",
                    model->sources - 1, asked->output));
    }
    return write_model(self, asked->output, model);
}
