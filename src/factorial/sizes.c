/* Sizes are climbed one at a time while BIC improves: the number of sources, a number of states for
 * all, each source's own by merging and splitting, and last the form of the noise. */
#include <math.h>

#include "base/linalg.h"
#include "factorial/cost.h"
#include "factorial/form.h"
#include "factorial/mean_field.h"
#include "factorial/search.h"

enum { FIRST_STATES = 3, WARM_ITERATIONS = 40, MOST_EXTRA_SOURCES = 32 };

/* The operations that trying each source's own number of states may take. */
static const double OWN_STATES_WORK = 3e11;

typedef struct {
    ub_search *search;
    ub_candidate *best;
    size_t sizes[2]; /* the sources, and the states of those that are free */
} climb;

enum { SOURCES, STATES };

static unbraid_status bic_score(const ub_search *search, const ub_candidate *candidate,
                                double *score) {
    const double samples = (double)search->problem.observed->samples;
    const double shortfall = candidate->joint ? 0 : ub_mean_field_shortfall(&candidate->estimate);
    ub_rules rules = *search->problem.rules;
    rules.form = candidate->form;
    *score = candidate->merit.log_likelihood + samples * shortfall -
             ub_free_parameters(&rules, &candidate->estimate) / 2 * log(samples);
    return isnan(shortfall) ? UB_NO_MEMORY(search->job->error) : UNBRAID_OK;
}

/* The same by mean field, for a fair comparison with a candidate that has no other. */
static unbraid_status bounded_score(const ub_search *search, const ub_candidate *candidate,
                                    double *score) {
    ub_candidate copy = {.form = candidate->form};
    copy.estimate = ub_estimate_clone(&copy.arena, &candidate->estimate);
    unbraid_status status =
        copy.arena.failed ? UB_NO_MEMORY(search->job->error)
                          : ub_candidate_run(search, search->job->pool, WARM_ITERATIONS, &copy);
    status = status == UNBRAID_OK ? bic_score(search, &copy, score) : status;
    ub_release(&copy.arena);
    return status;
}

/* Keeps the better of the best and a challenger that was made with this status. */
static unbraid_status challenge(const climb *work, unbraid_status status, ub_candidate *challenger,
                                bool *won) {
    const ub_candidate *both[] = {work->best, challenger};
    double scores[2] = {0};
    for (size_t i = 0; i < 2 && status == UNBRAID_OK; i++) {
        status = (both[i]->joint && !both[1 - i]->joint ? bounded_score : bic_score)(
            work->search, both[i], &scores[i]);
    }
    *won = status == UNBRAID_OK && scores[1] > scores[0];
    ub_release(*won ? &work->best->arena : &challenger->arena);
    if (*won) {
        *work->best = *challenger;
    }
    return status;
}

static unbraid_status search_afresh(ub_search *search, const size_t *sizes,
                                    ub_candidate *candidate) {
    size_t states[UNBRAID_MAX_SOURCES];
    for (size_t j = 0; j < sizes[SOURCES]; j++) {
        const size_t asked = ub_states_asked(&search->job->settings, j);
        states[j] = asked > 0 ? asked : sizes[STATES];
    }
    return ub_search_starts(search, sizes[SOURCES], states, candidate);
}

/* Goes up from the current size while that wins, or else down. */
static unbraid_status climb_size(climb *work, size_t which, size_t least, size_t most,
                                 bool *moved) {
    *moved = false;
    for (int direction = 1; direction >= -1 && !*moved; direction -= 2) {
        bool won = true;
        while (won && work->sizes[which] != (direction > 0 ? most : least) &&
               ub_search_continues(work->search, "choosing sizes")) {
            size_t sizes[2] = {work->sizes[SOURCES], work->sizes[STATES]};
            sizes[which] += (size_t)direction;
            ub_candidate challenger;
            UB_TRY(challenge(work, search_afresh(work->search, sizes, &challenger), &challenger,
                             &won));
            work->sizes[which] = won ? sizes[which] : work->sizes[which];
            *moved |= won;
        }
    }
    return UNBRAID_OK;
}

/* Runs a challenger that was made from the best. */
static unbraid_status challenge_warm(const climb *work, ub_candidate *challenger, bool *won) {
    const ub_search *search = work->search;
    challenger->starts = work->best->starts;
    if (challenger->arena.failed) {
        return challenge(work, UB_NO_MEMORY(search->job->error), challenger, won);
    }
    challenger->joint = work->best->joint && ub_joint_is_affordable(search->problem.observed,
                                                                    &challenger->estimate, true);
    return challenge(work, ub_candidate_run(search, search->job->pool, WARM_ITERATIONS, challenger),
                     challenger, won);
}

static unbraid_status climb_own_states(const climb *work, size_t source) {
    bool moved = false;
    for (int change = -1; change <= 1 && !moved; change += 2) {
        bool won = true;
        while (won &&
               work->best->estimate.source[source].states !=
                   (change < 0 ? 1 : UNBRAID_MAX_STATES) &&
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

static unbraid_status climb_all_own_states(const climb *work) {
    const double pass = ub_candidate_pass(work->search, work->best);
    const bool affordable =
        2 * (double)work->sizes[SOURCES] * WARM_ITERATIONS * pass < OWN_STATES_WORK;
    for (size_t j = 0; j < work->sizes[SOURCES] && affordable; j++) {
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
    ub_rules rules = *work->search->problem.rules;
    for (rules.form = UNBRAID_FORM_DIAGONAL;
         rules.form <= UNBRAID_FORM_ISOTROPIC &&
         ub_search_continues(work->search, "choosing the noise");
         rules.form++) {
        ub_candidate challenger = {.form = rules.form};
        challenger.estimate = ub_estimate_clone(&challenger.arena, &work->best->estimate);
        if (!challenger.arena.failed) {
            ub_constrain_noise(&rules, challenger.estimate.channels, challenger.estimate.noise);
        }
        bool won = false;
        UB_TRY(challenge_warm(work, &challenger, &won));
    }
    return UNBRAID_OK;
}

/* The mean-field bound is tightest when full noise takes all the variance that states share, so
 * bounds cannot compare forms. They are judged by that fit's covariance, and the winner starts
 * afresh. */
static unbraid_status judge_forms(const climb *work) {
    const ub_estimate *full = &work->best->estimate;
    const double samples = (double)work->search->problem.observed->samples;
    ub_rules rules = *work->search->problem.rules;
    unbraid_form chosen = UNBRAID_FORM_FULL;
    double least = INFINITY;
    for (rules.form = UNBRAID_FORM_FULL; rules.form <= UNBRAID_FORM_ISOTROPIC; rules.form++) {
        const double loss = rules.form == UNBRAID_FORM_FULL ? 0 : ub_form_loss(&rules, full);
        const double cost = samples * loss + ub_free_parameters(&rules, full) / 2 * log(samples);
        UB_TRY(isnan(loss) ? UB_NO_MEMORY(work->search->job->error) : UNBRAID_OK);
        chosen = cost < least ? rules.form : chosen;
        least = fmin(cost, least);
    }
    if (chosen == UNBRAID_FORM_FULL || !ub_search_continues(work->search, "choosing the noise")) {
        return UNBRAID_OK;
    }
    size_t states[UNBRAID_MAX_SOURCES];
    const size_t sources = full->sources;
    for (size_t j = 0; j < sources; j++) {
        states[j] = full->source[j].states;
    }
    rules.form = chosen;
    ub_search search = *work->search;
    search.problem.rules = &rules;
    ub_candidate simpler;
    const unbraid_status status = ub_search_starts(&search, sources, states, &simpler);
    const bool finished = status == UNBRAID_OK && !search.job->interrupted;
    ub_release(finished ? &work->best->arena : &simpler.arena);
    if (finished) {
        *work->best = simpler;
    }
    return status;
}

static unbraid_status choose_form(const climb *work) {
    UB_TRY(work->best->joint ? challenge_forms(work) : judge_forms(work));
    ub_note(work->search->notes, "Chose %s noise by BIC.", unbraid_form_name(work->best->form));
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
        sum += fmax(values[rank], 1e-7);
        log_sum += log(fmax(values[rank], 1e-7));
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
    const ub_observed *observed = work->search->problem.observed;
    const size_t most =
        ub_max(work->sizes[SOURCES],
               ub_min(ub_min(observed->channels + MOST_EXTRA_SOURCES, UNBRAID_MAX_SOURCES),
                      observed->samples / 4));
    bool moved = false;
    UB_TRY(free_sources ? climb_size(work, SOURCES, 1, most, &moved) : UNBRAID_OK);
    UB_TRY(free_states ? climb_size(work, STATES, 2, UNBRAID_MAX_STATES, &moved) : UNBRAID_OK);
    if (free_sources && free_states && moved) {
        UB_TRY(climb_size(work, SOURCES, 1, most, &moved));
    }
    if (free_sources) {
        ub_note(work->search->notes, "Chose %zu source%s by BIC.", work->sizes[SOURCES],
                work->sizes[SOURCES] == 1 ? "" : "s");
    }
    return free_states ? climb_all_own_states(work) : UNBRAID_OK;
}

unbraid_status ub_search_sizes(ub_search *search, ub_candidate *best) {
    const unbraid_settings *settings = &search->job->settings;
    const bool free_sources = settings->sources == UNBRAID_AUTO;
    climb work = {search, best, {(size_t)settings->sources, FIRST_STATES}};
    *best = (ub_candidate){0};
    UB_TRY(free_sources ? guess_sources(search, &work.sizes[SOURCES]) : UNBRAID_OK);
    UB_TRY(search_afresh(search, work.sizes, best));
    if (settings->iterations == 0) {
        return UNBRAID_OK;
    }
    UB_TRY(climb_sizes(&work, free_sources, has_free_states(settings, work.sizes[SOURCES])));
    return search->free_form ? choose_form(&work) : UNBRAID_OK;
}
