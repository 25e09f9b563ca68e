/* Which channels make the signal. */
#ifndef UB_SELECT_H
#define UB_SELECT_H

#include "recording/recording.h"

/* Sets `signal`, `data.channels` and each channel's `left_out`, from types, rates and options. */
unbraid_status ub_select_signal(const ub_input *input);

#endif
