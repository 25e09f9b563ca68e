/* The part of sndfile that is used. */
#ifndef UB_SNDFILE_CALLS_H
#define UB_SNDFILE_CALLS_H

#include <sndfile.h>

#include "modules/table.h"

/* clang-format off */
#define UB_SNDFILE_CALLS(CALL) \
    CALL(sf_open_virtual) CALL(sf_close) CALL(sf_command) CALL(sf_seek) CALL(sf_readf_float) \
    CALL(sf_readf_double) CALL(sf_writef_int) CALL(sf_writef_double) CALL(sf_error) \
    CALL(sf_strerror)
/* clang-format on */

typedef struct {
    UB_SNDFILE_CALLS(UB_CALL_FIELD)
} ub_sndfile;

#endif
