#include "public/handle.h"

#include <stdlib.h>
#include <string.h>

unbraid_status ub_start_pool(int threads, ub_pool **pool, unbraid_error *error) {
    if (threads < UNBRAID_AUTO || threads > UNBRAID_MAX_THREADS) {
        return UB_FAIL(error, UNBRAID_BAD_SETTING, "threads must be from 1 to %d, not %d",
                       UNBRAID_MAX_THREADS, threads);
    }
    *pool = ub_pool_create(threads > 0 ? (size_t)threads : ub_default_threads());
    return *pool != NULL ? UNBRAID_OK : UB_NO_MEMORY(error);
}

char *ub_join_lines(const ub_notes *notes) {
    size_t size = 1;
    for (size_t i = 0; i < notes->count; i++) {
        size += strlen(notes->lines[i]) + 1;
    }
    char *text = calloc(size, 1), *next = text;
    for (size_t i = 0; i < notes->count && text != NULL; i++) {
        const size_t length = strlen(notes->lines[i]);
        memcpy(next, notes->lines[i], length);
        next[length] = '\n';
        next += length + 1;
    }
    return text;
}
