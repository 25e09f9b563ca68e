#include <string.h>

#include "commands/commands.h"

unbraid_status run_generate(session *self) {
    const char *kind = self->arguments.operands[0];
    void (*print)(FILE *) = strcmp(kind, "man") == 0    ? print_manual
                            : strcmp(kind, "bash") == 0 ? print_bash_completion
                            : strcmp(kind, "zsh") == 0  ? print_zsh_completion
                                                        : NULL;
    if (print == NULL) {
        return UB_FAIL(self->error, UNBRAID_BAD_SETTING,
                       "generate takes man, bash or zsh, not \"%s\"", kind);
    }
    print(stdout);
    return UNBRAID_OK;
}
