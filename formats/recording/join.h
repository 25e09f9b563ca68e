/* Several files as one recording. */
#ifndef UB_JOIN_H
#define UB_JOIN_H

#include "recording/recording.h"

/* Joins all the parts into the first, as segments or as channels. They share their holdings. */
unbraid_status ub_join_parts(const ub_input *parts, size_t count);

#endif
