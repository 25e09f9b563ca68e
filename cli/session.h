/* One run of a command. The session owns all that the command makes, so that a command can return
 * at its first failure. */
#ifndef CLI_SESSION_H
#define CLI_SESSION_H

#include <jansson.h>

#include "progress.h"
#include "usage/usage.h"

typedef struct session {
    arguments arguments;
    unbraid_settings settings; /* for the library: with the threads and the progress bar */
    unbraid_error *error;
    ub_arena arena;
    ub_pool *pool;
    ub_batch batch;
    progress_bar bar;
    json_t *result;   /* what the command has to say: printed as it is, or as a summary */
    bool uses_stdout; /* a file goes there, so the result does not */
    struct holding *holdings;
} session;

unbraid_status session_begin(session *self);
void session_end(session *self);

/* Has release(thing) called when the session ends, newest first; or at once, on failure. */
unbraid_status hold(session *self, void *thing, void (*release)(void *));
unbraid_status hold_model(session *self, unbraid_model *model);

/* Text that lasts as long as the session. "" when out of memory, which check_memory then tells. */
const char *text(session *self, const char *format, ...) UB_PRINTF(2, 3);
unbraid_status check_memory(session *self);

/* Puts "`path`: " before the message of a failure, and passes the status on. */
unbraid_status about_file(session *self, const char *path, unbraid_status status);

/* Adds a sentence to a list of the result: "notes" or "warnings". */
void remark(session *self, const char *list, const char *sentence);

/* JSON has no NaN, and takes only UTF-8. These give null, and the ASCII part. */
json_t *json_measure(double value);
json_t *json_text(session *self, const char *value);

#endif
