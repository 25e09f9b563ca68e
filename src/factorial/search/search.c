#include "factorial/search/search.h"

#include <math.h>

/* The search sees so many samples, within these limits, that a pass takes this much work: 10 ms. */
enum { FEWEST_SEARCHED = 4000, MOST_SEARCHED = 40000 };
static const double SEARCH_PASS = 2e8;

bool ub_form_is_free(const unbraid_settings *settings, ub_factorial_problem problem) {
    return settings->noise == UNBRAID_FORM_AUTO && problem.given->noise_covariance == NULL &&
           problem.observed->channels > 1 && settings->iterations != 0;
}

static size_t subset_samples(const ub_observed *observed, const ub_estimate *least) {
    const ub_cost cost = ub_cost_of(observed, least);
    const double affordable =
        SEARCH_PASS / (cost.suits_fit ? cost.joint_work : cost.mean_field_work);
    return ub_max((size_t)fmin(fmax(affordable, FEWEST_SEARCHED), MOST_SEARCHED),
                  50 * observed->channels);
}

/* The subset's segments begin anywhere, so given initial probabilities are put in only afterwards.
 */
static unbraid_status search_subset(ub_job *job, ub_factorial_problem problem, ub_observed *subset,
                                    ub_notes *notes, ub_candidate *best) {
    unbraid_model given = *problem.given;
    ub_constraints constraints = *problem.constraints;
    given.source = UB_COPY(&subset->arena, given.source, given.sources, unbraid_source);
    if (subset->arena.failed) {
        return UB_NO_MEMORY(job->error);
    }
    for (size_t j = 0; given.source != NULL && j < given.sources; j++) {
        given.source[j].chain.initial = NULL;
    }
    constraints.held = constraints.held != NULL ? given.source : NULL;
    ub_search search = {
        .job = job,
        .problem = {.observed = subset, .constraints = &constraints, .given = &given},
        .free_form = ub_form_is_free(&job->settings, problem),
        .notes = notes};
    UB_TRY(ub_search_sizes(&search, best));
    for (size_t j = 0; given.source != NULL && j < given.sources; j++) {
        const unbraid_source source = ub_estimate_source(&best->estimate, j);
        ub_source_overlay(
            &source, &(unbraid_source){.chain.initial = problem.given->source[j].chain.initial});
    }
    if (best->starts > 1) {
        ub_note(notes, "Took the likeliest of %zu starts, ranked by %s.", best->starts,
                best->joint ? "exact EM" : "mean field");
    }
    return UNBRAID_OK;
}

unbraid_status ub_search_model(ub_job *job, ub_factorial_problem problem, const ub_estimate *least,
                               ub_notes *notes, ub_candidate *best) {
    const size_t earlier_notes = notes->count;
    ub_observed subset;
    unbraid_status status = ub_observed_subset(
        problem.observed, subset_samples(problem.observed, least), &subset, job->error);
    status = status == UNBRAID_OK ? search_subset(job, problem, &subset, notes, best) : status;
    if (notes->count > earlier_notes && subset.samples < problem.observed->samples) {
        ub_note(notes, "Made these choices on %zu of the samples.", subset.samples);
    }
    ub_release(&subset.arena);
    return status;
}
