#include "chain/links.h"

#include <math.h>

/* The place of state 0's message for a stretch; stretches are numbered in the order of time. */
static size_t place_of(const ub_links *links, size_t stretch) {
    const size_t blocks = links->timeline->blocks;
    return stretch % blocks * links->states * UB_LANES + stretch / blocks;
}

ub_links ub_links_create(ub_arena *arena, const ub_timeline *timeline, const ub_markov *chain) {
    const size_t size = timeline->blocks * chain->states * UB_LANES;
    float *messages = UB_NEW(arena, 4 * size, float);
    if (messages == NULL) {
        return (ub_links){0};
    }
    ub_links links = {timeline,        chain->states,       messages,
                      messages + size, messages + 2 * size, messages + 3 * size};
    for (size_t i = 0; i < size; i++) {
        links.entering[i] = chain->initial[i / UB_LANES % chain->states];
        links.beyond[i] = 1;
    }
    return links;
}

ub_edges ub_links_edges(const ub_links *links, size_t block) {
    if (links->states == 0) {
        return (ub_edges){0};
    }
    const size_t first = block * links->states * UB_LANES;
    return (ub_edges){links->entering + first, links->beyond + first, links->leaving + first,
                      links->onward + first};
}

static size_t last_place(const ub_links *links) {
    return place_of(links, links->timeline->blocks * UB_LANES - 1);
}

void ub_links_set_ends(const ub_links *links, ub_edges ends) {
    for (size_t k = 0; ends.entering != NULL && k < links->states; k++) {
        links->entering[k * UB_LANES] = ends.entering[k];
    }
    for (size_t k = 0; ends.beyond != NULL && k < links->states; k++) {
        links->beyond[last_place(links) + k * UB_LANES] = ends.beyond[k];
    }
}

void ub_links_get_ends(const ub_links *links, ub_edges ends) {
    for (size_t k = 0; ends.leaving != NULL && k < links->states; k++) {
        ends.leaving[k] = links->leaving[last_place(links) + k * UB_LANES];
    }
    for (size_t k = 0; ends.onward != NULL && k < links->states; k++) {
        ends.onward[k] = links->onward[k * UB_LANES];
    }
}

double ub_links_exchange(ub_links *links) {
    if (links->states == 0) {
        return 0;
    }
    double correction = 0;
    for (size_t stretch = 1; stretch < links->timeline->blocks * UB_LANES; stretch++) {
        const size_t before = place_of(links, stretch - 1);
        const size_t after = place_of(links, stretch);
        double used = 0;
        double fresh = 0;
        for (size_t k = 0; k < links->states * UB_LANES; k += UB_LANES) {
            used += (double)links->entering[after + k] * links->onward[after + k];
            fresh += (double)links->leaving[before + k] * links->onward[after + k];
            links->entering[after + k] = links->leaving[before + k];
            links->beyond[before + k] = links->onward[after + k];
        }
        correction += log(fresh / used);
    }
    return correction;
}

ub_transfer ub_transfers_create(ub_arena *arena, const ub_timeline *timeline, size_t states) {
    const size_t size = timeline->blocks * states * UB_LANES;
    return (ub_transfer){UB_NEW(arena, size, double), UB_NEW(arena, size * states, float)};
}

ub_transfer ub_transfer_of(ub_transfer all, size_t states, size_t block) {
    const size_t first = block * states * UB_LANES;
    return (ub_transfer){all.bits + first, all.leaving + first * states};
}

/* A stretch's likelihood for each first state, over 2^(the value returned), and where its
 * transition probabilities begin. */
static double read_transfer(const ub_links *links, ub_transfer transfers, size_t stretch,
                            double *likelihoods, const float **leaving) {
    const size_t lane = stretch / links->timeline->blocks;
    const ub_transfer own =
        ub_transfer_of(transfers, links->states, stretch % links->timeline->blocks);
    double largest = -INFINITY;
    for (size_t i = 0; i < links->states; i++) {
        largest = fmax(largest, own.bits[i * UB_LANES + lane]);
    }
    for (size_t i = 0; i < links->states; i++) {
        likelihoods[i] = exp2(own.bits[i * UB_LANES + lane] - largest);
    }
    *leaving = own.leaving + lane;
    return largest;
}

static void solve_backward(ub_links *links, ub_transfer transfers) {
    const size_t states = links->states;
    for (size_t stretch = links->timeline->blocks * UB_LANES - 1; stretch > 0; stretch--) {
        double onward[UNBRAID_MAX_STATES];
        const float *leaving = NULL;
        read_transfer(links, transfers, stretch, onward, &leaving);
        const float *beyond = links->beyond + place_of(links, stretch);
        double total = 0;
        for (size_t i = 0; i < states; i++) {
            double future = 0;
            for (size_t j = 0; j < states; j++) {
                future += (double)leaving[(i * states + j) * UB_LANES] * beyond[j * UB_LANES];
            }
            onward[i] *= future;
            total += onward[i];
        }
        for (size_t i = 0; i < states; i++) {
            links->beyond[place_of(links, stretch - 1) + i * UB_LANES] = (float)(onward[i] / total);
        }
    }
}

double ub_links_solve_forward(ub_links *links, ub_transfer transfers) {
    const size_t states = links->states;
    const size_t stretches = links->timeline->blocks * UB_LANES;
    double bits = 0;
    for (size_t stretch = 0; stretch < stretches; stretch++) {
        double weights[UNBRAID_MAX_STATES];
        const float *leaving = NULL;
        bits += read_transfer(links, transfers, stretch, weights, &leaving);
        const float *entering = links->entering + place_of(links, stretch);
        double total = 0;
        for (size_t i = 0; i < states; i++) {
            weights[i] *= entering[i * UB_LANES];
            total += weights[i];
        }
        bits += log2(total);
        float *after = stretch + 1 < stretches ? links->entering + place_of(links, stretch + 1)
                                               : links->leaving + place_of(links, stretch);
        for (size_t j = 0; j < states; j++) {
            double next = 0;
            for (size_t i = 0; i < states; i++) {
                next += weights[i] * leaving[(i * states + j) * UB_LANES];
            }
            after[j * UB_LANES] = (float)(next / total);
        }
    }
    return bits * M_LN2;
}

double ub_links_solve(ub_links *links, ub_transfer transfers) {
    solve_backward(links, transfers);
    return ub_links_solve_forward(links, transfers);
}
