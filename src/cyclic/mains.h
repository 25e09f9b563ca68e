/* Taking out the hum of the mains, in the leads that have it. */
#ifndef UB_MAINS_H
#define UB_MAINS_H

#include "cyclic/leads.h"

/* The rows are at least a second long. */
unbraid_status ub_remove_mains(ub_arena *scratch, const ub_leads *leads);

#endif
