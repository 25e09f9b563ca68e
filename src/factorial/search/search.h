/* The search for the hill that the final run climbs: among starts, by likelihood, and among sizes
 * and forms of the noise, by BIC. It works on a subset of a long recording, by exact EM where that
 * is affordable and else by mean field. */
#ifndef UB_FACTORIAL_SEARCH_H
#define UB_FACTORIAL_SEARCH_H

#include "factorial/search/tournament.h"

/* `least` has the least sizes that the settings allow. Release the arena of `best`, even on
 * failure. */
unbraid_status ub_search_model(ub_job *job, ub_factorial_problem problem, const ub_estimate *least,
                               ub_notes *notes, ub_candidate *best);

/* Whether the form of the noise is left to BIC. */
bool ub_form_is_free(const unbraid_settings *settings, ub_factorial_problem problem);

#endif
