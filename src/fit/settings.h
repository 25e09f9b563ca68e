/* The one validator of a fit's settings. */
#ifndef UB_SETTINGS_H
#define UB_SETTINGS_H

#include "base/status.h"

/* Checks ranges, and that the settings agree with each other and with the data. Then settles what
 * follows from them: the number of sources, and the model where only one can be meant. */
unbraid_status ub_settle_settings(unbraid_settings *settings, const unbraid_data *data,
                                  unbraid_error *error);

/* The name of a given setting that this kind of model has no use for, or NULL. */
const char *ub_refused_setting(const unbraid_settings *settings, unbraid_kind kind);

#endif
