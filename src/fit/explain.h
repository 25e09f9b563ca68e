/* The notes on a fit of an unmixing: what it went by, and what the user can do about it. */
#ifndef UB_EXPLAIN_H
#define UB_EXPLAIN_H

#include "fit/choose.h"

/* `mixed` is the number of sources that share a group. */
void ub_explain_fit(const ub_problem *problem, const ub_linear_fit *fit, const ub_choice *choice,
                    size_t mixed, ub_notes *notes);

#endif
