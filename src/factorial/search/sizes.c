/* Sizes are climbed one at a time while BIC improves: the number of sources, a number of states for
 * all, each source's own by merging and splitting, and last, under exact EM, the form of the noise.
 */
#include <math.h>

#include "base/linalg.h"
#include "base/statistics.h"
#include "factorial/mean_field/mean_field.h"
#include "factorial/search/tournament.h"

/* Three states can stand for levels and for a heavy tail alike, so other sizes are near. */
enum { FIRST_STATES = 3, WARM_ITERATIONS = 40 };

/* Where the data are not of the model's kind, as tones are not, every larger size fits better. So
 * sizes may grow for this many operations, three seconds of a core, or if that is more, for this
 * many times what the first fit took. */
static const double GROWING_WORK = 6e10;
enum { GROWING_FITS = 8 };

/* The operations that trying each source's own number of states may take: fifteen seconds. */
static const double OWN_STATES_WORK = 3e11;

typedef struct {
    size_t sources;
    size_t states; /* of the sources that are free */
} sizes;

typedef struct {
    ub_search *search;
    ub_candidate *best;
    sizes size;     /* of the best, until its sources get their own numbers of states */
    double budget;  /* of the search's work */
    bool cut_short; /* a larger size was past the budget */
} climb;

static unbraid_status bic_score(ub_search *search, const ub_candidate *candidate, double *score) {
    const double samples = (double)search->problem.observed->samples;
    const double shortfall = candidate->joint ? 0 : ub_mean_field_shortfall(&candidate->estimate);
    ub_constraints constraints = *search->problem.constraints;
    constraints.form = candidate->form;
    *score = candidate->result.log_likelihood + samples * shortfall -
             ub_bic_penalty(ub_free_parameters(&constraints, &candidate->estimate), samples);
    return isnan(shortfall) ? UB_NO_MEMORY(search->job->error) : UNBRAID_OK;
}

/* The same by mean field, for a fair comparison with a candidate that has no other. */
static unbraid_status bounded_score(ub_search *search, const ub_candidate *candidate,
                                    double *score) {
    ub_candidate copy = {.form = candidate->form};
    copy.estimate = ub_estimate_clone(&copy.arena, &candidate->estimate);
    unbraid_status status = copy.arena.failed ? UB_NO_MEMORY(search->job->error)
                                              : ub_candidate_run(search, WARM_ITERATIONS, &copy);
    status = status == UNBRAID_OK ? bic_score(search, &copy, score) : status;
    ub_release(&copy.arena);
    return status;
}

static unbraid_status beats(ub_search *search, const ub_candidate *challenger,
                            const ub_candidate *holder, bool *won) {
    const ub_candidate *both[] = {holder, challenger};
    double scores[2] = {0};
    for (size_t i = 0; i < 2; i++) {
        UB_TRY((both[i]->joint && !both[1 - i]->joint ? bounded_score : bic_score)(search, both[i],
                                                                                   &scores[i]));
    }
    *won = scores[1] > scores[0] && !search->job->interrupted;
    return UNBRAID_OK;
}

/* Keeps the challenger if it won, and else the best. */
static unbraid_status settle(const climb *work, unbraid_status status, ub_candidate *challenger,
                             bool won) {
    ub_release(won && status == UNBRAID_OK ? &work->best->arena : &challenger->arena);
    if (won && status == UNBRAID_OK) {
        *work->best = *challenger;
    }
    return status;
}

static unbraid_status create(const ub_search *search, sizes size, ub_candidate *candidate) {
    size_t states[UNBRAID_MAX_SOURCES];
    for (size_t j = 0; j < size.sources; j++) {
        const size_t asked = ub_states_asked(&search->job->settings, j);
        states[j] = asked > 0 ? asked : size.states;
    }
    return ub_candidate_create(search, size.sources, states, candidate);
}

/* Sources past the number of channels can merely lend their states to the others. So they must also
 * beat one source a channel with as many joint states. One channel has no such test: there any
 * sources together are one. */
static unbraid_status beats_more_states(const climb *work, sizes size,
                                        const ub_candidate *challenger, bool *won) {
    const ub_observed *observed = work->search->problem.observed;
    const size_t m = observed->channels;
    if (m == 1 || size.sources != m + 1 || work->search->job->settings.states != NULL) {
        return UNBRAID_OK;
    }
    const double joint_states = ub_cost_of(observed, &challenger->estimate).joint_states;
    const sizes wider = {.sources = m, .states = (size_t)lround(pow(joint_states, 1 / (double)m))};
    ub_candidate rival;
    unbraid_status status = create(work->search, wider, &rival);
    status = status == UNBRAID_OK ? ub_search_starts(work->search, &rival) : status;
    status = status == UNBRAID_OK ? beats(work->search, challenger, &rival, won) : status;
    ub_release(&rival.arena);
    return status;
}

static bool may_grow(climb *work, double cost) {
    const bool affordable = work->search->work + cost < work->budget;
    work->cut_short |= !affordable;
    return affordable;
}

static unbraid_status try_size(climb *work, sizes size, ub_candidate *challenger, bool *won) {
    const bool more_sources = size.sources > work->size.sources;
    *won = false;
    UB_TRY(create(work->search, size, challenger));
    if ((more_sources || size.states > work->size.states) &&
        !may_grow(work, ub_search_cost(work->search, challenger))) {
        return UNBRAID_OK;
    }
    UB_TRY(ub_search_starts(work->search, challenger));
    UB_TRY(beats(work->search, challenger, work->best, won));
    return *won && more_sources ? beats_more_states(work, size, challenger, won) : UNBRAID_OK;
}

/* Goes up from the current number of sources or states while that wins, or else down. */
static unbraid_status climb_size(climb *work, bool sources, bool *moved) {
    const size_t least = sources ? 1 : 2;
    const size_t most = sources ? UNBRAID_MAX_SOURCES : UNBRAID_MAX_STATES;
    *moved = false;
    for (int direction = 1; direction >= -1 && !*moved; direction -= 2) {
        for (bool won = true; won; *moved |= won) {
            sizes size = work->size;
            size_t *count = sources ? &size.sources : &size.states;
            *count += (size_t)direction;
            if (*count < least || *count > most ||
                !ub_search_continues(work->search, "choosing sizes")) {
                break;
            }
            ub_candidate challenger;
            const unbraid_status status = try_size(work, size, &challenger, &won);
            UB_TRY(settle(work, status, &challenger, won));
            work->size = won ? size : work->size;
        }
    }
    return UNBRAID_OK;
}

/* Runs a challenger that was made from the best. */
static unbraid_status challenge_warm(const climb *work, ub_candidate *challenger, bool *won) {
    ub_search *search = work->search;
    *won = false;
    if (challenger->arena.failed) {
        return settle(work, UB_NO_MEMORY(search->job->error), challenger, false);
    }
    challenger->starts = work->best->starts;
    challenger->joint =
        work->best->joint && ub_cost_of(search->problem.observed, &challenger->estimate).suits_fit;
    unbraid_status status = ub_candidate_run(search, WARM_ITERATIONS, challenger);
    status = status == UNBRAID_OK ? beats(search, challenger, work->best, won) : status;
    return settle(work, status, challenger, *won);
}

/* A source's first split is always tried, so that the budget favours none. */
static unbraid_status climb_own_states(climb *work, size_t source) {
    bool moved = false;
    for (int change = -1; change <= 1 && !moved; change += 2) {
        bool won = true;
        while (won &&
               work->best->estimate.source[source].states !=
                   (change < 0 ? 1 : UNBRAID_MAX_STATES) &&
               (change < 0 || !moved || may_grow(work, 0)) &&
               ub_search_continues(work->search, "choosing sizes")) {
            ub_candidate challenger = {.form = work->best->form};
            challenger.estimate =
                ub_start_resized(&challenger.arena, &work->best->estimate, source, change);
            UB_TRY(challenge_warm(work, &challenger, &won));
            moved |= won;
        }
    }
    return UNBRAID_OK;
}

static unbraid_status climb_all_own_states(climb *work) {
    const double cost = 2 * (double)work->size.sources * WARM_ITERATIONS *
                        ub_candidate_pass(work->search, work->best);
    const bool affordable = cost < OWN_STATES_WORK;
    work->budget += 2 * cost;
    for (size_t j = 0; j < work->size.sources && affordable; j++) {
        if (ub_states_asked(&work->search->job->settings, j) == 0) {
            UB_TRY(climb_own_states(work, j));
        }
    }
    ub_note(work->search->notes,
            affordable ? "Chose each source's number of states by BIC."
                       : "Chose one number of states for all sources by BIC: they are too many to "
                         "try each one's own.");
    return UNBRAID_OK;
}

static unbraid_status challenge_forms(const climb *work) {
    ub_constraints constraints = *work->search->problem.constraints;
    for (constraints.form = UNBRAID_FORM_DIAGONAL;
         constraints.form <= UNBRAID_FORM_ISOTROPIC &&
         ub_search_continues(work->search, "choosing the noise");
         constraints.form++) {
        ub_candidate challenger = {.form = constraints.form};
        challenger.estimate = ub_estimate_clone(&challenger.arena, &work->best->estimate);
        if (!challenger.arena.failed) {
            ub_constrain_noise(&constraints, challenger.estimate.channels,
                               challenger.estimate.noise);
        }
        bool won = false;
        UB_TRY(challenge_warm(work, &challenger, &won));
    }
    return UNBRAID_OK;
}

/* Where the climb begins: the rank that BIC gives probabilistic PCA, or if the smallest directions
 * do not look like noise, one source per channel. */
static unbraid_status guess_sources(const ub_search *search, size_t *sources) {
    const size_t m = search->problem.observed->channels;
    const double samples = (double)search->problem.observed->samples;
    ub_arena arena = {0};
    double *covariance = UB_COPY(&arena, search->problem.observed->covariance, m * m, double);
    double *values = UB_NEW(&arena, m, double);
    unbraid_status status = arena.failed ? UB_NO_MEMORY(search->job->error) : UNBRAID_OK;
    if (status == UNBRAID_OK) {
        status = ub_eigen_symmetric(m, covariance, values, search->job->error);
    }
    *sources = m;
    double best = 0;
    double sum = 0;
    double log_sum = 0;
    for (size_t rank = m; status == UNBRAID_OK && rank-- > 1;) {
        const double tail = (double)(m - rank);
        sum += fmax(values[rank], UB_DITHER);
        log_sum += log(fmax(values[rank], UB_DITHER));
        const double gain = (tail * (tail + 1) / 2 - 1) * log(samples) -
                            samples * (tail * log(sum / tail) - log_sum);
        *sources = gain > best ? rank : *sources;
        best = fmax(gain, best);
    }
    ub_release(&arena);
    return status;
}

static bool has_free_states(const unbraid_settings *settings, size_t sources) {
    bool free = false;
    for (size_t j = 0; j < sources; j++) {
        free |= ub_states_asked(settings, j) == 0;
    }
    return free;
}

static unbraid_status climb_sizes(climb *work, bool free_sources, bool free_states) {
    bool moved = false;
    UB_TRY(free_sources ? climb_size(work, true, &moved) : UNBRAID_OK);
    UB_TRY(free_states ? climb_size(work, false, &moved) : UNBRAID_OK);
    UB_TRY(free_sources && free_states && moved ? climb_size(work, true, &moved) : UNBRAID_OK);
    if (free_sources) {
        ub_note(work->search->notes, "Chose %zu source%s by BIC.", work->size.sources,
                work->size.sources == 1 ? "" : "s");
    }
    UB_TRY(free_states ? climb_all_own_states(work) : UNBRAID_OK);
    if (work->cut_short) {
        ub_note(work->search->notes, "Tried no larger sizes, which would take long. To fit one, "
                                     "give its sources and states.");
    }
    return UNBRAID_OK;
}

unbraid_status ub_search_sizes(ub_search *search, ub_candidate *best) {
    const unbraid_settings *settings = &search->job->settings;
    const bool free_sources = settings->sources == UNBRAID_AUTO;
    climb work = {.search = search,
                  .best = best,
                  .size = {.sources = (size_t)settings->sources, .states = FIRST_STATES}};
    *best = (ub_candidate){0};
    UB_TRY(free_sources ? guess_sources(search, &work.size.sources) : UNBRAID_OK);
    UB_TRY(create(search, work.size, best));
    UB_TRY(ub_search_starts(search, best));
    if (settings->iterations == 0 || search->job->interrupted) {
        return UNBRAID_OK;
    }
    work.budget = fmax(GROWING_WORK, GROWING_FITS * search->work);
    UB_TRY(climb_sizes(&work, free_sources, has_free_states(settings, work.size.sources)));
    return search->free_form && best->joint ? challenge_forms(&work) : UNBRAID_OK;
}
