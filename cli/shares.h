/* A total's split among named sources, as part of a command's result. */
#ifndef CLI_SHARES_H
#define CLI_SHARES_H

#include "columns.h"

/* Whether the model is of a total: of one channel, with a name for some source. */
bool splits_a_total(const unbraid_model *model);

/* Sets "split" from the shares that `decode` found. */
void describe_shares(const application *work);

#endif
