#include "chain/chain.h"

#include <math.h>
#include <string.h>

#include "base/linalg.h"
#include "chain/links.h"
#include "chain/priors.h"

void ub_markov_set(ub_markov *markov, const unbraid_chain *chain) {
    const size_t states = chain->states;
    markov->states = states;
    markov->memoryless = true;
    for (size_t k = 0; k < states; k++) {
        markov->initial[k] = (float)fmax(chain->initial[k], UB_LEAST_PROBABILITY);
    }
    for (size_t i = 0; i < states * states; i++) {
        markov->transitions[i] = (float)fmax(chain->transitions[i], UB_LEAST_PROBABILITY);
        markov->memoryless &= markov->transitions[i] == markov->initial[i % states];
    }
}

/* State reduction (Grassmann, Taksar and Heyman): it never subtracts, so slow chains stay exact. */
void ub_chain_stationary(const unbraid_chain *chain, double *shares) {
    const size_t states = chain->states;
    double flow[UNBRAID_MAX_STATES][UNBRAID_MAX_STATES] = {0};
    for (size_t i = 0; i < states * states; i++) {
        flow[i / states][i % states] = fmax(chain->transitions[i], UB_LEAST_PROBABILITY);
    }
    for (size_t last = states; last-- > 1;) {
        double exits = 0;
        for (size_t j = 0; j < last; j++) {
            exits += flow[last][j];
        }
        for (size_t i = 0; i < last; i++) {
            flow[i][last] /= exits;
            ub_add_scaled(last, flow[i][last], flow[last], flow[i]);
        }
    }
    double total = 0;
    for (size_t k = 0; k < states; k++) {
        shares[k] = k == 0;
        for (size_t i = 0; i < k; i++) {
            shares[k] += shares[i] * flow[i][k];
        }
        total += shares[k];
    }
    for (size_t k = 0; k < states; k++) {
        shares[k] /= total;
    }
}

typedef struct {
    const ub_chain_problem *problem;
    const ub_markov_kernels *kernels;
    ub_markov markov;
    float *emissions;
    ub_transfer transfers;
    ub_links links;
    double *offsets;      /* blocks: what exponentiating took out of the likelihood */
    float *scratch;       /* per worker */
    double *block_counts; /* blocks x (states + states x states), or NULL */
} smoothing;

static void summarise_block(void *context, size_t index, size_t worker) {
    (void)worker;
    const smoothing *work = context;
    const ub_block block = ub_timeline_block(work->problem->timeline, index, work->problem->warmup);
    const size_t states = work->markov.states;
    const size_t stride = ub_timeline_width(work->problem->timeline);
    float *emissions = work->emissions + block.first * UB_LANES;
    work->offsets[index] = work->kernels->exponentiate(states, block, emissions, stride);
    work->kernels->transfer(&work->markov, block, emissions, stride,
                            ub_transfer_of(work->transfers, states, index));
}

static void smooth_block(void *context, size_t index, size_t worker) {
    const smoothing *work = context;
    const ub_block block = ub_timeline_block(work->problem->timeline, index, work->problem->warmup);
    const size_t states = work->markov.states;
    work->kernels->smooth(
        &work->markov, block, ub_links_edges(&work->links, index),
        work->emissions + block.first * UB_LANES, ub_timeline_width(work->problem->timeline),
        work->scratch + worker * 2 * states * UB_BLOCK_STRIDE,
        work->block_counts != NULL ? work->block_counts + index * states * (states + 1) : NULL);
}

unbraid_status ub_chain_smooth(const ub_chain_problem *problem, float *emissions, double *counts,
                               double *log_likelihood) {
    return ub_chain_smooth_piece(problem, (ub_edges){0}, emissions, counts, log_likelihood);
}

unbraid_status ub_chain_smooth_piece(const ub_chain_problem *problem, ub_edges edges,
                                     float *emissions, double *counts, double *log_likelihood) {
    const size_t states = problem->chain->states;
    const size_t blocks = problem->timeline->blocks;
    const size_t count_size = states * (states + 1);
    ub_arena arena = {0};
    smoothing work = {.problem = problem, .kernels = ub_markov_kernels_for(ub_best_isa())};
    work.emissions = emissions;
    ub_markov_set(&work.markov, problem->chain);
    work.transfers = ub_transfers_create(&arena, problem->timeline, states);
    work.links = ub_links_create(&arena, problem->timeline, &work.markov);
    work.offsets = UB_NEW(&arena, blocks, double);
    work.scratch =
        UB_NEW(&arena, ub_pool_size(problem->pool) * 2 * states * UB_BLOCK_STRIDE, float);
    work.block_counts = counts != NULL ? UB_NEW(&arena, blocks * count_size, double) : NULL;
    if (arena.failed) {
        ub_release(&arena);
        return UB_NO_MEMORY(problem->error);
    }
    ub_parallel(problem->pool, blocks, summarise_block, &work);
    ub_links_set_ends(&work.links, edges);
    *log_likelihood = ub_links_solve(&work.links, work.transfers);
    ub_parallel(problem->pool, blocks, smooth_block, &work);
    ub_links_get_ends(&work.links, edges);
    if (counts != NULL) {
        memset(counts, 0, count_size * sizeof *counts);
    }
    for (size_t block = 0; block < blocks; block++) {
        *log_likelihood += work.offsets[block];
        if (counts != NULL) {
            ub_add_scaled(count_size, 1, work.block_counts + block * count_size, counts);
        }
    }
    ub_release(&arena);
    return UNBRAID_OK;
}
