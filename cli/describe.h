/* Recordings and models as parts of a command's result. docs/commands.md lists the fields. */
#ifndef CLI_DESCRIBE_H
#define CLI_DESCRIBE_H

#include "session.h"

/* Sets "input". */
void describe_input(session *self, const char *const *paths, size_t count,
                    const ub_recording *recording);

/* Adds every channel and the annotations to "input". */
void describe_contents(session *self, const ub_recording *recording);

/* Sets "model", and returns it. The model may be partial. */
json_t *describe_model(session *self, const unbraid_model *model);

#endif
