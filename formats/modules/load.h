/* Dependencies that are loaded on first use: together they would add some 10 ms to every start. */
#ifndef UB_LOAD_H
#define UB_LOAD_H

#include "base/status.h"

/* The table of calls for "sndfile", "libzip" or "hdf5", which stays loaded; or NULL, with
 * `error` set to UNBRAID_BAD_DATA. `path` is the file that needs it. */
const void *ub_load_module(const char *package, const char *path, unbraid_error *error);

/* For a file that needs a library which the build did not find. */
static inline unbraid_status ub_refuse_without(const char *path, const char *format,
                                               const char *library, unbraid_error *error) {
    return UB_FAIL(error, UNBRAID_BAD_INSTALLATION,
                   "%s: %s needs %s, and this unbraid was built without it", path, format, library);
}

/* libsndfile leaves FLAC, Ogg and MP3 to other libraries, and one that the build made has none. */
unbraid_status ub_require_codecs(const char *path, const char *format, unbraid_error *error);

#endif
