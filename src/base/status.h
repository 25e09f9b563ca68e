/* Failures and their messages. */
#ifndef UB_STATUS_H
#define UB_STATUS_H

#include "platform/system.h"
#include "unbraid.h"

/* Returns from the enclosing function unless `call` gives UNBRAID_OK. */
#define UB_TRY(call)                                                                               \
    do {                                                                                           \
        const unbraid_status tried = (call);                                                       \
        if (tried != UNBRAID_OK) {                                                                 \
            return tried;                                                                          \
        }                                                                                          \
    } while (0)

void ub_describe(unbraid_error *error, unbraid_status status, const char *format, ...)
    UB_PRINTF(3, 4);

/* Records a message in `error`, which may be NULL, and yields `status`. A macro, so that static
 * analysis sees which status a path returns. */
#define UB_FAIL(error, status, ...) (ub_describe((error), (status), __VA_ARGS__), (status))

#define UB_NO_MEMORY(error) UB_FAIL((error), UNBRAID_NO_MEMORY, "out of memory")

#endif
