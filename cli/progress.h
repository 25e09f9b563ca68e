/* The progress bar, on standard error when that is a terminal. */
#ifndef CLI_PROGRESS_H
#define CLI_PROGRESS_H

#include "unbraid.h"

typedef struct {
    bool enabled;
    bool visible;
    double next_draw; /* seconds */
} progress_bar;

progress_bar progress_begin(bool wanted);

/* An unbraid_callback, whose context is the bar. It never stops a call. */
bool progress_show(const unbraid_progress *progress, void *bar);

/* Erases the bar, before other output. */
void progress_clear(progress_bar *bar);

#endif
