/* The part of libzip that is used. */
#ifndef UB_LIBZIP_CALLS_H
#define UB_LIBZIP_CALLS_H

#include <zip.h>

#include "modules/table.h"

/* clang-format off */
#define UB_LIBZIP_CALLS(CALL) \
    CALL(zip_source_buffer_create) CALL(zip_source_free) CALL(zip_open_from_source) \
    CALL(zip_discard) CALL(zip_get_num_entries) CALL(zip_stat_index) CALL(zip_fopen_index) \
    CALL(zip_fread) CALL(zip_fclose) CALL(zip_error_init) CALL(zip_error_fini) \
    CALL(zip_error_strerror)
/* clang-format on */

typedef struct {
    UB_LIBZIP_CALLS(UB_CALL_FIELD)
} ub_libzip;

#endif
