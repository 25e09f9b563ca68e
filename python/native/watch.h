/* Passes progress on to Python only now and then. Each time takes the GIL, which costs its switch
 * interval (5 ms) when another thread is busy. */
#ifndef WATCH_H
#define WATCH_H

#include "unbraid.h"

typedef struct {
    unbraid_callback listener;
    void *context;
    double interval; /* seconds */
    double due;      /* starts as 0 */
} watch;

/* An unbraid_callback whose context is a watch. */
bool watch_progress(const unbraid_progress *progress, void *context);

#endif
