/* The states or posteriors of a model with an unmixing, for a recording too long to hold them: they
 * are decoded piece by piece, as they are written. */
#ifndef CLI_DECODED_H
#define CLI_DECODED_H

#include "columns.h"

/* Whether those of the two that are wanted take more than a job's allowance. */
bool are_too_many_to_hold(const application *work, const bool wanted[OUTPUT_KINDS]);

/* `output` lacks only its rows. */
unbraid_status write_decoded(application *work, output_kind kind, const char *path,
                             ub_output output);

#endif
