#include "factorial/search/tournament.h"

#include <math.h>
#include <string.h>

#include "base/linalg.h"

/* All starts run briefly, and the best few of them on to the top. */
enum { BRIEF_ITERATIONS = 15, FULL_ITERATIONS = 100, FINALISTS = 4, BATCH = 8 };

/* After so many, most starts are mutations of the two best so far. */
enum { FRESH_STARTS = 2 * BATCH };

/* The operations that the brief runs may take together, unless the number of starts is given: half
 * a second of a core. Runs that take longer than that each go one by one, so as to report progress.
 */
static const double BRIEF_WORK = 1e10;

/* Those that one run may take, two seconds, though it always gets a few iterations. */
static const double RUN_WORK = 4e10;
enum { FEWEST_ITERATIONS = 8 };

/* In standard errors. The likelihood is then short by a thousandth of a nat for each parameter,
 * which changes no ranking. */
static const double RANKING_TOLERANCE = 0.05;

static const ub_run_result NO_RESULT = {.log_likelihood = -INFINITY, .objective = -INFINITY};

bool ub_search_continues(ub_search *search, const char *stage) {
    search->next_fraction += 0.05 * (0.6 - search->next_fraction);
    return ub_job_continues(search->job, stage, 0, search->next_fraction, NAN);
}

double ub_candidate_pass(const ub_search *search, const ub_candidate *candidate) {
    const ub_cost cost = ub_cost_of(search->problem.observed, &candidate->estimate);
    return (candidate->joint ? cost.joint_work : cost.mean_field_work) *
           (double)search->problem.observed->samples;
}

/* `job` is NULL in a worker thread. */
static unbraid_status run_candidate(const ub_search *search, ub_job *job, size_t iterations,
                                    ub_candidate *candidate) {
    const int asked = search->job->settings.iterations;
    ub_constraints constraints = *search->problem.constraints;
    constraints.form = candidate->form;
    const ub_method method = {.observed = search->problem.observed,
                              .constraints = &constraints,
                              .algorithm = candidate->joint ? UNBRAID_ALGORITHM_EM
                                                            : UNBRAID_ALGORITHM_MEAN_FIELD,
                              .joint = candidate->joint,
                              .pool = job != NULL ? job->pool : NULL,
                              .error = job != NULL ? job->error : NULL};
    ub_loop loop = {.stage = "trying starts",
                    .tolerance = RANKING_TOLERANCE,
                    .patience = 1,
                    .from = search->next_fraction,
                    .to = search->next_fraction};
    const double affordable =
        candidate->joint ? RUN_WORK / ub_candidate_pass(search, candidate) : INFINITY;
    loop.limit = (size_t)fmin(fmax(affordable, FEWEST_ITERATIONS), (double)iterations);
    if (asked != UNBRAID_AUTO) {
        loop.limit = ub_min(loop.limit, (size_t)asked);
    }
    UB_TRY(ub_run(job, &method, loop, &candidate->estimate, NULL, &candidate->result));
    if (!isfinite(candidate->result.objective)) {
        candidate->result = NO_RESULT;
    }
    return UNBRAID_OK;
}

static double work_of(const ub_search *search, const ub_candidate *candidate) {
    return ub_candidate_pass(search, candidate) * (double)(candidate->result.iterations + 1);
}

unbraid_status ub_candidate_run(ub_search *search, size_t iterations, ub_candidate *candidate) {
    UB_TRY(run_candidate(search, search->job, iterations, candidate));
    search->work += work_of(search, candidate);
    return UNBRAID_OK;
}

/* A sweep of mean field waits on memory, and its warm-up doubles their number: together they take
 * four times what their operations would. */
static double brief_work(const ub_search *search, const ub_candidate *candidate) {
    return ub_candidate_pass(search, candidate) * BRIEF_ITERATIONS * (candidate->joint ? 1 : 4);
}

static size_t count_starts(const ub_search *search, const ub_candidate *sample) {
    const unbraid_settings *settings = &search->job->settings;
    const ub_estimate *estimate = &sample->estimate;
    if (settings->restarts != UNBRAID_AUTO) {
        return (size_t)settings->restarts;
    }
    if (ub_is_whole(search->problem.given)) {
        return 1;
    }
    /* A linear separation is seldom bettered, but there is none for more sources than channels. */
    const bool overcomplete = estimate->sources > estimate->channels;
    const double work = brief_work(search, sample);
    const double fewest = !overcomplete ? 1 : work > 2 * BRIEF_WORK ? 2 : 6;
    return (size_t)fmin(fmax(BRIEF_WORK / work, fewest), overcomplete ? 40 : 10);
}

typedef struct {
    ub_search *search;
    ub_candidate slots[FINALISTS + BATCH]; /* the best so far, best first; then those being run */
    size_t first, iterations;              /* of the slots being run */
    unbraid_status statuses[BATCH];
    double *scratch;
} tournament;

static void run_slot(void *context, size_t index, size_t worker) {
    (void)worker;
    tournament *work = context;
    work->statuses[index] =
        run_candidate(work->search, NULL, work->iterations, &work->slots[work->first + index]);
}

/* Runs `count` slots side by side, or each in turn on all threads, and ranks all slots. */
static unbraid_status run_slots(tournament *work, size_t first, size_t count, size_t iterations) {
    ub_job *job = work->search->job;
    work->first = first;
    work->iterations = iterations;
    const bool in_turn = count == 1 || brief_work(work->search, &work->slots[first]) > BRIEF_WORK;
    ub_parallel(job->pool, in_turn ? 0 : count, run_slot, work);
    for (size_t i = 0; i < count; i++) {
        if (in_turn) {
            work->statuses[i] =
                run_candidate(work->search, job, iterations, &work->slots[first + i]);
        }
        UB_TRY(work->statuses[i] == UNBRAID_NO_MEMORY ? UB_NO_MEMORY(job->error) : UNBRAID_OK);
        work->search->work += work_of(work->search, &work->slots[first + i]);
    }
    for (size_t i = 1; i < first + count; i++) {
        const ub_candidate moving = work->slots[i];
        size_t place = i;
        for (; place > 0 && moving.result.objective > work->slots[place - 1].result.objective;
             place--) {
            work->slots[place] = work->slots[place - 1];
        }
        work->slots[place] = moving;
    }
    return UNBRAID_OK;
}

static bool prior_has_columns(const unbraid_model *given) {
    bool has = given->mixing == NULL && given->mixing_prior_mean != NULL;
    for (size_t j = 0; has && j < given->sources; j++) {
        has = !ub_column_is_zero(given->channels, given->sources, given->mixing_prior_mean, j);
    }
    return has;
}

/* The first start is the most informed. Further starts of a whole model keep only its fixed parts,
 * and every other one takes the prior's mean for its mixing. */
static unbraid_status make_start(const tournament *work, size_t number, ub_candidate *candidate) {
    const ub_estimate *estimate = &candidate->estimate;
    ub_job *job = work->search->job;
    ub_factorial_problem problem = work->search->problem;
    unbraid_model given = *problem.given;
    const bool whole = ub_is_whole(&given);
    if (whole && number > 0) {
        given.mixing = problem.constraints->hold_mixing ? given.mixing : NULL;
        given.noise_covariance = problem.constraints->hold_noise ? given.noise_covariance : NULL;
        given.mean = problem.constraints->hold_mean ? given.mean : NULL;
        given.source = problem.constraints->held != NULL ? given.source : NULL;
    }
    if (number % 2 == 0 && prior_has_columns(&given)) {
        given.mixing = given.mixing_prior_mean;
    }
    problem.given = &given;
    candidate->result = NO_RESULT;
    memset(estimate->values, 0, estimate->size * sizeof(double));
    if (number == 0 && !whole && estimate->sources <= estimate->channels &&
        estimate->channels > 1) {
        const unbraid_status status = ub_start_separated(job, problem, estimate);
        if (status == UNBRAID_OK || status == UNBRAID_NO_MEMORY) {
            return status;
        }
    }
    ub_random random = ub_random_stream(job->settings.seed, number);
    const ub_start_kind kind = (ub_start_kind)(number % UB_START_KINDS);
    if (number < FRESH_STARTS || number / BATCH % 4 == 1) {
        ub_start_by_chance(problem, kind, &random, estimate, work->scratch);
    } else {
        ub_estimate_assign(estimate, &work->slots[number % 2].estimate);
        ub_start_mutate(problem, kind, &random, estimate, work->scratch);
    }
    return UNBRAID_OK;
}

static unbraid_status hold_tournament(tournament *work, size_t starts) {
    if (starts == 1) {
        UB_TRY(make_start(work, 0, &work->slots[0]));
        return ub_is_whole(work->search->problem.given) && !work->search->free_form
                   ? UNBRAID_OK
                   : run_slots(work, 0, 1, FULL_ITERATIONS);
    }
    size_t ranked = 0;
    for (size_t done = 0; done < starts && (done == 0 || !work->search->job->interrupted);) {
        const size_t count = ub_min(BATCH, starts - done);
        for (size_t i = 0; i < count; i++) {
            UB_TRY(make_start(work, done++, &work->slots[ranked + i]));
        }
        UB_TRY(run_slots(work, ranked, count, BRIEF_ITERATIONS));
        ranked = ub_min(ranked + count, FINALISTS);
        ub_search_continues(work->search, "trying starts");
    }
    const size_t finalists = starts > 12 ? FINALISTS : starts > 3 ? 2 : 1;
    return work->search->job->interrupted ? UNBRAID_OK
                                          : run_slots(work, 0, finalists, FULL_ITERATIONS);
}

unbraid_status ub_candidate_create(const ub_search *search, size_t sources, const size_t *states,
                                   ub_candidate *candidate) {
    const ub_observed *observed = search->problem.observed;
    *candidate = (ub_candidate){.form = search->problem.constraints->form};
    candidate->estimate =
        ub_estimate_create(&candidate->arena, observed->channels, sources, states);
    if (candidate->arena.failed) {
        return UB_NO_MEMORY(search->job->error);
    }
    candidate->joint = ub_cost_of(observed, &candidate->estimate).suits_fit;
    candidate->starts = count_starts(search, candidate);
    return UNBRAID_OK;
}

double ub_search_cost(const ub_search *search, const ub_candidate *candidate) {
    return (double)candidate->starts * brief_work(search, candidate);
}

unbraid_status ub_search_starts(ub_search *search, ub_candidate *best) {
    ub_arena arena = {0};
    tournament work = {.search = search,
                       .scratch = UB_NEW(&arena, ub_update_scratch(&best->estimate), double)};
    for (size_t i = 0; i < ub_min(best->starts, FINALISTS + BATCH); i++) {
        work.slots[i] = (ub_candidate){.estimate = ub_estimate_clone(&arena, &best->estimate),
                                       .form = best->form,
                                       .joint = best->joint};
    }
    const unbraid_status status =
        arena.failed ? UB_NO_MEMORY(search->job->error) : hold_tournament(&work, best->starts);
    if (status == UNBRAID_OK) {
        ub_estimate_assign(&best->estimate, &work.slots[0].estimate);
        best->result = work.slots[0].result;
    }
    ub_release(&arena);
    return status;
}
