#include "mat/inflate.h"

#include <isa-l/igzip_lib.h>

unbraid_status ub_create_inflater(const ub_input *input, ub_inflater **inflater) {
    *inflater = UB_NEW(input->arena, 1, ub_inflater);
    return *inflater != NULL ? UNBRAID_OK : UB_NO_MEMORY(input->error);
}

size_t ub_inflate(ub_inflater *inflater, ub_bytes packed, char *out, size_t size, bool whole) {
    isal_inflate_init(inflater);
    inflater->crc_flag = ISAL_ZLIB;
    inflater->next_in = (uint8_t *)packed.start;
    inflater->avail_in = (uint32_t)packed.size;
    inflater->next_out = (uint8_t *)out;
    inflater->avail_out = (uint32_t)size + whole; /* with room left, it goes on to check the sum */
    const bool sound =
        isal_inflate(inflater) == ISAL_DECOMP_OK && (!whole || inflater->total_out == size);
    return sound ? inflater->total_out : 0;
}
