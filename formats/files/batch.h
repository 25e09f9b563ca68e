/* Writing the files of a batch. */
#ifndef UB_BATCH_H
#define UB_BATCH_H

#include "formats.h"
#include "platform/files.h"

/* A file that has no name yet, or a hidden one. The first failure to write is remembered. */
typedef struct ub_staged {
    struct ub_staged *next;
    const char *path;   /* as the user gave it */
    const char *target; /* with links followed; NULL for a stream, which is written directly */
    const char *hidden; /* its name until the commit, if it has one */
    const char *backup; /* during the commit, the file that it replaces */
    bool replaces;
    int descriptor;
    int failure; /* an errno value, or 0 */
} ub_staged;

unbraid_status ub_batch_open(ub_batch *batch, const char *path, ub_staged **opened,
                             unbraid_error *error);

void ub_append(ub_staged *file, const void *bytes, size_t size);

/* Claims disk space for so many more bytes, which makes writing them faster. */
void ub_reserve(ub_staged *file, size_t size);

/* Moves the place of the next write, as lseek does, and returns it. */
int64_t ub_seek(ub_staged *file, int64_t offset, int whence);

/* Fails if any write to the file has. */
unbraid_status ub_staged_status(const ub_staged *file, unbraid_error *error);

#endif
