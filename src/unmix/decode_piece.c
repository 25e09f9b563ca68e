#include "unmix/decode_piece.h"

#include <math.h>

#include "chain/chain.h"
#include "chain/links.h"
#include "scores/groups.h"
#include "unmix/convert.h"

typedef struct {
    unbraid_status status;
    unbraid_error error;
    double log_likelihood;
} chain_result;

/* Threads share out the chains if there are enough of them, else each chain's blocks. */
typedef struct {
    const ub_piece *piece;
    const ub_score *score;
    const ub_signal *sources;
    size_t warmup;
    ub_pool *inner;
    chain_result *results;
    uint8_t *paths; /* a row per chain, or NULL */
    bool smooths;
} decoding;

typedef struct {
    const decoding *all;
    size_t chain, outer_worker;
    size_t column; /* of its first state, among those of all chains */
    ub_markov markov;
    float *emissions; /* of the whole timeline, or of a block per worker */
    ub_transfer transfers;
    double *offsets; /* blocks */
} chain_work;

size_t ub_model_warmup(const unbraid_model *model) {
    size_t warmup = 0;
    for (size_t i = 0; i < model->sources; i++) {
        warmup = ub_max(warmup, model->source[i].order);
    }
    return warmup;
}

static void emit_into(const chain_work *work, ub_block block, size_t worker, float *emissions,
                      size_t stride) {
    const ub_score *score = work->all->score;
    const ub_pass_block rows = {
        .worker = work->outer_worker + worker,
        .block = block,
        .sources = ub_rows_from(ub_signal_rows(work->all->sources), block.first * UB_LANES)};
    score->methods->emit(score, work->chain, &rows, emissions, stride);
}

static void emit_block(void *context, size_t index, size_t worker) {
    const chain_work *work = context;
    const ub_timeline *timeline = &work->all->sources->timeline;
    const ub_block block = ub_timeline_block(timeline, index, work->all->warmup);
    emit_into(work, block, worker, work->emissions + block.first * UB_LANES,
              ub_timeline_width(timeline));
}

static void transfer_block(void *context, size_t index, size_t worker) {
    const chain_work *work = context;
    const ub_markov_kernels *kernels = ub_markov_kernels_for(ub_best_isa());
    const ub_block block =
        ub_timeline_block(&work->all->sources->timeline, index, work->all->warmup);
    const size_t states = work->markov.states;
    float *emissions = work->emissions + worker * states * UB_BLOCK_STRIDE;
    emit_into(work, block, worker, emissions, UB_BLOCK_STRIDE);
    work->offsets[index] = kernels->exponentiate(states, block, emissions, UB_BLOCK_STRIDE);
    kernels->transfer(&work->markov, block, emissions, UB_BLOCK_STRIDE,
                      ub_transfer_of(work->transfers, states, index));
}

static ub_edges edges_of(const chain_work *work) {
    const ub_piece *piece = work->all->piece;
    if (piece->cuts == NULL) {
        return (ub_edges){0};
    }
    const ub_cut *before = &piece->cuts[0], *after = &piece->cuts[1];
    const bool backwards = piece->goal == UB_FIND_BEYOND;
    return (ub_edges){.entering = before->entering + work->column,
                      .beyond = after->beyond + work->column,
                      .leaving = backwards ? NULL : after->entering + work->column,
                      .onward = backwards ? before->beyond + work->column : NULL};
}

static ub_path_ends path_ends_of(const chain_work *work) {
    const ub_piece *piece = work->all->piece;
    if (piece->cuts == NULL) {
        return (ub_path_ends){0};
    }
    const ub_cut *after = &piece->cuts[1];
    const bool searches = piece->goal == UB_FIND_PATHS;
    return (ub_path_ends){.before = piece->cuts->scores + work->column,
                          .last = after->path + work->chain,
                          .after = searches ? after->scores + work->column : NULL,
                          .origins = searches ? after->origins + work->column : NULL};
}

/* Needs no memory for emissions. */
static unbraid_status find_likelihood(chain_work *work, ub_arena *arena, chain_result *result) {
    const ub_timeline *timeline = &work->all->sources->timeline;
    const size_t states = work->markov.states;
    work->emissions =
        UB_NEW(arena, ub_pool_size(work->all->inner) * states * UB_BLOCK_STRIDE, float);
    work->transfers = ub_transfers_create(arena, timeline, states);
    work->offsets = UB_NEW(arena, timeline->blocks, double);
    ub_links links = ub_links_create(arena, timeline, &work->markov);
    if (arena->failed) {
        return UB_NO_MEMORY(&result->error);
    }
    ub_parallel(work->all->inner, timeline->blocks, transfer_block, work);
    ub_links_set_ends(&links, edges_of(work));
    result->log_likelihood = ub_links_solve_forward(&links, work->transfers);
    ub_links_get_ends(&links, edges_of(work));
    for (size_t block = 0; block < timeline->blocks; block++) {
        result->log_likelihood += work->offsets[block];
    }
    return UNBRAID_OK;
}

/* A chain has posteriors in a bridged gap, and in the warm-up after it. So those samples count as
 * live, with emissions that say nothing. Check the arena. */
static ub_timeline enliven_gaps(const chain_work *work, ub_arena *arena) {
    ub_timeline timeline = work->all->sources->timeline;
    const size_t width = ub_timeline_width(&timeline);
    const float warmup = (float)work->all->warmup;
    if (timeline.length > timeline.samples) {
        timeline.age = UB_COPY(arena, timeline.age, width + UB_LANES, float);
    }
    for (size_t t = 0; timeline.length > timeline.samples && !arena->failed && t < width; t++) {
        if (timeline.age[t] < warmup && timeline.age[t] != floorf(timeline.age[t])) {
            timeline.age[t] = warmup + 1;
            for (size_t k = 0; k < work->markov.states; k++) {
                work->emissions[k * width + t] = 0;
            }
        }
    }
    return timeline;
}

static unbraid_status find_states(chain_work *work, ub_arena *arena, chain_result *result) {
    const decoding *all = work->all;
    const unbraid_model *model = all->piece->model;
    const ub_timeline *timeline = &all->sources->timeline;
    const size_t width = ub_timeline_width(timeline);

    work->emissions = UB_NEW(arena, work->markov.states * width, float);
    if (arena->failed) {
        return UB_NO_MEMORY(&result->error);
    }
    ub_parallel(all->inner, timeline->blocks, emit_block, work);
    const ub_timeline bridged = enliven_gaps(work, arena);
    const ub_chain_problem problem = {all->inner, &bridged, all->warmup,
                                      unbraid_model_chain(model, work->chain), &result->error};
    UB_TRY(arena->failed ? UB_NO_MEMORY(&result->error) : UNBRAID_OK);
    if (all->paths != NULL) {
        UB_TRY(ub_chain_viterbi_piece(&problem, path_ends_of(work), work->emissions,
                                      all->paths + work->chain * width));
    }
    if (all->smooths) {
        UB_TRY(ub_chain_smooth_piece(&problem, edges_of(work), work->emissions, NULL,
                                     &result->log_likelihood));
    }
    if (all->piece->outputs.posteriors.values != NULL) {
        ub_scatter_posteriors(all->inner, timeline, work->emissions, work->markov.states,
                              work->column, unbraid_model_states(model), all->piece->outputs);
    }
    return UNBRAID_OK;
}

static void decode_chain(void *context, size_t chain, size_t worker) {
    const decoding *all = context;
    const unbraid_model *model = all->piece->model;
    chain_result *result = &all->results[chain];
    chain_work work = {.all = all, .chain = chain, .outer_worker = worker};
    for (size_t i = 0; i < chain; i++) {
        work.column += unbraid_model_chain(model, i)->states;
    }
    ub_markov_set(&work.markov, unbraid_model_chain(model, chain));
    ub_arena arena = {0};
    if (all->paths != NULL || all->smooths) {
        result->status = find_states(&work, &arena, result);
    }
    if (result->status == UNBRAID_OK && all->piece->log_likelihood != NULL && !all->smooths) {
        result->status = find_likelihood(&work, &arena, result);
    }
    ub_release(&arena);
}

/* The model's score, with its parameters as they are. NULL if the arena has failed. */
static ub_score *score_of(ub_job *job, const unbraid_model *model, const ub_timeline *timeline,
                          ub_arena *arena) {
    const bool shared = model->kind == UNBRAID_MODEL_COUPLED;
    const size_t groups = unbraid_model_chains(model);
    const ub_parts all = {true, true};
    ub_group *group = UB_NEW(arena, groups, ub_group);
    ub_group like = ub_group_create(arena, model->sources / groups,
                                    shared && model->innovations != UNBRAID_FORM_DIAGONAL);
    like.shared = shared;
    for (size_t g = 0; g < groups && !arena->failed; g++) {
        group[g] = ub_group_from_model(arena, model, &like, g, all);
        group[g].memoryless = false; /* a mixture's emissions would hold its probabilities */
    }
    const ub_score_plan plan = {.pool = job->pool,
                                .timeline = timeline,
                                .group = group,
                                .groups = groups,
                                .held = all,
                                .warmup = ub_model_warmup(model)};
    ub_score *score = arena->failed ? NULL : ub_groups_score(arena, &plan);
    if (score != NULL) {
        score->methods->move(score, (ub_direction){0}, NULL, false);
    }
    return score;
}

static unbraid_status decode_chains(ub_job *job, const ub_piece *piece, ub_arena *arena) {
    const unbraid_model *model = piece->model;
    const size_t chains = unbraid_model_chains(model);
    const size_t threads = ub_pool_size(job->pool);
    const ub_timeline *timeline = &piece->sources->timeline;
    const bool by_chain = chains % threads == 0 || chains > 4 * threads;
    decoding all = {.piece = piece,
                    .score = score_of(job, model, timeline, arena),
                    .sources = piece->sources,
                    .warmup = ub_model_warmup(model),
                    .inner = by_chain ? NULL : job->pool,
                    .results = UB_NEW(arena, chains, chain_result),
                    .smooths =
                        piece->outputs.posteriors.values != NULL || piece->goal == UB_FIND_BEYOND};
    if (piece->outputs.states != NULL || piece->goal == UB_FIND_PATHS) {
        all.paths = UB_NEW(arena, chains * ub_timeline_width(timeline), uint8_t);
    }
    if (arena->failed) {
        return UB_NO_MEMORY(job->error);
    }
    ub_parallel(by_chain ? job->pool : NULL, chains, decode_chain, &all);
    double log_likelihood = 0;
    for (size_t i = 0; i < chains; i++) {
        if (all.results[i].status != UNBRAID_OK) {
            return UB_FAIL(job->error, all.results[i].status, "%s", all.results[i].error.message);
        }
        log_likelihood += all.results[i].log_likelihood;
    }
    if (piece->log_likelihood != NULL) {
        *piece->log_likelihood = log_likelihood;
    }
    if (piece->outputs.states != NULL) {
        ub_scatter_states(job->pool, timeline, all.paths, chains, piece->outputs);
    }
    return UNBRAID_OK;
}

unbraid_status ub_decode_piece(ub_job *job, const ub_piece *piece) {
    ub_arena arena = {0};
    const unbraid_status status = decode_chains(job, piece, &arena);
    ub_release(&arena);
    return status;
}
