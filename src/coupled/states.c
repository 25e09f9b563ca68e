#include "coupled/states.h"

#include <math.h>
#include <string.h>

#include "base/linalg.h"
#include "base/random.h"
#include "chain/chain.h"

enum { MAX_STATES = UNBRAID_MAX_STATES, SPLIT_ITERATIONS = 16, MERGE_ITERATIONS = 6 };

/* The probability with which the two halves of a state at first keep to themselves. */
static const double STAY = 0.96;

typedef struct {
    ub_job *job;
    const ub_signal *signal;
    ub_state_search search;
    ub_random random;
    ub_coupling trial;
    double *scratch; /* 3 covariances */
} searcher;

static double *covariance_of(const ub_coupling *coupling, size_t state) {
    return coupling->covariances + state * ub_coupling_area(coupling);
}

/* Two covariances on either side of L L', as L (I +- R) times its transpose. R leans to the
 * identity, since states mostly differ in size; EM then finds the direction that the data have. */
static void spread(searcher *self, const ub_coupling *coupling, double *first, double *second) {
    const size_t area = ub_coupling_area(coupling);
    const size_t side = ub_coupling_block(coupling);
    const double size = 0.4 / sqrt((double)coupling->n);
    double *factor = self->scratch;
    double *change = factor + area;
    double *moved = change + area;
    memcpy(factor, first, area * sizeof *factor);
    ub_coupling_factor(coupling, factor);
    for (size_t block = 0; block < area; block += side * side) {
        for (size_t i = 0; i < side * side; i++) {
            const double random = 2 * ub_uniform(&self->random) - 1;
            change[i] = size * (i % (side + 1) == 0 ? 1 + random : random / sqrt((double)side));
        }
        ub_multiply(UB_NN, side, side, side, factor + block, change, moved);
        ub_add_scaled(side * side, 1, factor + block, moved);
        ub_multiply(UB_NT, side, side, side, moved, moved, first + block);
        ub_scale(side * side, -1, moved);
        ub_add_scaled(side * side, 2, factor + block, moved);
        ub_multiply(UB_NT, side, side, side, moved, moved, second + block);
    }
}

/* Appends the other half of a state. */
static void split(searcher *self, ub_coupling *coupling, size_t state) {
    const size_t old = coupling->chain.states++;
    const size_t states = old + 1;
    double before[MAX_STATES * MAX_STATES];
    memcpy(before, coupling->chain.transitions, old * old * sizeof *before);
    for (size_t i = 0; i < states; i++) {
        for (size_t j = 0; j < states; j++) {
            const size_t from = i < old ? i : state;
            const size_t to = j < old ? j : state;
            const double within = i == j ? STAY : 1 - STAY;
            coupling->chain.transitions[i * states + j] =
                before[from * old + to] * (to != state     ? 1
                                           : from != state ? 0.5
                                                           : within);
        }
    }
    coupling->occupancy[old] = coupling->occupancy[state] /= 2;
    spread(self, coupling, covariance_of(coupling, state), covariance_of(coupling, old));
}

/* The busiest states first, in case there is no room for all. */
static void split_all(searcher *self, ub_coupling *coupling) {
    const size_t states = coupling->chain.states;
    bool done[MAX_STATES] = {0};
    while (coupling->chain.states < ub_min(2 * states, coupling->capacity)) {
        size_t busiest = states;
        for (size_t k = 0; k < states; k++) {
            if (!done[k] &&
                (busiest == states || coupling->occupancy[k] > coupling->occupancy[busiest])) {
                busiest = k;
            }
        }
        done[busiest] = true;
        split(self, coupling, busiest);
    }
}

static double weight_of(const ub_coupling *coupling, size_t state) {
    return coupling->occupancy[state] + UB_COVARIANCE_PRIOR;
}

static void pool(const ub_coupling *coupling, size_t a, size_t b, double *pooled) {
    const size_t area = ub_coupling_area(coupling);
    const double share = weight_of(coupling, b) / (weight_of(coupling, a) + weight_of(coupling, b));
    memmove(pooled, covariance_of(coupling, a), area * sizeof *pooled);
    ub_scale(area, 1 - share, pooled);
    ub_add_scaled(area, share, covariance_of(coupling, b), pooled);
}

/* The pair, a < b, whose pooling costs the least likelihood. */
static void find_alike(const searcher *self, const ub_coupling *coupling, size_t pair[2]) {
    double log_dets[MAX_STATES];
    double least = INFINITY;
    for (size_t b = 0; b < coupling->chain.states; b++) {
        pool(coupling, b, b, self->scratch);
        log_dets[b] = ub_coupling_factor(coupling, self->scratch);
        for (size_t a = 0; a < b; a++) {
            pool(coupling, a, b, self->scratch);
            const double both = ub_coupling_factor(coupling, self->scratch);
            const double loss = weight_of(coupling, a) * (both - log_dets[a]) +
                                weight_of(coupling, b) * (both - log_dets[b]);
            if (loss < least) {
                least = loss;
                pair[0] = a;
                pair[1] = b;
            }
        }
    }
}

/* The last state takes the place that is freed. */
static void merge(const searcher *self, ub_coupling *coupling) {
    const size_t old = coupling->chain.states;
    const size_t states = old - 1;
    size_t pair[2] = {0, 1};
    find_alike(self, coupling, pair);
    size_t place[MAX_STATES];
    for (size_t k = 0; k < old; k++) {
        place[k] = k == pair[1] ? pair[0] : k == states ? pair[1] : k;
    }
    double counts[MAX_STATES * MAX_STATES] = {0};
    for (size_t i = 0; i < old; i++) {
        for (size_t j = 0; j < old; j++) {
            counts[place[i] * states + place[j]] +=
                weight_of(coupling, i) * coupling->chain.transitions[i * old + j];
        }
    }
    pool(coupling, pair[0], pair[1], covariance_of(coupling, pair[0]));
    memmove(covariance_of(coupling, pair[1]), covariance_of(coupling, states),
            ub_coupling_area(coupling) * sizeof(double));
    coupling->occupancy[pair[0]] += coupling->occupancy[pair[1]];
    coupling->occupancy[pair[1]] = coupling->occupancy[states];
    coupling->chain.states = states;
    ub_update_transitions(coupling, counts);
}

static unbraid_status improve(const searcher *self, size_t iterations, ub_coupling *coupling,
                              double *score) {
    /* Halves part slowly at first, so one calm iteration after a split says little. */
    const ub_loop loop = {
        "choosing states",     iterations,           0.7, iterations > MERGE_ITERATIONS,
        self->search.progress, self->search.progress};
    ub_chain_stationary(&coupling->chain, coupling->chain.initial);
    return ub_em_improve(self->job, self->signal, (ub_freedom){.states = true}, loop, coupling,
                         score);
}

/* Merges the trial's states, down to `fewest` or until its score falls, and keeps the best. */
static unbraid_status descend(searcher *self, size_t fewest, double score, ub_coupling *best,
                              double *best_score) {
    while (self->trial.chain.states > fewest && !self->job->interrupted) {
        const double before = score;
        merge(self, &self->trial);
        UB_TRY(improve(self, MERGE_ITERATIONS, &self->trial, &score));
        if (score > *best_score) {
            *best_score = score;
            ub_coupling_assign(best, &self->trial);
        }
        if (score < before) {
            break;
        }
    }
    return UNBRAID_OK;
}

static unbraid_status choose(searcher *self, ub_coupling *best) {
    const double samples = (double)self->signal->timeline.samples;
    double best_score = 0;
    UB_TRY(improve(self, 2, best, &best_score));
    ub_coupling_assign(&self->trial, best);
    UB_TRY(descend(self, 1, best_score, best, &best_score));
    for (size_t states = 0; states < best->chain.states && best->chain.states < best->capacity &&
                            !self->job->interrupted;) {
        states = best->chain.states;
        ub_coupling_assign(&self->trial, best);
        split_all(self, &self->trial);
        double score = 0;
        UB_TRY(improve(self, SPLIT_ITERATIONS, &self->trial, &score));
        const double added = (double)(self->trial.chain.states - states);
        const double freedoms =
            (double)(ub_coupling_freedoms(&self->trial) - ub_coupling_freedoms(best));
        /* No merging can help unless the gain would pay for one new state. */
        if (score + (1 - 1 / added) * freedoms * log(samples) / (2 * samples) <= best_score) {
            break;
        }
        if (score > best_score) {
            best_score = score;
            ub_coupling_assign(best, &self->trial);
        }
        UB_TRY(descend(self, states + 1, score, best, &best_score));
    }
    return UNBRAID_OK;
}

/* Goes past the number and back, since a split may fall on a state that needed none. */
static unbraid_status reach(searcher *self, ub_coupling *coupling) {
    const size_t asked = self->search.asked;
    const bool reached = coupling->chain.states == asked;
    while (!reached && coupling->chain.states < ub_min(asked + (asked > 2), coupling->capacity)) {
        split_all(self, coupling);
        UB_TRY(improve(self, SPLIT_ITERATIONS, coupling, NULL));
    }
    while (coupling->chain.states > asked) {
        merge(self, coupling);
        UB_TRY(improve(self, MERGE_ITERATIONS, coupling, NULL));
    }
    return UNBRAID_OK;
}

static unbraid_status run(ub_job *job, const ub_signal *signal, ub_state_search search,
                          size_t only_doubling, ub_coupling *coupling) {
    ub_arena arena = {0};
    searcher self = {job,
                     signal,
                     search,
                     ub_random_stream(job->settings.seed, search.stream),
                     ub_coupling_copy(&arena, coupling),
                     UB_NEW(&arena, 3 * ub_coupling_area(coupling), double)};
    unbraid_status status = UNBRAID_OK;
    if (arena.failed) {
        status = UB_NO_MEMORY(job->error);
    } else if (only_doubling > 0) {
        split_all(&self, coupling);
        status = improve(&self, only_doubling, coupling, NULL);
    } else {
        status = search.asked > 0 ? reach(&self, coupling) : choose(&self, coupling);
    }
    ub_release(&arena);
    return status;
}

unbraid_status ub_choose_states(ub_job *job, const ub_signal *signal, ub_state_search search,
                                ub_coupling *coupling) {
    return run(job, signal, search, 0, coupling);
}

unbraid_status ub_double_states(ub_job *job, const ub_signal *signal, ub_state_search search,
                                size_t iterations, ub_coupling *coupling) {
    return run(job, signal, search, iterations, coupling);
}
