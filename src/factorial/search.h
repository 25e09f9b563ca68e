/* The search for the hill that the final run climbs: among starts, by likelihood, and among sizes
 * and forms of the noise, by BIC. It works on a subset of a long recording, by exact EM where that
 * is affordable and else by mean field. */
#ifndef UB_SEARCH_H
#define UB_SEARCH_H

#include "factorial/start.h"
#include "model/model.h"

typedef struct {
    ub_arena arena;
    ub_estimate estimate;
    unbraid_form form;
    bool joint; /* the merit is exact, and no bound */
    ub_merit merit;
    size_t starts;
} ub_candidate;

typedef struct {
    ub_job *job;
    ub_factorial_problem problem; /* its rules' form is that of the starts */
    bool free_form;
    ub_notes *notes;
    double next_fraction; /* of the progress bar */
    double work;          /* the operations spent so far */
} ub_search;

/* Whether a model gives all that tells one hill from another. */
bool ub_is_whole(const unbraid_model *given);

/* The states that a source was given or asked to have, or 0 if they are free. */
size_t ub_states_asked(const unbraid_settings *settings, size_t source);

/* The operations of one of its iterations. */
double ub_candidate_pass(const ub_search *search, const ub_candidate *candidate);

/* Runs a candidate for so many iterations, or as few as its cost and the settings allow. */
unbraid_status ub_candidate_run(ub_search *search, size_t iterations, ub_candidate *candidate);

/* A blank candidate of these sizes. Release its arena, even on failure. */
unbraid_status ub_candidate_create(const ub_search *search, size_t sources, const size_t *states,
                                   ub_candidate *candidate);

/* The operations that ub_search_starts will take on it, at least. */
double ub_search_cost(const ub_search *search, const ub_candidate *candidate);

/* Reports progress. False once the job is interrupted. */
bool ub_search_continues(ub_search *search, const char *stage);

/* Makes a candidate the best of several starts with its sizes. */
unbraid_status ub_search_starts(ub_search *search, ub_candidate *best);

/* The same, with whatever the settings leave open chosen too. Release its arena, even on failure.
 */
unbraid_status ub_search_sizes(ub_search *search, ub_candidate *best);

#endif
