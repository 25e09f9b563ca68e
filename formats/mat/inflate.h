/* zlib streams, through ISA-L. */
#ifndef UB_INFLATE_H
#define UB_INFLATE_H

#include "recording/recording.h"

typedef struct inflate_state ub_inflater;

/* It lasts as long as the recording, and serves one stream at a time. */
unbraid_status ub_create_inflater(const ub_input *input, ub_inflater **inflater);

/* Fills up to `size` bytes, below 4 GB, and returns how many: 0 if the stream is damaged, or is to
 * be `whole` there and is not. `out` has room for one more. */
size_t ub_inflate(ub_inflater *inflater, ub_bytes packed, char *out, size_t size, bool whole);

#endif
