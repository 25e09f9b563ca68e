/* All lanes run at once from a guess. Each is then run again from the true end of the lane before
 * it, until its scores meet the old ones: usually within a block, and at worst once per lane. */
#include <math.h>
#include <string.h>

#include "chain/chain.h"

typedef struct {
    const ub_chain_problem *problem;
    ub_path_ends ends;
    size_t states, words;
    ub_markov log_chain;
    float *scores;     /* blocks x states x UB_LANES: at the last step of each block */
    int32_t *pointers; /* steps x words x UB_LANES */
} decoding;

static bool same_scores(size_t count, const float *a, const float *b) {
    bool same = true;
    for (size_t i = 0; i < count; i++) {
        same = same && fabsf(a[i] - b[i]) <= 1e-5F * (1 + fabsf(a[i]));
    }
    return same;
}

/* Returns whether the lanes' last scores are as they were. */
static bool sweep(const decoding *work, const float *emissions, bool first_sweep) {
    const ub_timeline *timeline = work->problem->timeline;
    const ub_markov_kernels *kernels = ub_markov_kernels_for(ub_best_isa());
    const size_t size = work->states * UB_LANES;
    float scores[UNBRAID_MAX_STATES * UB_LANES] = {0};
    for (size_t i = 0; i < size; i++) {
        scores[i] = i % UB_LANES > 0 ? work->scores[(timeline->blocks - 1) * size + i - 1]
                    : work->ends.before != NULL ? work->ends.before[i / UB_LANES]
                                                : 0;
    }
    for (size_t index = 0; index < timeline->blocks; index++) {
        const ub_block block = ub_timeline_block(timeline, index, work->problem->warmup);
        kernels->viterbi(&work->log_chain, block, emissions + block.first * UB_LANES,
                         ub_timeline_width(timeline), scores,
                         work->pointers + block.first * work->words * UB_LANES);
        if (!first_sweep && same_scores(size, scores, work->scores + index * size)) {
            return true;
        }
        memcpy(work->scores + index * size, scores, size * sizeof *scores);
    }
    return false;
}

static uint8_t previous_state(const decoding *work, size_t step, size_t lane, size_t state) {
    const size_t word = step * work->words + state / UB_POINTERS_PER_WORD;
    const uint32_t bits = (uint32_t)work->pointers[word * UB_LANES + lane];
    return (uint8_t)(bits >> (5 * (state % UB_POINTERS_PER_WORD)) & 31U);
}

static void trace_back(const decoding *work, uint8_t *path) {
    const size_t last = work->problem->timeline->steps - 1;
    const float *scores =
        work->scores + (work->problem->timeline->blocks - 1) * work->states * UB_LANES;
    for (size_t lane = 0; lane < UB_LANES; lane++) {
        size_t best = 0;
        for (size_t k = 1; k < work->states; k++) {
            best = scores[k * UB_LANES + lane] > scores[best * UB_LANES + lane] ? k : best;
        }
        path[last * UB_LANES + lane] = (uint8_t)best;
    }
    for (size_t step = last; step > 0; step--) {
        for (size_t lane = 0; lane < UB_LANES; lane++) {
            path[(step - 1) * UB_LANES + lane] =
                previous_state(work, step, lane, path[step * UB_LANES + lane]);
        }
    }
}

/* Makes the path end in `state`, and each lane where the next one comes from: it is mended until
 * the two paths meet. Returns the state before the first. */
static uint8_t join_lanes(const decoding *work, uint8_t state, uint8_t *path) {
    for (size_t lane = UB_LANES; lane-- > 0;) {
        for (size_t step = work->problem->timeline->steps;
             step-- > 0 && path[step * UB_LANES + lane] != state;) {
            path[step * UB_LANES + lane] = state;
            state = previous_state(work, step, lane, state);
        }
        state = previous_state(work, 0, lane, path[lane]);
    }
    return state;
}

static void find_path(const decoding *work, uint8_t *path) {
    const ub_timeline *timeline = work->problem->timeline;
    const ub_path_ends ends = work->ends;
    trace_back(work, path);
    const bool given = ends.last != NULL && ends.origins == NULL;
    const uint8_t last = given ? *ends.last : path[ub_timeline_width(timeline) - 1];
    for (size_t k = 0; ends.origins != NULL && k < work->states; k++) {
        ends.origins[k] = join_lanes(work, (uint8_t)k, path);
    }
    for (size_t k = 0; ends.after != NULL && k < work->states; k++) {
        ends.after[k] =
            work->scores[((timeline->blocks - 1) * work->states + k + 1) * UB_LANES - 1];
    }
    if (ends.last != NULL) {
        *ends.last = last;
    }
    join_lanes(work, last, path);
}

unbraid_status ub_chain_viterbi(const ub_chain_problem *problem, const float *emissions,
                                uint8_t *path) {
    return ub_chain_viterbi_piece(problem, (ub_path_ends){0}, emissions, path);
}

unbraid_status ub_chain_viterbi_piece(const ub_chain_problem *problem, ub_path_ends ends,
                                      const float *emissions, uint8_t *path) {
    const unbraid_chain *chain = problem->chain;
    const size_t states = chain->states;
    decoding work = {
        .problem = problem, .ends = ends, .states = states, .log_chain.states = states};
    work.words = ub_divide_up(states, UB_POINTERS_PER_WORD);
    for (size_t i = 0; i < states * states; i++) {
        work.log_chain.initial[i % states] = (float)fmax(log2(chain->initial[i % states]), -1e30);
        work.log_chain.transitions[i] = (float)fmax(log2(chain->transitions[i]), -1e30);
    }
    ub_arena arena = {0};
    work.scores = UB_NEW(&arena, problem->timeline->blocks * states * UB_LANES, float);
    work.pointers = UB_NEW(&arena, ub_timeline_width(problem->timeline) * work.words, int32_t);
    if (arena.failed) {
        ub_release(&arena);
        return UB_NO_MEMORY(problem->error);
    }
    bool settled = false;
    for (size_t sweeps = 0; sweeps < UB_LANES && !settled; sweeps++) {
        settled = sweep(&work, emissions, sweeps == 0);
    }
    find_path(&work, path);
    ub_release(&arena);
    return UNBRAID_OK;
}
