#include "files.h"
#include "platform/program.h"
#include "process.h"
#include "summary.h"

enum { DONE, FAILED, WRONG_USAGE };

static void print_result(const session *self) {
    const arguments *asked = &self->arguments;
    if (asked->json) {
        json_dumpf(self->result, stdout, JSON_INDENT(2U));
        fputc('\n', stdout);
    } else if (!asked->quiet) {
        print_sentences(stderr, "Note: ", json_object_get(self->result, "notes"));
        print_summary(self->uses_stdout ? stderr : stdout, self->result,
                      asked->command->flag == INFO);
    }
    fflush(stdout);
    print_sentences(stderr, "Warning: ", json_object_get(self->result, "warnings"));
}

static unbraid_status run(session *self) {
    UB_TRY(session_begin(self));
    UB_TRY(self->arguments.command->run(self));
    UB_TRY(commit_outputs(self));
    progress_clear(&self->bar);
    print_result(self);
    return UNBRAID_OK;
}

int main(int argc, char **argv) {
    ub_os_begin_program(&argc, &argv);
    unbraid_error error = {0};
    session self = {.error = &error};
    const arguments *asked = &self.arguments;
    unbraid_status status = parse_arguments(argc, argv, &self.arguments, &error);
    const bool understood = status == UNBRAID_OK;
    if (argc < 2) {
        print_help(stderr, NULL);
        return WRONG_USAGE;
    }
    if (understood && asked->version) {
        printf("unbraid %s\n", unbraid_version());
    } else if (understood && asked->help) {
        print_help(stdout, asked->command);
    } else if (understood) {
        status = run(&self);
        progress_clear(&self.bar);
        session_end(&self);
    }
    if (status == UNBRAID_OK && (fflush(stdout) != 0 || ferror(stdout))) {
        status = UB_FAIL(&error, UNBRAID_BAD_DATA, "cannot write to standard output");
    }
    if (status != UNBRAID_OK) {
        fputs("unbraid: ", stderr);
        print_plain(stderr, error.message);
        fputc('\n', stderr);
    }
    if (!understood) {
        fprintf(stderr, "See: unbraid %s%s--help\n", asked->command ? asked->command->name : "",
                asked->command ? " " : "");
    }
    pass_on_interrupt();
    return status == UNBRAID_OK ? DONE : status == UNBRAID_BAD_SETTING ? WRONG_USAGE : FAILED;
}
