/* What unbraid_files.h's calls share. */
#ifndef UB_HANDLE_H
#define UB_HANDLE_H

#include "recording/recording.h"
#include "unbraid_files.h"

/* The public part comes first, so a pointer to that is one to the whole. */
typedef struct {
    unbraid_recording shown;
    ub_recording *own;
    int threads; /* as they were asked for */
} ub_handle;

static inline const ub_recording *ub_behind(const unbraid_recording *recording) {
    return ((const ub_handle *)recording)->own;
}

/* 0 threads, or UNBRAID_AUTO, are the default number. */
unbraid_status ub_start_pool(int threads, ub_pool **pool, unbraid_error *error);

/* The lines as one text from malloc, each with a line break; or NULL. */
char *ub_join_lines(const ub_notes *notes);

#endif
