/* Candidates of the search, and the tournament among the starts of one size. */
#ifndef UB_TOURNAMENT_H
#define UB_TOURNAMENT_H

#include "factorial/run.h"
#include "factorial/search/start.h"
#include "model/model.h"

typedef struct {
    ub_arena arena;
    ub_estimate estimate;
    unbraid_form form;
    bool joint; /* the result is exact, and no bound */
    ub_run_result result;
    size_t starts;
} ub_candidate;

typedef struct {
    ub_job *job;
    ub_factorial_problem problem; /* its constraints' form is that of the starts */
    bool free_form;
    ub_notes *notes;
    double next_fraction; /* of the progress bar */
    double work;          /* the operations spent so far */
} ub_search;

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
