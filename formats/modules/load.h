/* Dependencies that are loaded on first use: together they would add some 10 ms to every start. */
#ifndef UB_LOAD_H
#define UB_LOAD_H

#include "base/status.h"

/* The table of calls for "sndfile", "libzip" or "hdf5", which stays loaded; or NULL, with
 * `error` set to UNBRAID_BAD_DATA. `path` is the file that needs it. */
const void *ub_load_module(const char *package, const char *path, unbraid_error *error);

#endif
